/* What the user asked to have done to a target while it is watched. Zeroed, it is nothing. */
#pragma once

#include "base/clock.h"
#include "disclaim/periodic/options.h"

#define MR_ACTION_DISCLAIM_PERIOD (5 * MR_SECOND)
#define MR_ACTION_PERIOD_MIN (10 * MR_MILLISECOND)
#define MR_ACTION_PERIOD_MAX (MR_SECOND * 24 * 3600)

struct mr_action_options {
    int64_t disclaim_every;
    struct mr_disclaim_options disclaim;
    int64_t trim_every;
    int64_t after; /* the wait before the first of either; 0: a launched command's start-up */
};

enum mr_action_setting {
    MR_ACTION_DISCLAIM,
    MR_ACTION_OWNER, /* the value is borrowed */
    MR_ACTION_EVERY,
    MR_ACTION_AFTER,
    MR_ACTION_RATE,
    MR_ACTION_GENTLE, /* this and the next are switches, and need no value */
    MR_ACTION_SPLIT_HUGE,
    MR_ACTION_TRIM_EVERY,
    MR_ACTION_SETTING_COUNT,
};

/* Takes a value as the user typed it. The message does not name the setting. */
int mr_action_options_take(struct mr_action_options *actions, enum mr_action_setting setting,
                           const char *value, struct mr_error *error);

/* After the last setting: fills in the defaults. False if some tune a disclaim that is not on. */
bool mr_action_options_settle(struct mr_action_options *actions);

bool mr_action_options_equal(const struct mr_action_options *a, const struct mr_action_options *b);
