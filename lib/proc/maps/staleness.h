/*
 * Tells cheaply whether a reading of smaps is out of date in ways that the process's kernel
 * totals do not show. PSS and USS change when it forks, and when another process maps or unmaps its
 * pages. LazyFree and AnonHugePages change with no page fault and no change of RSS.
 */
#pragma once

#include "proc/pages/pagemap.h"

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

/* How a reading of smaps goes out of date. All false is the safe answer. */
struct mr_ageing {
    bool is_slow;                /* the changes that no check sees are too small to matter */
    bool needs_no_check_at_rest; /* no other process can change it much while it does not run */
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
    struct mr_ageing ageing;
    bool sees_pss_changes; /* the sampled pages would show any large change of PSS */
    bool sees_forks;       /* they include a page that the next fork will share */
    bool has_anonymous;    /* enough anonymous memory for the page events to matter */
    bool has_huge_pages;   /* anonymous ones */
    bool may_fault_huge;   /* a page fault can give it an anonymous one */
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
