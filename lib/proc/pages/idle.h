/*
 * Finds the memory that goes unused between a mark and a later look. Marking clears accessed bits,
 * so unlike the rest of proc/ this is only for a user who has asked for it.
 */
#pragma once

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
 * Fails with -EACCES or -ENOENT if even clear_refs cannot be opened.
 */
int mr_idle_mark(struct mr_idle *idle, const struct mr_spans *spans);

/*
 * Replaces `unused` by what is known to be idle, sorted and disjoint. That may reach
 * beyond `spans`. -ESRCH after an exit or an exec.
 */
int mr_idle_find(struct mr_idle *idle, const struct mr_spans *spans, struct mr_spans *unused);
