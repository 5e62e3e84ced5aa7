/* What the user asked to have done to a target while it is watched. Zeroed, it is nothing. */
#pragma once

#include "disclaim/terms.h"

struct mr_upkeep {
    int64_t disclaim_every;
    struct mr_terms disclaim;
    int64_t trim_every;
    int64_t after; /* the wait before the first of either; 0: a launched command's start-up */
};
