/*
 * Counts the resident bytes that a process leaves untouched for a while.
 *
 * smaps counts referenced pages only for a whole mapping. So each mapping is divided into parts,
 * whose pages have one category and would fare alike in a page-out. Where a mapping has both used
 * and cold pages and several parts, idle-page tracking says which part has them. Without that, we
 * read a byte of each resident page of one part, which marks it referenced: the fall in the
 * mapping's unreferenced bytes is what was cold in that part.
 */
#pragma once

#include <signal.h>

#include "disclaim/plan.h"
#include "proc/pages/idle.h"

struct mr_cold_part {
    size_t first_run, run_count; /* its resident pages, in `runs` */
    uint64_t bytes, cold;
    bool estimated; /* `cold` is a share of the mapping's, by size */

    /* What a page-out would do with `bytes`, given the privilege and enough swap. */
    enum mr_skip skip;       /* MR_SKIP_NONE if they would leave the process */
    enum mr_backing backing; /* only if they would */
    uint64_t lazy_free;      /* of anonymous pages: those that need no swap */
    uint64_t dirty;          /* of a file's pages: those that would stay in the page cache */
    bool on_slow_disk;       /* the file is on a device that `--disclaim auto` refuses */
};

/* Zero it to start. */
struct mr_cold_pages {
    struct mr_cold_part *items;
    size_t count, capacity;
    struct mr_spans runs;
    enum mr_idle_method method;
    int64_t duration;       /* how long it watched */
    bool interrupted;       /* that is less than was asked for */
    bool memory_unreadable; /* which is why some parts are estimated */
};

struct mr_cold_watch {
    const struct mr_process *process;
    const struct mr_pagemap *pagemap; /* opened before the layout was made */
    const struct mr_layout *layout;   /* made just before, since classifying counts as use */
    int64_t duration;
    const volatile sig_atomic_t *stop; /* ends the wait early once it is set */
};

/*
 * Clears the process's accessed bits, waits, and counts. It pages nothing out, and faults nothing
 * in. It fails as mr_idle_mark() does, and with -ESRCH after an exit or an exec.
 */
int mr_cold_pages_watch(struct mr_cold_pages *pages, const struct mr_cold_watch *watch);

void mr_cold_pages_free(struct mr_cold_pages *pages);

/* Returns the share `part / whole` of `bytes`, or 0 if `whole` is 0. */
static inline uint64_t mr_bytes_share(uint64_t bytes, uint64_t part, uint64_t whole)
{
    if (part >= whole)
        return whole ? bytes : 0;
    return (uint64_t)((double)bytes * (double)part / (double)whole);
}
