#include <errno.h>
#include <limits.h>

#include "base/units.h"
#include "cli/cli.h"
#include "watch/lookup.h"

int cli_target_take(struct cli_target *target, const struct cli_option *option, const char *value)
{
    uint64_t pid;

    if (cli_target_given(target))
        return cli_fail(CLI_USAGE, "one process at a time: give --pid or --name, once");
    if (option->id == CLI_NAME) {
        target->name = value;
        return CLI_OK;
    }
    if (mr_units_parse_count(value, &pid) < 0 || pid == 0 || pid > INT_MAX)
        return cli_fail(CLI_USAGE,
                        "--pid: '%s' is not a process id; --name finds one by its command line",
                        value);
    target->pid = (pid_t)pid;
    return CLI_OK;
}

int cli_target_resolve(struct cli_target *target, const struct cli_command *command)
{
    struct mr_error error;

    if (target->pid)
        return cli_protect_process(target->pid);
    if (!target->name)
        return cli_usage(command, "which process? Give --pid N or --name REGEX");

    int result = mr_lookup_name(target->name, &target->pid, &error);

    if (result == -ENOTUNIQ)
        return cli_fail_lines(CLI_USAGE, error.message);
    if (result < 0)
        return cli_fail(result == -EINVAL ? CLI_USAGE : CLI_FAILED, "%s", error.message);
    return cli_protect_process(target->pid);
}
