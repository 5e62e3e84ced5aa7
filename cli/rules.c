#include "classify/rules.h"

#include "cli.h"

/* Never freed: a walk that is stuck on its target can outlast the command. */
static struct mr_rules rules;
static const char *paths[MR_RULES_MAX]; /* each has a rule at least */
static size_t path_count;

int cli_rules_take(const char *path)
{
    struct mr_error error;
    int result = mr_rules_load(&rules, path, &error);

    if (result < 0)
        return cli_fail_input(result, &error);
    paths[path_count++] = path;
    return CLI_OK;
}

int cli_rules_check_output(const char *output)
{
    int status = CLI_OK;

    for (size_t i = 0; status == CLI_OK && i < path_count; i++)
        status = cli_check_not_input(output, paths[i]);
    return status;
}

const struct mr_rules *cli_rules(void)
{
    return &rules;
}
