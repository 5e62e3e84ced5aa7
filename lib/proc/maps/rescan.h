/* Two ways to avoid reading all of smaps again: tell that nothing changed, or walk a small part. */
#pragma once

#include "proc/pages/pagemap.h"

/*
 * Tells cheaply whether a reading of smaps is out of date in ways that the process's kernel
 * totals do not show. PSS and USS change when it forks, and when another process maps or unmaps its
 * pages. LazyFree and AnonHugePages change with no page fault and no change of RSS.
 */
enum mr_freshness {
    MR_WALK_FRESH,
    MR_WALK_UNSURE, /* only a new walk can tell */
    MR_WALK_STALE,
};

/* The machine's counts, from /proc/vmstat. Zero it to start. */
struct mr_page_events {
    bool is_read, is_hidden; /* hidden: /proc is mounted with subset=pid */
    uint64_t lazy_frees, huge_faults, huge_collapses, huge_splits;
};

/* What is kept of one process's last reading of smaps. Zero it to start. */
struct mr_staleness {
    /* Addresses of resident pages. The lowest bit is set if no other process mapped the page. */
    struct {
        uint64_t *items;
        size_t count, capacity;
    } sampled_pages;
    struct mr_page_events events;
    int64_t cpu_time;
    bool sees_pss_changes; /* the sampled pages would show any large change of PSS */
    bool sees_forks;       /* they include a page that the next fork will share */
    bool has_anonymous;    /* enough anonymous memory for the page events to matter */
    bool has_huge_pages;   /* anonymous ones */
    bool uses_lazy_free;   /* now or at any earlier reading */
};

/* Call these just before and after smaps is read. `pagemap` may be one that failed to open. */
void mr_staleness_begin(struct mr_staleness *staleness, const struct mr_process *process);
void mr_staleness_end(struct mr_staleness *staleness, const struct mr_pagemap *pagemap,
                      const struct mr_space *space);

/* Reads `events` if it needs them and they are not read, so one sample's checks can share them. */
enum mr_freshness mr_staleness_check(const struct mr_staleness *staleness,
                                     const struct mr_process *process,
                                     struct mr_page_events *events);

/* An anonymous mapping that shares no page, so that its PSS and USS are its RSS. */
struct mr_cached_mapping {
    uint64_t start, end, rss, swap;
    unsigned flags;
};

/*
 * What smaps said last time, in a third of the room, so that `maps` can be read in its place. maps
 * walks no page table, and gives neither figures nor VmFlags.
 */
struct mr_smaps_cache {
    struct {
        struct mr_cached_mapping *items;
        size_t count, capacity;
    } anonymous;
    struct {
        struct mr_mapping *items; /* without their names */
        size_t count, capacity;
    } others;
};

/*
 * Brings the last reading of smaps up to date by walking a small part of the pages. The kernel
 * counts a process's anonymous pages, so those of the mappings that were not walked are known as a
 * sum. That is enough in two cases:
 *
 * - One mapping holds most of them, as a JVM's heap does. It gets what the others leave.
 * - Most of them are in mappings that are wholly resident, as V8's chunks are. Those can only lose
 *   pages, so if the sum is still their size, none has.
 *
 * Files keep their figures for as long as their kernel totals stand still and the staleness check
 * sees no change. Small changes of PSS, and new VmFlags on an unchanged range, are not seen, so the
 * caller must call mr_rescan_forget() from time to time. Any figure of an anonymous mapping that
 * restore_space() does not set is absent after a rescan.
 *
 * There is one for each address space. Zero it to start.
 */
struct mr_rescan {
    struct mr_smaps_cache cache;
    struct mr_staleness staleness; /* of the last reading of smaps */
    unsigned streak;               /* readings since the last of smaps */
    unsigned failures;             /* attempts in a row that had a cost and no result */
    unsigned backoff;              /* readings to go before the next attempt */
};

/*
 * Fills `space` by a rescan if it can, and otherwise by mr_smaps_read(), after which `streak` is 0.
 * `pagemap` may be one that failed to open.
 */
int mr_rescan_read(struct mr_rescan *rescan, const struct mr_process *process,
                   const struct mr_pagemap *pagemap, struct mr_space *space);

/* Frees the cache, so that the next reading is of smaps. */
void mr_rescan_forget(struct mr_rescan *rescan);

void mr_rescan_free(struct mr_rescan *rescan);
