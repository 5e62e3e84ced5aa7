#include "output/trim.h"

#include "base/clock.h"
#include "cli/cli.h"
#include "sample/snapshot.h"

enum {
    OPTION_DRY_RUN = CLI_OWN_OPTIONS,
    OPTION_TIMEOUT,
};

struct request {
    struct cli_target target;
    const char *json_path;
    int64_t timeout;
    bool dry_run;
};

static int take_option(void *context, const struct cli_option *option, const char *value)
{
    struct request *request = context;

    switch (option->id) {
    case OPTION_DRY_RUN:
        request->dry_run = true;
        return CLI_OK;
    case OPTION_TIMEOUT:
        return cli_duration(option, value, &request->timeout);
    case CLI_JSON:
        request->json_path = value;
        return CLI_OK;
    default:
        return cli_target_take(&request->target, option, value);
    }
}

static int deliver(const struct mr_trim_result *result, const char *json_path)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer json = {0};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};
    const struct mr_style style = cli_style(STDOUT_FILENO);

    mr_output_trim_text(&text, result, &style);
    if (mr_output_trim_json(&json, result) < 0)
        json.failed = true;
    return cli_deliver(json_path, &json, &text);
}

static int trim(const struct request *request)
{
    MR_CLEANUP(mr_process_close) struct mr_process process = MR_PROCESS_NONE;
    MR_CLEANUP(mr_snapshot_free) struct mr_snapshot snapshot = {0};
    struct mr_trim_result result = {0};
    struct mr_error error;

    cli_watchdog_start(request->target.pid, 0);
    if (mr_process_open(&process, request->target.pid, &error) < 0 ||
        mr_snapshot_take(&snapshot, &process, NULL, NULL, &error) < 0)
        return cli_fail(CLI_FAILED, "%s", error.message);

    const int outcome =
        mr_trim_once(&result, &process, &snapshot, request->dry_run, request->timeout, &error);
    cli_watchdog_stop();

    const int status = deliver(&result, request->json_path);

    mr_warnings_free(&result.warnings);
    return outcome < 0 ? cli_fail(CLI_FAILED, "%s", error.message) : status;
}

static int run(int argc, char **argv)
{
    struct request request = {.timeout = 10 * MR_SECOND};
    int status = cli_parse(&cli_trim, argc, argv, take_option, &request, NULL);

    if (status == CLI_OK)
        status = cli_target_resolve(&request.target, &cli_trim);
    if (status == CLI_OK)
        status = cli_check_output(request.json_path);
    return status == CLI_OK ? trim(&request) : status;
}

static const struct cli_option options[] = {
    CLI_OPTION_PID,
    CLI_OPTION_NAME,
    {OPTION_DRY_RUN, "dry-run", NULL, "show the prediction and the method; change nothing"},
    {OPTION_TIMEOUT, "timeout", "TIME", "how long to wait for the process (10s)"},
    CLI_OPTION_JSON,
    {0},
};

const struct cli_command cli_trim = {
    .name = "trim",
    .summary = "make a process's malloc release its free pages",
    .usage = "trim (--pid N | --name REGEX) [OPTION...]",
    .about = "Ask the process to return its allocator's free pages to the kernel, and measure the "
             "drop. It needs no swap. A process started with --track is asked through the tracker, "
             "which acts at its next allocator call, or at once with --track-thread. Any other "
             "HotSpot JVM is asked over its attach socket, as jcmd would; to open that, it may get "
             "one SIGQUIT, but only if that is known to be safe. No code is injected. If neither "
             "method applies, it shows what a trim would release, and exits 3.",
    .options = options,
    .examples = "memrecorder trim --pid 4242 --dry-run\n"
                "memrecorder trim --name api.jar --json result.json",
    .run = run,
};
