#include "base/containers.h"
#include "cli/cli.h"
#include "launch/marks.h"

static const struct mr_setting options[] = {CLI_TARGET_OPTIONS, CLI_SHARED_SETTINGS, {0}};

static int send_mark(pid_t pid, const char *name)
{
    struct mr_listeners listeners = {0};
    struct mr_error error;
    int status = CLI_OK;
    int result = mr_marks_find(pid, &listeners, &error);

    if (result < 0)
        status = cli_fail(result == -ENOTUNIQ ? CLI_USAGE : CLI_FAILED, "%s", error.message);
    else
        MR_FOR_EACH(listener, &listeners)
            if (mr_marks_send(listener, name, &error) < 0)
                status = cli_fail(CLI_FAILED, "%s", error.message);
    free(listeners.items);
    return status;
}

static int run(void *context)
{
    struct cli_request *request = context;
    char **names = request->arguments.operands;
    struct mr_error error;

    if (!names[0])
        return cli_usage(&cli_mark, "which phase? Give it a name");
    if (names[1])
        return cli_usage(&cli_mark, "unexpected argument '%s': quote a name that has spaces",
                         names[1]);
    if (mr_marks_check_name(names[0], &error) < 0)
        return cli_fail(CLI_USAGE, "%s", error.message);

    const int status = cli_target_given(request) ? cli_target_resolve(request) : CLI_OK;

    return status == CLI_OK ? send_mark(request->target.pid, names[0]) : status;
}

const struct cli_command cli_mark = {
    .name = "mark",
    .summary = "start a named phase in a running recording",
    .usage = "mark [--pid N | --name REGEX] NAME",
    .about = "Start a phase, which gets figures of its own, and return when it has begun. Without "
             "--pid or --name, the recording is the one that this command runs under, as in a "
             "--load script, or else the only one. It must be your own, unless you are root.",
    .options = options,
    .operands = MR_OPERANDS_TEXT,
    .examples = "memrecorder mark --pid 4242 steady\n"
                "memrecorder --load './warm; memrecorder mark steady; ./hammer' -- ./server",
    .request_size = sizeof(struct cli_request),
    .run = run,
};
