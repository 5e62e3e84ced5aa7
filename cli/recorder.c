#include "cli/recorder.h"

#include <errno.h>
#include <string.h>

#include "base/units.h"
#include "cli/terminal/live.h"
#include "launch/launch.h"
#include "recording/writer.h"

/* Where the run's events go. */
struct outlets {
    const char *path; /* of the recording; NULL if none is kept */
    struct mr_draft *draft;
    struct mr_recording_writer *writer;
    int write_error; /* the first */
    bool published, saw_process;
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

/* A second one would silently take the place of the first. */
static int take_once(const struct cli_option *option, const char *value, const char **kept)
{
    if (*kept)
        return cli_fail(CLI_USAGE, "--%s can be given only once", option->name);
    *kept = value;
    return CLI_OK;
}

static int take_score(const struct cli_option *option, const char *value, const char **score)
{
    struct mr_error error;
    regex_t pattern;

    if (mr_score_compile(&pattern, value, &error) < 0)
        return cli_fail(CLI_USAGE, "--score: %s", error.message);
    regfree(&pattern);
    return take_once(option, value, score);
}

bool cli_recorder_owns(const struct cli_option *option)
{
    return option->id == CLI_RULES || option->id == CLI_MAX || cli_actions_owns(option) ||
           cli_tracking_owns(option) ||
           (option->id >= CLI_RECORDER_FIRST && option->id < CLI_RECORDER_END);
}

int cli_recorder_take(struct cli_recorder *recorder, const struct cli_option *option,
                      const char *value)
{
    struct mr_sampling *sampling = &recorder->run.sampling;
    struct mr_scenario_options *scenario = &recorder->run.scenario;

    if (cli_actions_owns(option))
        return cli_actions_take(&recorder->run.actions, option, value);
    if (cli_tracking_owns(option))
        return cli_tracking_take(&recorder->run.tracking, option, value);
    switch (option->id) {
    case CLI_INTERVAL:
        return take_interval(option, value, &sampling->interval);
    case CLI_DURATION:
        return cli_duration(option, value, &recorder->run.duration);
    case CLI_DETAIL:
        return take_detail(option, value, &sampling->detail);
    case CLI_CPU_BUDGET:
        return cli_percent(option, value, &sampling->cpu_budget);
    case CLI_READY:
        return take_once(option, value, &scenario->ready);
    case CLI_READY_TIMEOUT:
        return cli_duration(option, value, &scenario->ready_timeout);
    case CLI_LOAD:
        return take_once(option, value, &scenario->load);
    case CLI_SCORE:
        return take_score(option, value, &scenario->score);
    case CLI_NO_CHILDREN:
        sampling->children = false;
        return CLI_OK;
    case CLI_MAX:
        return cli_budgets_take(value);
    default:
        return cli_rules_take(value);
    }
}

int cli_recorder_settle(struct cli_recorder *recorder, const struct cli_command *command,
                        bool launched)
{
    const struct mr_scenario_options *scenario = &recorder->run.scenario;

    if (scenario->score && !scenario->load)
        return cli_usage(command, "--score reads the output of --load, and there is none");
    if (scenario->ready_timeout && !scenario->ready)
        return cli_usage(command, "--ready-timeout limits the wait for --ready, and there is none");
    recorder->run.sampling.rules = cli_rules();
    cli_protect_script(scenario->ready, false);
    cli_protect_script(scenario->load, false);

    struct mr_tracking *tracking = &recorder->run.tracking;

    /* Only the tracker knows of owners. A sampling rate asks for more than a summary. */
    if (launched && recorder->run.actions.disclaim.owners.count > 0 &&
        tracking->mode == MR_TRACK_OFF && !tracking->sample_bytes)
        tracking->mode = MR_TRACK_SUMMARY;

    int status = cli_actions_settle(&recorder->run.actions, command);

    return status == CLI_OK ? cli_tracking_settle(tracking, command, launched) : status;
}

static int write_to_draft(void *draft, const char *bytes, size_t length)
{
    return mr_draft_write(draft, bytes, length, NULL);
}

/*
 * The file is opened and locked at the start event, before the command is executed. It gets its
 * name once it has its header, so that no kill leaves one that cannot be read. An earlier recording
 * stays until there is a process to record, so that a mistyped command does not cost it.
 */
static int keep_event(struct outlets *outlets, const struct mr_event *event)
{
    const bool is_start = event->kind == MR_EVENT_START;
    int result = is_start ? mr_draft_open(&outlets->draft, outlets->path, NULL) : 0;

    if (is_start && result == 0)
        result =
            mr_recording_writer_new_segment(&outlets->writer, &(struct mr_segment_mark){0},
                                            (struct mr_outlet){write_to_draft, outlets->draft});
    if (result < 0)
        return result;

    const struct mr_sink writer = mr_recording_writer_sink(outlets->writer);

    result = writer.take(writer.context, event);
    if (result == 0 &&
        (is_start ? !mr_destination_has_content(outlets->path) : event->kind == MR_EVENT_JOIN)) {
        result = mr_draft_publish(outlets->draft, NULL);
        outlets->published = true;
    }
    return result;
}

static int take_event(void *context, const struct mr_event *event)
{
    struct outlets *outlets = context;
    struct mr_sink analysis = mr_analysis_sink(outlets->analysis);
    int result = analysis.take(analysis.context, event);

    outlets->saw_process |= event->kind == MR_EVENT_JOIN;
    if (outlets->path && outlets->write_error == 0)
        outlets->write_error = keep_event(outlets, event);
    return result < 0 ? result : outlets->write_error;
}

static void show_progress(void *context)
{
    struct outlets *outlets = context;

    cli_live_draw(&outlets->live, outlets->analysis);
}

static int close_recording(struct outlets *outlets, bool never_ran)
{
    mr_recording_writer_freep(&outlets->writer);
    if (outlets->draft && outlets->write_error == 0 &&
        !(never_ran && !outlets->published && cli_keeps_earlier(outlets->path)))
        outlets->write_error = mr_draft_commit(outlets->draft, NULL);
    mr_draft_closep(&outlets->draft);
    if (outlets->write_error < 0)
        return cli_fail(CLI_FAILED, "cannot write the recording %s: %s", outlets->path,
                        outlets->write_error == -EBUSY ? "another process is writing it"
                                                       : strerror(-outlets->write_error));
    return CLI_OK;
}

/* `output` is of the probe or the load, and is used up. */
static int explain(const struct mr_error *error, char *output)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer quoted = {0};

    cli_fail(CLI_FAILED, "%s", error->message);
    if (!output[0])
        return CLI_FAILED;
    mr_buffer_puts(&quoted, "its output ends:\n");
    while (output && output[0])
        mr_buffer_printf(&quoted, "  | %s\n", strsep(&output, "\n"));
    return cli_fail_lines(CLI_FAILED, mr_buffer_text(&quoted));
}

static int make_report(const struct outlets *outlets, struct mr_report *report)
{
    if (mr_analysis_report(outlets->analysis, report) < 0)
        return cli_fail_memory();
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
    struct outlets outlets = {.path = recorder->output};
    struct mr_run_options options = recorder->run;
    struct mr_run_result result = {0};
    struct mr_error error;

    if (mr_analysis_new(&outlets.analysis) < 0)
        return cli_fail_memory();
    options.sink = (struct mr_sink){take_event, &outlets};
    options.context = &outlets;
    options.on_interval = recorder->live ? show_progress : NULL;

    int failure = mr_run(&options, &result, &error);

    cli_live_erase(&outlets.live);
    recorded->never_ran =
        failure < 0 && !outlets.saw_process &&
        (result.status == MR_STATUS_NOT_FOUND || result.status == MR_STATUS_CANNOT_EXECUTE);

    int status = close_recording(&outlets, recorded->never_ran);

    if (failure < 0 && failure != outlets.write_error)
        status = explain(&error, result.output);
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
