/* One page-out: select, plan, apply and measure in a row, from the walk of a snapshot. */
#pragma once

#include "base/error.h"
#include "disclaim/conditions.h"
#include "disclaim/idle_filter.h"
#include "disclaim/owner/owned_pages.h"
#include "disclaim/select.h"
#include "model/snapshot.h"
#include "proc/pages/pagemap.h"

struct mr_disclaimed {
    uint64_t selected;  /* resident in the selection */
    uint64_t planned;   /* the part of that which should be able to leave */
    uint64_t paged_out; /* the part that left */
};

/*
 * Sizes that could not be measured are MR_ABSENT. What was selected is `skipped` plus `paged_out`
 * or, in a dry run, plus `planned`. Zero it to start, and free `warnings`.
 */
struct mr_disclaim_result {
    bool dry_run;
    const struct mr_target *target;             /* the snapshot's */
    const struct mr_idle_filter *idle_filter;   /* the request's */
    const struct mr_owner_memory *owner_memory; /* the request's */
    struct mr_owner_reach reach;                /* of this page-out alone */
    struct mr_disclaimed total, categories[MR_CATEGORY_COUNT];
    uint64_t in_page_cache, in_swap_cache; /* paged out, and still in RAM */
    uint64_t in_zram; /* the RAM that zram or zswap took for what was paged out */
    uint64_t skipped[MR_SKIP_COUNT];
    struct mr_totals before, after;
    struct mr_warnings warnings; /* each obstacle with its remedy, under its skip's name */
};

struct mr_disclaim_request {
    const struct mr_process *process;
    const struct mr_pagemap *pagemap;   /* opened before the snapshot; NULL if it may not be */
    const struct mr_snapshot *snapshot; /* taken just before */
    const struct mr_selection *selection;
    bool dry_run;
    const struct mr_idle_filter *idle_filter;   /* if set, only idle pages go */
    const struct mr_owner_memory *owner_memory; /* of the selected owners, or NULL */
};

/* Returns the part of `total.paged_out` that still takes RAM, or MR_ABSENT. */
uint64_t mr_disclaim_still_in_ram(const struct mr_disclaim_result *result);

/* Succeeds even if nothing can be paged out: the result says why. -ESRCH on an exit or an exec. */
int mr_disclaim_once(struct mr_disclaim_result *result, const struct mr_disclaim_request *request,
                     struct mr_error *error);
