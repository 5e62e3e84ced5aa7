#include "cli/options/actions.h"

bool cli_actions_owns(const struct cli_option *option)
{
    return option->id >= CLI_ACTIONS_FIRST && option->id < CLI_ACTIONS_END;
}

int cli_actions_take(struct mr_action_options *actions, const struct cli_option *option,
                     const char *value)
{
    const enum mr_action_setting setting = (enum mr_action_setting)(option->id - CLI_ACTIONS_FIRST);
    struct mr_error error;

    if (mr_action_options_take(actions, setting, value, &error) < 0)
        return cli_fail(CLI_USAGE, "--%s: %s", option->name, error.message);
    return CLI_OK;
}

int cli_actions_settle(struct mr_action_options *actions, const struct cli_command *command)
{
    if (mr_action_options_settle(actions))
        return CLI_OK;
    return cli_usage(command, "the --disclaim-... options need --disclaim: add --disclaim auto");
}
