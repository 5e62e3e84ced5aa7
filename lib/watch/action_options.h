/* What the user asked to have done to a target while it is watched. Zeroed, it is nothing. */
#pragma once

#include "base/clock.h"
#include "disclaim/periodic/options.h"

struct mr_action_options {
    int64_t disclaim_every; /* 0 if periodic disclaim is off */
    struct mr_disclaim_options disclaim;
    int64_t trim_every; /* 0 if periodic trim is off */
    int64_t after;      /* the wait before the first of either; 0 waits for a command's start-up */
};
