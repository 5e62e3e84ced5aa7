#include "recorder.h"

#include <errno.h>
#include <string.h>

#include "base/units.h"
#include "live.h"
#include "record/recording_writer.h"

/* Where the run's events go. */
struct outlets {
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

bool cli_recorder_owns(const struct cli_option *option)
{
    return option->id == CLI_RULES || option->id == CLI_MAX ||
           (option->id >= CLI_RECORDER_FIRST && option->id < CLI_RECORDER_END);
}

int cli_recorder_take(struct cli_recorder *recorder, const struct cli_option *option,
                      const char *value)
{
    struct mr_sampling *sampling = &recorder->run.sampling;

    switch (option->id) {
    case CLI_INTERVAL:
        return take_interval(option, value, &sampling->interval);
    case CLI_DURATION:
        return cli_duration(option, value, &recorder->run.duration);
    case CLI_DETAIL:
        return take_detail(option, value, &sampling->detail);
    case CLI_CPU_BUDGET:
        return cli_percent(option, value, &sampling->cpu_budget);
    case CLI_NO_CHILDREN:
        sampling->children = false;
        return CLI_OK;
    case CLI_MAX:
        return cli_budgets_take(value);
    default:
        return cli_rules_take(value);
    }
}

int cli_recorder_settle(struct cli_recorder *recorder, const struct cli_command *command)
{
    (void)command;
    recorder->run.sampling.rules = cli_rules();
    return CLI_OK;
}

/* The file is opened at the start event, so that a mistyped pid does not cost an old recording. */
static int keep_event(struct outlets *outlets, const struct mr_event *event)
{
    if (event->kind == MR_EVENT_START) {
        outlets->fd = mr_destination_open(outlets->path, NULL);
        if (outlets->fd < 0)
            return outlets->fd;
        if (mr_recording_writer_new(&outlets->writer, outlets->fd) < 0)
            return -ENOMEM;
    }

    struct mr_sink writer = mr_recording_writer_sink(outlets->writer);

    return writer.take(writer.context, event);
}

static int take_event(void *context, const struct mr_event *event)
{
    struct outlets *outlets = context;
    struct mr_sink analysis = mr_analysis_sink(outlets->analysis);
    int result = analysis.take(analysis.context, event);

    if (outlets->path && outlets->write_error == 0)
        outlets->write_error = keep_event(outlets, event);
    return result < 0 ? result : outlets->write_error;
}

static void show_progress(void *context)
{
    struct outlets *outlets = context;

    cli_live_draw(&outlets->live, outlets->analysis);
}

static int close_recording(struct outlets *outlets)
{
    mr_recording_writer_freep(&outlets->writer);
    if (outlets->fd >= 0 && close(outlets->fd) < 0 && outlets->write_error == 0)
        outlets->write_error = -errno;
    if (outlets->write_error < 0)
        return cli_fail(CLI_FAILED, "cannot write the recording %s: %s", outlets->path,
                        strerror(-outlets->write_error));
    return CLI_OK;
}

static int make_report(const struct outlets *outlets, struct mr_report *report)
{
    if (mr_analysis_report(outlets->analysis, report) < 0)
        return cli_fail(CLI_FAILED, "out of memory");
    if (outlets->write_error < 0) {
        mr_warnings_add(&report->warnings, "output_failed",
                        "The recording could not be written to its end: %s. These figures do not "
                        "depend on it.",
                        strerror(-outlets->write_error));
        /* Its last write comes after the outcome was settled. */
        if (report->outcome == MR_OUTCOME_OK)
            report->outcome = MR_OUTCOME_ERROR;
    }
    return CLI_OK;
}

int cli_recorder_run(const struct cli_recorder *recorder, struct cli_recorded *recorded)
{
    struct outlets outlets = {.path = recorder->output, .fd = -1};
    struct mr_run_options options = recorder->run;
    struct mr_run_result result = {0};
    struct mr_error error;

    if (mr_analysis_new(&outlets.analysis) < 0)
        return cli_fail(CLI_FAILED, "out of memory");
    options.sink = (struct mr_sink){take_event, &outlets};
    options.context = &outlets;
    options.on_interval = recorder->live ? show_progress : NULL;

    int failure = mr_run(&options, &result, &error);

    cli_live_erase(&outlets.live);

    int status = close_recording(&outlets);

    if (failure < 0 && failure != outlets.write_error)
        status = cli_fail(CLI_FAILED, "%s", error.message);
    recorded->failed = failure < 0;
    recorded->command_status = result.status;
    recorded->reported = result.started && make_report(&outlets, &recorded->report) == CLI_OK;
    if (!recorded->reported)
        status = CLI_FAILED;
    mr_analysis_freep(&outlets.analysis);

    int verdict = recorded->reported ? cli_budgets_judge(&recorded->report) : CLI_OK;

    if (status == CLI_OK)
        status = verdict;
    return result.status != 0 ? result.status : status;
}
