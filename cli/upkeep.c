#include "upkeep.h"

bool cli_upkeep_owns(const struct cli_option *option)
{
    return option->id >= CLI_UPKEEP_FIRST && option->id < CLI_UPKEEP_END;
}

int cli_upkeep_take(struct mr_upkeep *upkeep, const struct cli_option *option, const char *value)
{
    const enum mr_upkeep_setting setting = (enum mr_upkeep_setting)(option->id - CLI_UPKEEP_FIRST);
    struct mr_error error;

    if (mr_upkeep_take(upkeep, setting, value, &error) < 0)
        return cli_fail(CLI_USAGE, "--%s: %s", option->name, error.message);
    return CLI_OK;
}

int cli_upkeep_settle(struct mr_upkeep *upkeep, const struct cli_command *command)
{
    if (mr_upkeep_settle(upkeep))
        return CLI_OK;
    return cli_usage(command, "the --disclaim-... options tune --disclaim, and there is none: "
                              "add --disclaim auto");
}
