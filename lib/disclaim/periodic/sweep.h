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

/* Waits until the rate allows more and the account holds `cpu`, or returns false at the end. */
bool mr_round_limits_await(struct mr_round_limits *limits, int64_t cpu);

/* One address space, and what the rounds so far have done to it. An exec makes it invalid. */
struct mr_swept_space {
    const struct mr_process *process;
    struct mr_pagemap pagemap;
    struct mr_history history;
    struct mr_frame_samples frames; /* of the anonymous pages that are out */
    uint64_t cursor;                /* where the next sweep begins; 0 if the last reached the end */
};

struct mr_sweep {
    struct mr_swept_space *space;
    const struct mr_disclaim_options *options;
    struct mr_round_limits *limits;
    struct mr_conditions conditions; /* its room in swap shrinks as the sweep goes */
    int64_t walk_time;               /* the end of the walk that the picks come from */
    int64_t walk_cpu_time;           /* the process's CPU time at the start of that walk */

    bool is_stale; /* it stopped because the walk may no longer describe the next pages */
    bool lacked_swap, lacked_ownership; /* set if pages stayed for that reason */
};

/*
 * Adds to `round->paged_out`. The first slice does not wait for the limits, so await them before
 * the walk. Returns -ESRCH after an exit or an exec.
 */
int mr_sweep(struct mr_sweep *sweep, const struct mr_picks *picks, struct mr_round *round);

/* True if a later reading of maps has the mapping as it was. [heap] and [stack] may grow. */
bool mr_sweep_finds_unchanged(const struct mr_space *now, const struct mr_pick *pick);

/* Adds to `round->refaulted`, and sets `out` and its parts. -ESRCH after an exit or an exec. */
int mr_review(struct mr_swept_space *space, struct mr_round *round);
