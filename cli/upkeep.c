#include "upkeep.h"

static int take_period(const struct cli_option *option, const char *value, int64_t *period)
{
    int status = cli_duration(option, value, period);

    if (status == CLI_OK && (*period < MR_UPKEEP_PERIOD_MIN || *period > MR_UPKEEP_PERIOD_MAX))
        return cli_fail(CLI_USAGE, "--%s: '%s' is not between %s and %s", option->name, value,
                        mr_units_duration(MR_UPKEEP_PERIOD_MIN).text,
                        mr_units_duration(MR_UPKEEP_PERIOD_MAX).text);
    return status;
}

static int take_rate(const char *value, uint64_t *rate)
{
    if (mr_units_parse_size(value, rate) < 0 || *rate < MR_TERMS_RATE_MIN)
        return cli_fail(CLI_USAGE, "--disclaim-rate: '%s' is not a size of %s or more, such as 32M",
                        value, mr_units_size(MR_TERMS_RATE_MIN).text);
    return CLI_OK;
}

bool cli_upkeep_owns(const struct cli_option *option)
{
    return option->id >= CLI_DISCLAIM && option->id < CLI_UPKEEP_END;
}

int cli_upkeep_take(struct mr_upkeep *upkeep, const struct cli_option *option, const char *value)
{
    struct mr_error error;

    switch (option->id) {
    case CLI_DISCLAIM:
        if (mr_terms_add(&upkeep->disclaim, value, &error) < 0)
            return cli_fail(CLI_USAGE, "--disclaim: %s", error.message);
        return CLI_OK;
    case CLI_DISCLAIM_OWNER:
        if (mr_owner_names_add(&upkeep->disclaim.owners, value, &error) < 0)
            return cli_fail(CLI_USAGE, "--disclaim-owner: %s", error.message);
        return CLI_OK;
    case CLI_DISCLAIM_EVERY:
        return take_period(option, value, &upkeep->disclaim_every);
    case CLI_DISCLAIM_AFTER:
        return take_period(option, value, &upkeep->after);
    case CLI_DISCLAIM_RATE:
        return take_rate(value, &upkeep->disclaim.rate);
    case CLI_DISCLAIM_GENTLE:
        upkeep->disclaim.gentle = true;
        return CLI_OK;
    case CLI_DISCLAIM_SPLIT_HUGE:
        upkeep->disclaim.split_huge = true;
        return CLI_OK;
    default:
        return take_period(option, value, &upkeep->trim_every);
    }
}

int cli_upkeep_settle(struct mr_upkeep *upkeep, const struct cli_command *command)
{
    struct mr_terms *terms = &upkeep->disclaim;
    const bool chosen = terms->categories || terms->all || terms->automatic || terms->owners.count;

    if (!chosen && !upkeep->disclaim_every) {
        if (terms->rate || terms->gentle || terms->split_huge ||
            (upkeep->after && !upkeep->trim_every))
            return cli_usage(command, "the --disclaim-... options tune --disclaim, and there is "
                                      "none: add --disclaim auto");
        return CLI_OK;
    }
    terms->automatic |= !chosen;
    if (!terms->rate)
        terms->rate = MR_TERMS_RATE;
    if (!upkeep->disclaim_every)
        upkeep->disclaim_every = MR_UPKEEP_DISCLAIM_PERIOD;
    return CLI_OK;
}
