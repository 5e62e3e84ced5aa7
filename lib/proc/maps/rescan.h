/*
 * Brings the last reading of smaps up to date, from maps and pagemap. That spares the kernel the
 * text of smaps, which is most of the cost where mappings are small, as V8's chunks are. Most pages
 * are not visited either. The kernel counts a process's anonymous pages, so those that were left
 * out are known as a sum:
 *
 * - If that total is exact and one mapping holds most of the pages, as a JVM's heap does, that
 *   mapping gets what the others leave.
 * - Otherwise the ranges that are all but wholly resident are left out. They can hardly gain pages,
 *   so while the sum agrees with the total they have lost none. If it does not, they are scanned.
 *
 * Files keep their figures for as long as their RSS stands still and the staleness check sees no
 * change. Small changes of PSS, and new VmFlags on an unchanged range, are not seen, so the caller
 * must call mr_rescan_forget() from time to time.
 */
#pragma once

#include "proc/maps/recount.h"
#include "proc/maps/smaps_cache.h"
#include "proc/maps/staleness.h"

/* There is one for each address space. Zero it to start. */
struct mr_rescan {
    /* A caller that sets this must check each mapping that has MR_MAP_ASSUMED. */
    struct mr_chunk_kind chunks;
    struct mr_staleness staleness; /* of the last reading of smaps */
    unsigned streak;               /* readings since the last of smaps */

    /* The rest is private. */
    struct mr_smaps_cache cache;
    struct mr_dense_ranges dense;
    bool has_searched;   /* for `dense` */
    int64_t unreported;  /* the anonymous bytes that the kernel total lacked when they were found */
    uint64_t file_total; /* the kernel's, when smaps was read */
    unsigned failures;   /* attempts in a row that had a cost and no result */
    unsigned backoff;    /* readings to go before the next attempt */
};

/*
 * Fills `space` by a rescan if it can, and otherwise by mr_smaps_read(), after which `streak` is 0.
 * `pagemap` may be one that failed to open.
 */
int mr_rescan_read(struct mr_rescan *rescan, const struct mr_process *process,
                   const struct mr_pagemap *pagemap, struct mr_space *space);

/* Frees the cache, so that the next reading is of smaps. */
void mr_rescan_forget(struct mr_rescan *rescan);

/* The same, after a rescan that was of no use. The more of those in a row, the fewer are tried. */
void mr_rescan_reject(struct mr_rescan *rescan);

void mr_rescan_free(struct mr_rescan *rescan); /* leaves it as new */
