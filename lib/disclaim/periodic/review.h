/* The second half of a round: which of the pages taken are back, and where the rest are. */
#pragma once

#include "disclaim/frames.h"
#include "disclaim/periodic/history.h"
#include "model/round.h"
#include "proc/pages/pagemap.h"

struct mr_review {
    const struct mr_process *process;
    const struct mr_pagemap *pagemap;
    const struct mr_space *space;
    struct mr_history *history;
    struct mr_frame_samples *frames;
};

/* Adds to `round->refaulted`, and sets `out` and its parts. -ESRCH after an exit or an exec. */
int mr_review(const struct mr_review *review, struct mr_round *round);
