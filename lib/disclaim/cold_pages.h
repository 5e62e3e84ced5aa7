/*
 * Counts the resident bytes that a process leaves untouched for a while.
 *
 * smaps counts referenced pages only for a whole mapping. So each mapping is divided into parts,
 * whose pages have one category and would fare alike in a page-out. Where a mapping has both used
 * and cold pages and several parts, idle-page tracking says which part has them. Without that, we
 * read a byte of each resident page of one part, which marks it referenced: the fall in the
 * mapping's unreferenced bytes is what was cold in that part.
 *
 * On x86 a read does not mark a huge page. So for those we clear the bits instead, with MADV_COLD,
 * and the rise is what was used. That misses a page which is used again before smaps is read.
 */
#pragma once

#include <signal.h>

#include "disclaim/cold_parts.h"
#include "proc/pages/idle.h"

/* Zero it to start. */
struct mr_cold_pages {
    struct mr_cold_parts parts;
    enum mr_idle_method method;
    int64_t duration;                      /* how long it watched */
    bool interrupted;                      /* that is less than was asked for */
    bool memory_unreadable, huge_untested; /* reasons why some parts are estimated */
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
