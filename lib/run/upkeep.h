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

enum mr_upkeep_setting {
    MR_UPKEEP_DISCLAIM,
    MR_UPKEEP_OWNER, /* the value is borrowed */
    MR_UPKEEP_EVERY,
    MR_UPKEEP_AFTER,
    MR_UPKEEP_RATE,
    MR_UPKEEP_GENTLE, /* this and the next are switches, and need no value */
    MR_UPKEEP_SPLIT_HUGE,
    MR_UPKEEP_TRIM_EVERY,
    MR_UPKEEP_SETTING_COUNT,
};

/* Takes a value as the user typed it. The message does not name the setting. */
int mr_upkeep_take(struct mr_upkeep *upkeep, enum mr_upkeep_setting setting, const char *value,
                   struct mr_error *error);

/* After the last setting: fills in the defaults. False if some tune a disclaim that is not on. */
bool mr_upkeep_settle(struct mr_upkeep *upkeep);

bool mr_upkeep_equal(const struct mr_upkeep *a, const struct mr_upkeep *b);
