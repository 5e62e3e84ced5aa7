/* The first half of a round: pages out, slice by slice, the picked pages that are due. */
#pragma once

#include "disclaim/periodic/history.h"
#include "disclaim/periodic/options.h"
#include "disclaim/periodic/throttle.h"
#include "disclaim/plan.h"
#include "model/round.h"

struct mr_sweep {
    const struct mr_process *process;
    const struct mr_pagemap *pagemap;
    const struct mr_disclaim_options *options;
    struct mr_throttle *throttle;
    struct mr_history *history;
    struct mr_frame_samples *frames;
    struct mr_conditions conditions; /* its room in swap shrinks as the sweep goes */

    uint64_t cursor; /* where to begin, and afterwards where to go on: 0 if it reached the end */
    bool lacked_swap, lacked_ownership; /* set if pages stayed for that reason */
};

/* Adds to `round->paged_out`. -ESRCH after an exit or an exec. */
int mr_sweep(struct mr_sweep *sweep, const struct mr_picks *picks, struct mr_round *round);
