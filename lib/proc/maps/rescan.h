/*
 * Brings the last reading of smaps up to date by walking a small part of the pages. The kernel
 * counts a process's anonymous pages, so those of the mappings that were not walked are known as a
 * sum. That is enough in two cases:
 *
 * - One mapping holds most of them, as a JVM's heap does. It gets what the others leave.
 * - Most of them are in mappings that are wholly resident, as V8's chunks are. Those can only lose
 *   pages, so if the sum is still their size, none has.
 *
 * Files keep their figures for as long as their counters stand still, and proc/staleness.h sees no
 * change. Small changes of PSS, and new VmFlags on an unchanged range, are not seen, so the caller
 * must call mr_rescan_forget() from time to time.
 */
#pragma once

#include "proc/maps/smaps_memo.h"
#include "proc/maps/staleness.h"
#include "proc/pages/pagemap.h"

/* One for each address space. Zero it to start. */
struct mr_rescan {
    struct mr_smaps_memo memo;
    struct mr_staleness staleness; /* of the last reading of smaps */
    unsigned streak;               /* readings since the last of smaps */
    unsigned failures;             /* attempts in a row that had a cost and no result */
    unsigned rest;                 /* readings to go before the next attempt */
};

/*
 * As mr_smaps_read(), which it calls if it must; `streak` is then 0. `pagemap` may be one that
 * failed to open.
 */
int mr_rescan_read(struct mr_rescan *rescan, const struct mr_process *process,
                   const struct mr_pagemap *pagemap, struct mr_space *space);

/* The next reading is of smaps. */
void mr_rescan_forget(struct mr_rescan *rescan);

void mr_rescan_free(struct mr_rescan *rescan);
