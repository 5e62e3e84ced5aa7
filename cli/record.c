#include <errno.h>
#include <string.h>

#include "base/io.h"
#include "base/units.h"
#include "cli.h"
#include "live.h"
#include "output/text.h"
#include "record/recording_writer.h"
#include "run/run.h"

enum {
    INTERVAL = CLI_OWN_OPTIONS,
    DURATION,
    DETAIL,
    CPU_BUDGET,
    NO_CHILDREN
};

static const struct cli_option options[] = {
    CLI_OPTION_PID,
    CLI_OPTION_NAME,
    {INTERVAL, "interval", "TIME", "between heavy samples, which walk the pages (1s)"},
    {DURATION, "duration", "TIME", "stop after this long; a launched program is ended"},
    {DETAIL, "detail", "LEVEL",
     "auto classifies when the memory has moved (default), full every interval; rollup gives "
     "totals only, light the kernel's counters only"},
    {CPU_BUDGET, "cpu-budget", "PERCENT", "share of one core that auto may spend (10%)"},
    {NO_CHILDREN, "no-children", NULL, "leave out the process's descendants"},
    {'o', "output", "FILE", "keep the recording, for 'memrecorder report'"},
    CLI_OPTION_RULES,
    CLI_OPTION_JSON,
    {0},
};

struct request {
    struct cli_target target;
    struct mr_run_options run;
    const char *output, *json;
};

/* Where the run's events go. */
struct recorder {
    const char *path; /* of the recording; NULL if none is kept */
    int fd;
    struct mr_recording_writer *writer;
    int write_error; /* the first */
    struct mr_analysis *analysis;
    struct cli_live live;
};

static int take_interval(const struct cli_option *option, const char *value, int64_t *interval)
{
    int status = cli_duration(option, value, interval);

    if (status == CLI_OK && (*interval < MR_INTERVAL_MIN || *interval > MR_INTERVAL_MAX))
        return cli_fail(CLI_USAGE, "--interval: '%s' is not between %s and %s", value,
                        mr_units_duration(MR_INTERVAL_MIN).text,
                        mr_units_duration(MR_INTERVAL_MAX).text);
    return status;
}

static int take_detail(const struct cli_option *option, const char *value, enum mr_detail *detail)
{
    size_t index = 0;
    int status = cli_choice(option, value, mr_detail_names, MR_DETAIL_COUNT, &index);

    *detail = (enum mr_detail)index;
    return status;
}

static int take(void *context, const struct cli_option *option, const char *value)
{
    struct request *request = context;
    struct mr_sampling *sampling = &request->run.sampling;

    switch (option->id) {
    case INTERVAL:
        return take_interval(option, value, &sampling->interval);
    case DURATION:
        return cli_duration(option, value, &request->run.duration);
    case DETAIL:
        return take_detail(option, value, &sampling->detail);
    case CPU_BUDGET:
        return cli_percent(option, value, &sampling->cpu_budget);
    case NO_CHILDREN:
        sampling->children = false;
        return CLI_OK;
    case 'o':
        request->output = value;
        return CLI_OK;
    case CLI_RULES:
        return cli_rules_take(value);
    case CLI_JSON:
        request->json = value;
        return CLI_OK;
    default:
        return cli_target_take(&request->target, option, value);
    }
}

static int settle(struct request *request, char **command)
{
    bool attached = cli_target_given(&request->target);

    if (attached && command[0])
        return cli_usage(&cli_record,
                         "unexpected argument '%s': --pid and --name follow a running process, and "
                         "take no command",
                         command[0]);
    if (!attached && !command[0])
        return cli_usage(&cli_record,
                         "nothing to record: give --pid N, --name REGEX, or -- PROGRAM");

    int status = cli_check_distinct(request->output, request->json, "--json");

    if (status == CLI_OK)
        status = cli_rules_check_output(request->output);
    if (status == CLI_OK)
        status = cli_rules_check_output(request->json);
    if (status == CLI_OK)
        status = cli_check_output(request->output);
    if (status == CLI_OK)
        status = cli_check_output(request->json);
    if (status == CLI_OK && attached)
        status = cli_target_resolve(&request->target, &cli_record);
    request->run.sampling.rules = cli_rules();
    request->run.pid = request->target.pid;
    request->run.command = attached ? NULL : command;
    request->run.stdout_to_stderr =
        mr_destination_is_stdout(request->json) || mr_destination_is_stdout(request->output);
    return status;
}

/* The file is opened at the start event, so that a mistyped pid does not cost an old recording. */
static int keep_event(struct recorder *recorder, const struct mr_event *event)
{
    if (event->kind == MR_EVENT_START) {
        recorder->fd = mr_destination_open(recorder->path, NULL);
        if (recorder->fd < 0)
            return recorder->fd;
        if (mr_recording_writer_new(&recorder->writer, recorder->fd) < 0)
            return -ENOMEM;
    }

    struct mr_sink writer = mr_recording_writer_sink(recorder->writer);

    return writer.take(writer.context, event);
}

static int take_event(void *context, const struct mr_event *event)
{
    struct recorder *recorder = context;
    struct mr_sink analysis = mr_analysis_sink(recorder->analysis);
    int result = analysis.take(analysis.context, event);

    if (recorder->path && recorder->write_error == 0)
        recorder->write_error = keep_event(recorder, event);
    return result < 0 ? result : recorder->write_error;
}

static void show_progress(void *context)
{
    struct recorder *recorder = context;

    cli_live_draw(&recorder->live, recorder->analysis);
}

static int close_recording(struct recorder *recorder)
{
    mr_recording_writer_freep(&recorder->writer);
    if (recorder->fd >= 0 && close(recorder->fd) < 0 && recorder->write_error == 0)
        recorder->write_error = -errno;
    if (recorder->write_error < 0)
        return cli_fail(CLI_FAILED, "cannot write the recording %s: %s", recorder->path,
                        strerror(-recorder->write_error));
    return CLI_OK;
}

static int deliver(const struct recorder *recorder, const char *json_path, bool run_failed)
{
    MR_CLEANUP(mr_report_free) struct mr_report report = {0};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};
    const struct mr_style style = cli_style(STDERR_FILENO);

    if (mr_analysis_report(recorder->analysis, &report) < 0)
        return cli_fail(CLI_FAILED, "out of memory");
    if (recorder->write_error < 0) {
        mr_warnings_add(&report.warnings, "output_failed",
                        "The recording could not be written to its end: %s. These figures do not "
                        "depend on it.",
                        strerror(-recorder->write_error));
        /* Its last write comes after the outcome was settled. */
        if (report.outcome == MR_OUTCOME_OK)
            report.outcome = MR_OUTCOME_ERROR;
    }

    int status = json_path ? cli_write_report_json(json_path, &report) : CLI_OK;

    if (run_failed && !report.footprint.metrics[MR_RSS].measured)
        return status; /* the error has said it all */
    mr_output_report_text(&text, &style, &report);
    /* After a hang-up there is no terminal, and a run that has its files has still succeeded. */
    if (mr_io_write_all(STDERR_FILENO, text.data, text.length) < 0 && !json_path && !recorder->path)
        status = CLI_FAILED;
    return status;
}

static int record(struct request *request)
{
    struct recorder recorder = {.path = request->output, .fd = -1};
    struct mr_run_result result = {0};
    struct mr_error error;

    if (mr_analysis_new(&recorder.analysis) < 0)
        return cli_fail(CLI_FAILED, "out of memory");
    request->run.sink = (struct mr_sink){take_event, &recorder};
    request->run.context = &recorder;
    /* The terminal is a launched command's, and `-o -` may be writing to it too. */
    if (!request->run.command && !mr_destination_is_stdout(request->output) &&
        cli_is_screen(STDERR_FILENO))
        request->run.on_interval = show_progress;

    int failure = mr_run(&request->run, &result, &error);

    cli_live_erase(&recorder.live);

    int status = close_recording(&recorder);

    if (failure < 0 && failure != recorder.write_error)
        status = cli_fail(CLI_FAILED, "%s", error.message);
    if (result.started && deliver(&recorder, request->json, failure < 0) != CLI_OK)
        status = CLI_FAILED;
    mr_analysis_freep(&recorder.analysis);
    return result.status != 0 ? result.status : status;
}

static int run(int argc, char **argv)
{
    struct request request = {.run.sampling = MR_SAMPLING_DEFAULT};
    char **command = NULL;
    int status = cli_parse(&cli_record, argc, argv, take, &request, &command);

    if (status == CLI_OK)
        status = settle(&request, command);
    return status == CLI_OK ? record(&request) : status;
}

const struct cli_command cli_record = {
    .name = "record",
    .summary = "follow a process and its descendants, and report their footprint",
    .usage = "[record] (--pid N | --name REGEX) [OPTION...]\n"
             "[record] [OPTION...] -- PROGRAM [ARG...]",
    .about = "Follow a running process, or start one, until it and its descendants have exited, "
             "the duration is over, or you press Ctrl-C. The summary goes to standard error. The "
             "mean is the area under the curve divided by the duration: the one number to "
             "compare. A program that fails passes on its exit status.",
    .options = options,
    .examples = "memrecorder -- java -jar api.jar\n"
                "memrecorder --pid 4242 --interval 1s --json report.json\n"
                "memrecorder --name 'node .*server.js' --duration 5m -o run.jsonl",
    .takes_command = true,
    .run = run,
};
