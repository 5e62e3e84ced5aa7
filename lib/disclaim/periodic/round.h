/*
 * The steps of a round of periodic disclaim in one process. The review finds which of the pages
 * taken so far are back, and where the rest are. The drain frees those that have stayed in the swap
 * cache since an earlier round. The sweep pages out, slice by slice, the pages that are due.
 *
 * So with a disk, a hot page costs one minor fault, and only a cold one has to be read back.
 */
#pragma once

#include "base/cpu_budget.h"
#include "disclaim/periodic/cost.h"
#include "disclaim/periodic/history.h"
#include "disclaim/periodic/policy.h"
#include "disclaim/plan.h"
#include "model/event.h"

/* What a round may spend. The processes of a tree share one. Times are by mr_clock_now(). */
struct mr_round_limits {
    struct mr_token_bucket bytes; /* for --disclaim-rate; it has no capacity */
    struct mr_cpu_account *cpu;   /* the round's thread pays from it */
    int64_t not_before, end;
    _Atomic bool interrupted; /* another thread may set it, to end the round */
};

/* Waits until the rate allows more and the account holds `cpu`, or returns false at the end. */
bool mr_round_limits_await(struct mr_round_limits *limits, int64_t cpu);

/* One address space, and what the rounds so far have done to it. An exec makes it invalid. */
struct mr_swept_space {
    const struct mr_process *process;
    struct mr_pagemap pagemap;
    int memory_fd; /* negative if we may not read the memory */
    struct mr_history history;
    unsigned trial_rounds; /* for how long a page must stay unused before it is freed */
    uint64_t cursor;       /* where the next sweep begins; 0 if the last reached the end */
    uint64_t skipped[MR_SKIP_COUNT]; /* what the sweeps have left so far, from address 0 on */
    struct mr_picks split_pages;     /* the huge pages that the last round took and did not mend */

    uint64_t cached;     /* MR_PAGE_STATE_CACHED, by the last review */
    uint64_t read_ahead; /* MR_PAGE_STATE_OUT, and yet in the swap cache: an estimate */
    uint64_t pages_read; /* the host's mr_swap_pages_read() at the last review, or MR_ABSENT */
};

struct mr_sweep {
    struct mr_swept_space *space;
    const struct mr_disclaim_options *options;
    const struct mr_policy *policy;
    struct mr_round_limits *limits;
    struct mr_devices *devices;
    struct mr_conditions conditions; /* its room in swap shrinks as the sweep goes */
    int64_t allowance;               /* of mr_cost_limit_allowance(); it shrinks likewise */

    /* The walk that the picks come from. */
    const struct mr_space *mappings;
    const struct mr_layout *layout;
    int64_t walk_time;     /* of its end */
    int64_t walk_cpu_time; /* the process's CPU time at its start */

    bool is_stale;          /* it stopped because the walk may no longer describe the next pages */
    bool is_waiting;        /* a later round has to finish the test of a huge page */
    int64_t file_read_time; /* of the slowest disk whose pages it took */
};

/*
 * Adds to `round->refaulted` and to the pages of `refaults`, and sets `out` and its parts. The
 * major faults in `refaults` must be those since the last review. -ESRCH after an exit or an exec.
 *
 * Such a fault on a file reads its neighbours into the page cache too. With `may_evict`, those of
 * them that were taken and are still unmapped are freed again.
 */
int mr_review(struct mr_swept_space *space, struct mr_round *round, struct mr_refaults *refaults,
              bool may_evict);

/* `in_swap` is the last review's. Returns 1 if it freed anything, 0 if not, or a negative errno. */
int mr_drain(struct mr_swept_space *space, struct mr_round_limits *limits,
             const struct mr_swap *swap, uint64_t in_swap);
