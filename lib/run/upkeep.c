#include "run/upkeep.h"

#include <errno.h>
#include <string.h>

static int take_period(int64_t *period, const char *value, struct mr_error *error)
{
    const int result = mr_units_parse_duration(value, period);

    if (result == -EINVAL)
        return mr_error_set(error, -EINVAL, "'%s' is not a duration, such as 250ms, 2s or 1m30s",
                            value);
    if (result < 0 || *period < MR_UPKEEP_PERIOD_MIN || *period > MR_UPKEEP_PERIOD_MAX)
        return mr_error_set(error, -EINVAL, "'%s' is not between %s and %s", value,
                            mr_units_duration(MR_UPKEEP_PERIOD_MIN).text,
                            mr_units_duration(MR_UPKEEP_PERIOD_MAX).text);
    return 0;
}

static int take_rate(uint64_t *rate, const char *value, struct mr_error *error)
{
    if (mr_units_parse_size(value, rate) < 0 || *rate < MR_TERMS_RATE_MIN)
        return mr_error_set(error, -EINVAL, "'%s' is not a size of %s or more, such as 32M", value,
                            mr_units_size(MR_TERMS_RATE_MIN).text);
    return 0;
}

int mr_upkeep_take(struct mr_upkeep *upkeep, enum mr_upkeep_setting setting, const char *value,
                   struct mr_error *error)
{
    switch (setting) {
    case MR_UPKEEP_DISCLAIM:
        return mr_terms_add(&upkeep->disclaim, value, error);
    case MR_UPKEEP_OWNER:
        return mr_owner_names_add(&upkeep->disclaim.owners, value, error);
    case MR_UPKEEP_EVERY:
        return take_period(&upkeep->disclaim_every, value, error);
    case MR_UPKEEP_AFTER:
        return take_period(&upkeep->after, value, error);
    case MR_UPKEEP_RATE:
        return take_rate(&upkeep->disclaim.rate, value, error);
    case MR_UPKEEP_GENTLE:
        upkeep->disclaim.gentle = true;
        return 0;
    case MR_UPKEEP_SPLIT_HUGE:
        upkeep->disclaim.split_huge = true;
        return 0;
    default:
        return take_period(&upkeep->trim_every, value, error);
    }
}

bool mr_upkeep_settle(struct mr_upkeep *upkeep)
{
    struct mr_terms *terms = &upkeep->disclaim;
    const bool chosen = terms->categories || terms->all || terms->automatic || terms->owners.count;

    if (!chosen && !upkeep->disclaim_every)
        return !terms->rate && !terms->gentle && !terms->split_huge &&
               (!upkeep->after || upkeep->trim_every);
    terms->automatic |= !chosen;
    if (!terms->rate)
        terms->rate = MR_TERMS_RATE;
    if (!upkeep->disclaim_every)
        upkeep->disclaim_every = MR_UPKEEP_DISCLAIM_PERIOD;
    return true;
}

static bool terms_equal(const struct mr_terms *a, const struct mr_terms *b)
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

bool mr_upkeep_equal(const struct mr_upkeep *a, const struct mr_upkeep *b)
{
    return a->disclaim_every == b->disclaim_every && a->trim_every == b->trim_every &&
           a->after == b->after && terms_equal(&a->disclaim, &b->disclaim);
}
