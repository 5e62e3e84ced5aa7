/*
 * Finds the memory that goes unused between a mark and a later look. Marking clears accessed bits,
 * so unlike the rest of proc/ this is only for a user who has asked for it.
 */
#pragma once

#include <signal.h>

#include "proc/pages/pagemap.h"

enum mr_idle_method {
    MR_IDLE_NONE,       /* nothing is marked */
    MR_IDLE_PAGE_IDLE,  /* by page */
    MR_IDLE_CLEAR_REFS, /* by mapping */
    MR_IDLE_METHOD_COUNT,
};

struct mr_idle {
    const struct mr_process *process;
    const struct mr_pagemap *pagemap;
    enum mr_idle_method method;
    int bitmap_fd, flags_fd; /* page_idle/bitmap and kpageflags; negative if they did not open */
    struct {
        uint64_t *items; /* a bit for each physical page that we marked, as in the bitmap */
        size_t count, capacity;
    } frames;
};

/* This cannot fail: a file that may not be opened only rules out a method. */
void mr_idle_open(struct mr_idle *idle, const struct mr_process *process,
                  const struct mr_pagemap *pagemap);
void mr_idle_close(struct mr_idle *idle);

/*
 * Marks `spans`, which are sorted and disjoint, by the best method that works.
 * Call mr_tlb_evict() next. Fails with -EACCES or -ENOENT if even clear_refs cannot be opened.
 */
int mr_idle_mark(struct mr_idle *idle, const struct mr_spans *spans);

/* Clears the accessed bits of the whole process, by clear_refs. It fails as mr_idle_mark() does. */
int mr_idle_clear_references(const struct mr_process *process);

/*
 * Waits for `duration`, or until `*stop` is set; `stop` may be NULL. Returns how long it waited, or
 * -ESRCH soon after an exit or an exec.
 */
int64_t mr_idle_wait(const struct mr_idle *idle, int64_t duration,
                     const volatile sig_atomic_t *stop);

/*
 * Replaces `unused` by what is known to be idle, sorted and disjoint. That may reach
 * beyond `spans`. -ESRCH after an exit or an exec.
 */
int mr_idle_find(struct mr_idle *idle, const struct mr_spans *spans, struct mr_spans *unused);

/* What smaps says of one mapping. */
struct mr_reference_count {
    struct mr_span span;
    uint64_t rss, referenced;
    uint64_t dirty_file; /* a file's pages that only this process maps, and that are dirty */
};

/* Sorted and disjoint. Zero it to start. */
struct mr_reference_counts {
    struct mr_reference_count *items;
    size_t count, capacity;
};

static inline uint64_t mr_unreferenced(const struct mr_reference_count *count)
{
    return count->rss - MR_MIN(count->referenced, count->rss);
}

/* Appends the count of each mapping. -ESRCH after an exit or an exec. */
int mr_idle_count_references(const struct mr_idle *idle, struct mr_reference_counts *counts);
void mr_reference_counts_free(struct mr_reference_counts *counts);
