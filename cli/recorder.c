/* One run, for record and bench: its settings, its recording and its report. */
#include <string.h>

#include "cli/cli.h"
#include "launch/launch.h"
#include "output/format.h"
#include "recording/writer.h"

/* Where the run's events go. */
struct sinks {
    const char *path; /* of the recording; NULL if none is kept */
    struct mr_draft *draft;
    struct mr_recording_writer writer;
    int write_error; /* the first */
    bool published, saw_process;
    struct mr_analysis *analysis;
    struct cli_live live;
};

/* Chooses the tracker's mode, and finds its library if a command is `launched`. */
static int prepare_tracking(struct mr_tracking *tracking, const struct cli_request *request,
                            bool launched)
{
    const struct mr_settings *settings = &request->settings;
    struct mr_error error;

    tracking->mode = settings->track_mode;
    tracking->sample_bytes = settings->track_sample;
    tracking->thread = settings->track_thread;
    if (!launched && (tracking->sample_bytes || tracking->thread))
        return cli_usage(request->command,
                         "--track-sample and --track-thread are for a program "
                         "that is launched: a running one has read its environment");
    if (tracking->sample_bytes && tracking->mode == MR_TRACK_SUMMARY)
        return cli_usage(request->command, "--track-sample spaces out call stacks, and a summary "
                                           "has none: use --track=detail");

    /* Only the tracker knows which library owns a block. */
    const bool needs_tracker =
        tracking->thread || (launched && settings->actions.disclaim.owners.count > 0);

    if (tracking->sample_bytes)
        tracking->mode = MR_TRACK_DETAIL;
    else if (needs_tracker && tracking->mode == MR_TRACK_OFF)
        tracking->mode = MR_TRACK_SUMMARY;
    if (launched && tracking->mode != MR_TRACK_OFF &&
        (mr_library_find(tracking->library, &error) < 0 ||
         mr_library_make_preloadable(tracking->library, &error) < 0))
        return cli_fail(CLI_FAILED, "--track: %s", error.message);
    return CLI_OK;
}

int cli_recorder_prepare(struct cli_recorder *recorder, const struct cli_request *request,
                         bool launched)
{
    const struct mr_settings *settings = &request->settings;
    const struct mr_scenario_options *scenario = &settings->scenario;
    const struct cli_command *command = request->command;

    recorder->request = request;
    recorder->run.sampling = settings->sampling;
    recorder->run.actions = settings->actions;
    recorder->run.scenario = settings->scenario;
    recorder->run.duration = settings->duration;
    if (scenario->final_gc && !(launched && (scenario->load || settings->duration > 0)))
        return cli_usage(command, "--final-gc is for a program that is launched, and that --load "
                                  "or --duration ends");
    if (scenario->score && !scenario->load)
        return cli_usage(command, "--score reads the output of --load, and there is none");
    if (scenario->errors && !scenario->load)
        return cli_usage(command, "--load-errors reads the output of --load, and there is none");
    if (!scenario->ready && mr_setting_was_given(&request->reader, "ready-timeout"))
        return cli_usage(command, "--ready-timeout limits the wait for --ready, and there is none");
    if (!mr_settings_resolve_actions(&recorder->run.actions, &request->reader))
        return cli_usage(command,
                         "the --disclaim-... options need --disclaim: add --disclaim auto");
    cli_protect_script(scenario->ready, false);
    cli_protect_script(scenario->load, false);
    return prepare_tracking(&recorder->run.tracking, request, launched);
}

static int write_to_draft(void *draft, const char *bytes, size_t length)
{
    return mr_draft_write(draft, bytes, length, NULL);
}

/*
 * The file is opened and locked at the start event, before the command is executed. It gets its
 * name once it has its header, so that no kill leaves one that cannot be read. An earlier recording
 * stays until there is a process to record, so that a mistyped command does not destroy it.
 */
static int write_event(struct sinks *sinks, const struct mr_event *event)
{
    const bool is_start = event->kind == MR_EVENT_START;
    int result = is_start ? mr_draft_open(&sinks->draft, sinks->path, NULL) : 0;

    if (result < 0)
        return result;
    if (is_start)
        sinks->writer.outlet = (struct mr_outlet){write_to_draft, sinks->draft};

    const struct mr_sink writer = mr_recording_writer_sink(&sinks->writer);

    result = writer.take(writer.context, event);
    if (result == 0 &&
        (is_start ? !mr_destination_has_content(sinks->path) : event->kind == MR_EVENT_JOIN)) {
        result = mr_draft_publish(sinks->draft, NULL);
        sinks->published = true;
    }
    return result;
}

static int handle_event(void *context, const struct mr_event *event)
{
    struct sinks *sinks = context;
    struct mr_sink analysis = mr_analysis_sink(sinks->analysis);
    int result = analysis.take(analysis.context, event);

    sinks->saw_process |= event->kind == MR_EVENT_JOIN;
    if (sinks->path && sinks->write_error == 0)
        sinks->write_error = write_event(sinks, event);
    return result < 0 ? result : sinks->write_error;
}

static void show_progress(void *context)
{
    MR_CLEANUP(mr_report_free) struct mr_report report = {0};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};
    struct sinks *sinks = context;

    if (!cli_live_is_due(&sinks->live) || mr_analysis_progress(sinks->analysis, &report) < 0)
        return;

    const struct mr_style style = cli_style(STDERR_FILENO);

    mr_output_report_text(&text, &style, &report);
    cli_live_draw(&sinks->live, mr_buffer_text(&text));
}

static int close_recording(struct sinks *sinks, bool never_ran)
{
    mr_recording_writer_free(&sinks->writer);
    if (sinks->draft && sinks->write_error == 0 &&
        !(never_ran && !sinks->published && cli_keeps_earlier(sinks->path)))
        sinks->write_error = mr_draft_commit(sinks->draft, NULL);
    mr_draft_closep(&sinks->draft);
    if (sinks->write_error < 0)
        return cli_fail(CLI_FAILED, "cannot write the recording %s: %s", sinks->path,
                        sinks->write_error == -EBUSY ? "another process is writing it"
                                                     : strerror(-sinks->write_error));
    return CLI_OK;
}

/* `output` is what the probe or the load printed. It is cut into lines in place. */
static int print_failure(const struct mr_error *error, char *output)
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

static int make_report(const struct sinks *sinks, struct mr_report *report)
{
    if (mr_analysis_report(sinks->analysis, report) < 0)
        return cli_fail_memory();
    if (sinks->write_error < 0) {
        mr_warnings_add(&report->warnings, "output_failed",
                        "The recording could not be written to its end: %s. These figures do not "
                        "depend on it.",
                        strerror(-sinks->write_error));
        /* The recording's last write comes after the run has chosen its outcome. */
        if (report->outcome == MR_OUTCOME_OK)
            report->outcome = MR_OUTCOME_ERROR;
    }
    return CLI_OK;
}

int cli_recorder_run(const struct cli_recorder *recorder, struct cli_recorded *recorded)
{
    struct sinks sinks = {.path = recorder->output};
    struct mr_run_options options = recorder->run;
    struct mr_run_result result = {0};
    struct mr_error error;

    if (mr_analysis_new(&sinks.analysis) < 0)
        return cli_fail_memory();
    options.sink = (struct mr_sink){handle_event, &sinks};
    options.context = &sinks;
    options.on_interval = recorder->live ? show_progress : NULL;

    int failure = mr_run(&options, &result, &error);

    cli_live_erase(&sinks.live);
    recorded->never_ran =
        failure < 0 && !sinks.saw_process &&
        (result.status == MR_STATUS_NOT_FOUND || result.status == MR_STATUS_CANNOT_EXECUTE);

    int status = close_recording(&sinks, recorded->never_ran);

    if (failure < 0 && failure != sinks.write_error)
        status = print_failure(&error, result.output);
    recorded->failed = failure < 0;
    recorded->command_status = result.status;
    recorded->reported = result.started && make_report(&sinks, &recorded->report) == CLI_OK;
    if (!recorded->reported)
        status = CLI_FAILED;
    mr_analysis_freep(&sinks.analysis);

    int verdict =
        recorded->reported ? cli_budgets_judge(recorder->request, &recorded->report) : CLI_OK;

    if (status == CLI_OK)
        status = verdict;
    return result.status != 0 ? result.status : status;
}
