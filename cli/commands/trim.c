#include "cli/cli.h"
#include "output/commands.h"
#include "sample/snapshot.h"

struct request {
    struct cli_request common;
    int64_t timeout;
    bool dry_run;
};

#define FIELD(member) MR_FIELD(struct request, member)

/* clang-format off */
static const struct mr_setting options[] = {
    CLI_TARGET_OPTIONS,

    {.flag = "dry-run", .kind = &mr_kind_switch, FIELD(dry_run),
     .help = "show the prediction and the method; change nothing"},

    {.flag = "timeout", .kind = &mr_kind_duration, FIELD(timeout), .initial = "10s",
     .value = "TIME", .help = "how long to wait for the process",
     .manual = "How long to wait for the process. A request that the tracker has not picked up is "
               "then withdrawn. A JVM that was asked over its socket may still trim afterwards."},

    CLI_SHARED_SETTINGS,
    CLI_JSON_OPTION,
    {0},
};
/* clang-format on */

static int trim(const struct request *request, pid_t pid)
{
    MR_CLEANUP(mr_process_close) struct mr_process process = MR_PROCESS_NONE;
    MR_CLEANUP(mr_snapshot_free) struct mr_snapshot snapshot = {0};
    const struct mr_style style = cli_style(STDOUT_FILENO);
    struct mr_trim_result trimmed = {0};
    struct cli_result result = {0};
    struct mr_error error;

    cli_watchdog_start(pid, 0);
    if (mr_process_open(&process, pid, &error) < 0 ||
        mr_snapshot_take(&snapshot, &process, NULL, NULL, &error) < 0)
        return cli_fail(CLI_FAILED, "%s", error.message);

    const int outcome =
        mr_trim_once(&trimmed, &process, &snapshot, request->dry_run, request->timeout, &error);

    cli_watchdog_stop();
    mr_output_trim_text(&result.text, &trimmed, &style);
    mr_output_trim_json(&result.json, &trimmed);
    mr_warnings_free(&trimmed.warnings);

    const int status = cli_result_write(&request->common, &result);

    return outcome < 0 ? cli_fail(CLI_FAILED, "%s", error.message) : status;
}

static int run(void *context)
{
    struct request *request = context;
    int status = cli_target_resolve(&request->common);

    if (status == CLI_OK)
        status = cli_check_output(request->common.output.json);
    return status == CLI_OK ? trim(request, request->common.target.pid) : status;
}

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
    .request_size = sizeof(struct request),
    .run = run,
};
