/* What the user asked to have done to a target while it is watched. Zeroed, it is nothing. */
#pragma once

#include "base/clock.h"
#include "disclaim/terms.h"

#define MR_UPKEEP_DISCLAIM_PERIOD (5 * MR_SECOND)
#define MR_UPKEEP_PERIOD_MIN (10 * MR_MILLISECOND)
#define MR_UPKEEP_PERIOD_MAX (MR_SECOND * 24 * 3600)

struct mr_upkeep {
    int64_t disclaim_every;
    struct mr_terms disclaim;
    int64_t trim_every;
    int64_t after; /* the wait before the first of either; 0: a launched command's start-up */
};
