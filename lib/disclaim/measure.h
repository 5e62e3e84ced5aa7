/* The last step: what became of a plan, by looking at the pages. The system call cannot tell. */
#pragma once

#include "disclaim/plan.h"

/* Once every step is applied, the plan's selected bytes are `paged_out` plus `skipped`. */
struct mr_effect {
    uint64_t paged_out[MR_CATEGORY_COUNT]; /* left the process */
    uint64_t in_page_cache, in_swap_cache; /* of those, still in RAM; or MR_ABSENT */
    uint64_t skipped[MR_SKIP_COUNT];       /* the plan's, and the applied pages that stayed */
};

/* Covers the steps applied so far. -ESRCH after an exit or an exec. */
int mr_measure(struct mr_effect *effect, const struct mr_plan *plan,
               const struct mr_process *process, const struct mr_pagemap *pagemap);
