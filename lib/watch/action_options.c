#include "watch/action_options.h"

#include <errno.h>
#include <string.h>

static int take_rate(uint64_t *rate, const char *value, struct mr_error *error)
{
    if (mr_units_parse_size(value, rate) < 0 || *rate < MR_DISCLAIM_RATE_MIN)
        return mr_error_set(error, -EINVAL, "'%s' is not a size of %s or more, such as 32M", value,
                            mr_units_size(MR_DISCLAIM_RATE_MIN).text);
    return 0;
}

int mr_action_options_take(struct mr_action_options *actions, enum mr_action_setting setting,
                           const char *value, struct mr_error *error)
{
    switch (setting) {
    case MR_ACTION_DISCLAIM:
        return mr_disclaim_options_add(&actions->disclaim, value, error);
    case MR_ACTION_OWNER:
        return mr_owner_names_add(&actions->disclaim.owners, value, error);
    case MR_ACTION_EVERY:
        return mr_units_take_duration(&actions->disclaim_every, value, MR_ACTION_PERIOD_MIN,
                                      MR_ACTION_PERIOD_MAX, error);
    case MR_ACTION_AFTER:
        return mr_units_take_duration(&actions->after, value, MR_ACTION_PERIOD_MIN,
                                      MR_ACTION_PERIOD_MAX, error);
    case MR_ACTION_RATE:
        return take_rate(&actions->disclaim.rate, value, error);
    case MR_ACTION_GENTLE:
        actions->disclaim.gentle = true;
        return 0;
    case MR_ACTION_SPLIT_HUGE:
        actions->disclaim.split_huge = true;
        return 0;
    default:
        return mr_units_take_duration(&actions->trim_every, value, MR_ACTION_PERIOD_MIN,
                                      MR_ACTION_PERIOD_MAX, error);
    }
}

bool mr_action_options_settle(struct mr_action_options *actions)
{
    struct mr_disclaim_options *options = &actions->disclaim;
    const bool chosen =
        options->categories || options->all || options->automatic || options->owners.count;

    if (!chosen && !actions->disclaim_every)
        return !options->rate && !options->gentle && !options->split_huge &&
               (!actions->after || actions->trim_every);
    options->automatic |= !chosen;
    if (!options->rate)
        options->rate = MR_DISCLAIM_RATE;
    if (!actions->disclaim_every)
        actions->disclaim_every = MR_ACTION_DISCLAIM_PERIOD;
    return true;
}

static bool options_equal(const struct mr_disclaim_options *a, const struct mr_disclaim_options *b)
{
    if (a->owners.count != b->owners.count)
        return false;
    for (size_t i = 0; i < a->owners.count; i++) {
        if (strcmp(a->owners.items[i], b->owners.items[i]) != 0)
            return false;
    }
    return a->categories == b->categories && a->all == b->all && a->automatic == b->automatic &&
           a->gentle == b->gentle && a->split_huge == b->split_huge && a->rate == b->rate;
}

bool mr_action_options_equal(const struct mr_action_options *a, const struct mr_action_options *b)
{
    return a->disclaim_every == b->disclaim_every && a->trim_every == b->trim_every &&
           a->after == b->after && options_equal(&a->disclaim, &b->disclaim);
}
