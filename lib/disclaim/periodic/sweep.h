/*
 * The two halves of a round of periodic disclaim in one process. The sweep pages out, slice by
 * slice, the picked pages that are due. The review finds which of the pages taken so far are back,
 * and where the rest are.
 */
#pragma once

#include "base/cpu_budget.h"
#include "disclaim/periodic/history.h"
#include "disclaim/periodic/options.h"
#include "disclaim/plan.h"
#include "model/event.h"

/* What a round may spend. The processes of a tree share one. Times are by mr_clock_now(). */
struct mr_round_limits {
    struct mr_token_bucket bytes; /* for --disclaim-rate; it has no capacity */
    struct mr_cpu_account *cpu;   /* the round's thread pays from it */
    int64_t end;
    _Atomic bool interrupted; /* another thread may set it, to end the round */
};

/* Waits until the rate allows more and the account holds `cpu`. False if the round ends first. */
bool mr_round_limits_await(struct mr_round_limits *limits, int64_t cpu);

/* The walk that a sweep's picks come from. */
struct mr_sweep_walk {
    const struct mr_space *space;
    const struct mr_layout *layout;
    int64_t time;     /* of its end */
    int64_t cpu_time; /* the process's, at its start */
};

struct mr_sweep {
    const struct mr_process *process;
    const struct mr_pagemap *pagemap;
    const struct mr_disclaim_options *options;
    struct mr_round_limits *limits;
    struct mr_sweep_walk walk;
    struct mr_history *history;
    struct mr_frame_samples *frames;
    struct mr_conditions conditions; /* its room in swap shrinks as the sweep goes */

    uint64_t cursor; /* where to begin, and afterwards where to go on: 0 if it reached the end */
    bool is_stale;   /* it stopped because the walk may no longer describe the next pages */
    bool lacked_swap, lacked_ownership; /* set if pages stayed for that reason */
};

/*
 * Adds to `round->paged_out`. The first slice does not wait for the limits, so await them before
 * the walk. -ESRCH after an exit or an exec.
 */
int mr_sweep(struct mr_sweep *sweep, const struct mr_picks *picks, struct mr_round *round);

/* True if a later reading of maps has the mapping as it was. [heap] and [stack] may grow. */
bool mr_sweep_finds_unchanged(const struct mr_space *now, const struct mr_pick *pick);

struct mr_review {
    const struct mr_process *process;
    const struct mr_pagemap *pagemap;
    const struct mr_space *space;
    struct mr_history *history;
    struct mr_frame_samples *frames;
};

/* Adds to `round->refaulted`, and sets `out` and its parts. -ESRCH after an exit or an exec. */
int mr_review(const struct mr_review *review, struct mr_round *round);
