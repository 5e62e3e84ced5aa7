/* The second half of a round: which of the pages that were taken are back, and where the rest are.
 */
#pragma once

#include "disclaim/ledger.h"
#include "disclaim/tags.h"
#include "model/round.h"
#include "proc/pagemap.h"

struct mr_review {
    const struct mr_process *process;
    const struct mr_pagemap *pagemap;
    const struct mr_space *space;
    struct mr_ledger *ledger;
    struct mr_tags *tags;
};

/* Adds to `round->refaulted`, and sets `out` and its parts. -ESRCH after an exit or an exec. */
int mr_review(const struct mr_review *review, struct mr_round *round);
