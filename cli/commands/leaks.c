#include "output/leaks.h"

#include "base/clock.h"
#include "cli/cli.h"

#define SYMBOLS_WAIT_MAX (30 * MR_SECOND) /* for the sandbox to read one file */

struct request {
    struct cli_request common;
    struct mr_leaks_request leaks;
};

#define FIELD(member) MR_FIELD(struct request, leaks.member)

/* clang-format off */
static const struct mr_setting options[] = {
    CLI_TARGET_OPTIONS,

    {.flag = "duration", .kind = &mr_kind_duration, FIELD(duration),
     .initial = "1m", .value = "TIME", .help = "how long to watch",
     .manual = "How long to watch, from 3s. A leak must add 256 KiB in that time, and one under "
               "a sawtooth needs about eight of its cycles. The run takes longer where 16 "
               "censuses do not fit in it, or where `--stacks` gets a suspect in its last quarter."},

    {.flag = "stacks", .kind = &mr_kind_switch, FIELD(stacks),
     .help = "name the line that allocates each suspect",
     .manual = "Name the line that allocates each suspect. Once there is one, hardware breakpoints "
               "are set on malloc for short times, which cost the process at most 2% over the run."},

    {.flag = "contents", .kind = &mr_kind_switch, FIELD(contents),
     .help = "show the start of one block of each suspect, which may be a secret",
     .manual = "Show the first 64 bytes of one block of each suspect. They may be a secret."},

    CLI_JSON_OPTION,
    {0},
};
/* clang-format on */

static int write_result(const struct request *request, const struct mr_leaks *leaks)
{
    const struct mr_style style = cli_style(STDOUT_FILENO);
    struct cli_result result = {0};

    mr_output_leaks_text(&result.text, leaks, &style);
    mr_output_leaks_json(&result.json, leaks);
    return cli_result_write(&request->common, &result)
               ?: leaks->suspects.count > 0 ? CLI_GATE_FAILED
                                            : CLI_OK;
}

static int watch_process(struct request *request)
{
    MR_CLEANUP(mr_process_close) struct mr_process process = MR_PROCESS_NONE;
    MR_CLEANUP(mr_leaks_free)
    struct mr_leaks leaks = {.target = {.pid = request->common.target.pid, .exit_code = -1}};
    struct mr_error error;

    cli_watchdog_start(leaks.target.pid, SYMBOLS_WAIT_MAX);
    if (mr_process_open(&process, leaks.target.pid, &error) < 0)
        return cli_fail(CLI_FAILED, "%s", error.message);
    request->leaks.interrupted = cli_watch_until_interrupted(process.pid, request->leaks.duration);

    const int result = mr_leaks_find(&leaks, &process, &request->leaks, &error);

    cli_watchdog_stop();
    return result < 0 ? cli_fail(CLI_FAILED, "%s", error.message) : write_result(request, &leaks);
}

static int run(void *context)
{
    struct request *request = context;

    if (request->leaks.duration < MR_LEAKS_DURATION_MIN)
        return cli_usage(&cli_leaks, "--duration: growth cannot be judged in less than %s",
                         mr_units_duration(MR_LEAKS_DURATION_MIN).text);

    int status = cli_target_resolve(&request->common);

    if (status == CLI_OK)
        status = cli_check_output(request->common.output.json);
    return status == CLI_OK ? watch_process(request) : status;
}

const struct cli_command cli_leaks = {
    .name = "leaks",
    .summary = "find the leak in a running process, with no restart",
    .usage = "leaks (--pid N | --name REGEX) [OPTION...]",
    .about = "Count the blocks of glibc's malloc at intervals, and show those that accumulate: "
             "their size, their number, the rate, and their C++ class, a function that they point "
             "to, or that they are text. It only reads. With --stacks it also names the line that "
             "allocates them, in C, C++, Java, Python, Go or JavaScript. It exits with 1 if it has "
             "a suspect. Ctrl-C ends the watch early, and gives the result so far.",
    .options = options,
    .examples = "memrecorder leaks --pid 4242\n"
                "sudo memrecorder leaks --name api.jar --stacks\n"
                "memrecorder leaks --pid 4242 --duration 10m --json - | jq '.suspects[0]'",
    .request_size = sizeof(struct request),
    .run = run,
};
