#include "classify/rules.h"

#include "cli/cli.h"

/* Never freed: a walk that is stuck on its target can outlast the command. */
static struct mr_rules rules;

int cli_rules_take(const char *path)
{
    struct mr_error error;
    int result = mr_rules_load(&rules, path, &error);

    if (result < 0)
        return cli_fail_input(result, &error);
    return cli_protect_input(path);
}

const struct mr_rules *cli_rules(void)
{
    return &rules;
}
