#include <errno.h>
#include <string.h>

#include "analyze/analysis.h"
#include "base/array.h"
#include "cli/allocations.h"
#include "cli/output.h"
#include "cli/recording.h"
#include "output/digest.h"

#define DRAIN_BYTES 65536

enum {
    LABEL = CLI_OWN_OPTIONS,
    BASELINE,
    PHASE,
    ALLOCATED,
};

static const struct cli_option options[] = {
    CLI_OPTION_FORMAT("text, json, csv, markdown, html, svg, junit, perfetto, folded, bencher or "
                      "github-benchmark"),
    CLI_OPTION_OUTPUT,
    {LABEL, "label", "NAME",
     "what markdown, junit, bencher and github-benchmark call the benchmark; by default its "
     "command"},
    {BASELINE, "baseline", "PHASE|FILE[:PHASE]",
     "show how tracked allocations changed since the end of that phase, or of that recording"},
    {PHASE, "phase", "NAME", "with --baseline or folded: stop at the end of this phase"},
    {ALLOCATED, "allocated", NULL,
     "with folded: weigh stacks by all that they allocated, not by live bytes"},
    CLI_OPTION_MAX,
    CLI_OPTION_JSON,
    {0},
};

struct request {
    struct cli_recording input;
    const char *label;
    struct cli_output output;
    struct cli_allocation_view view;
};

struct replay {
    const struct request *request;
    struct mr_analysis *analysis;
    void *stream; /* the format's state, if it is made from the events */
    struct mr_buffer pending;
    struct mr_draft *draft; /* opened for the first bytes, when the input has proved itself */
    int status;             /* of the output */
};

/* NULL unless the option's value is a name. */
static const char **name_for(struct request *request, int id)
{
    if (id == BASELINE)
        return &request->view.baseline;
    if (id == PHASE)
        return &request->view.phase;
    return id == LABEL ? &request->label : NULL;
}

static int take(void *context, const struct cli_option *option, const char *value)
{
    struct request *request = context;

    if (option->id == CLI_MAX)
        return cli_budgets_take(value);
    if (option->id == ALLOCATED) {
        request->view.allocated = true;
        return CLI_OK;
    }

    const char **name = name_for(request, option->id);
    if (!name)
        return cli_output_take(&request->output, option, value);
    if (!value[0])
        return cli_usage(&cli_report, "--%s: the name is empty", option->name);
    *name = value;
    return CLI_OK;
}

static int settle(struct request *request, char **operands)
{
    if (!operands[0])
        return cli_usage(&cli_report, "which recording? 'memrecorder -o FILE' keeps one");

    int status = cli_output_settle(&request->output, MR_RESULT_RECORDING, operands);
    if (status == CLI_OK)
        status = cli_allocation_view_check(&request->view, &request->output);
    if (status == CLI_OK)
        status = cli_recording_find(&request->input, operands);
    return status;
}

static int drain(struct replay *replay, bool last)
{
    struct mr_buffer *pending = &replay->pending;
    struct mr_error error;

    if (pending->failed)
        return cli_fail_memory();
    if ((!replay->draft &&
         mr_draft_open(&replay->draft, replay->request->output.path, &error) < 0) ||
        mr_draft_write(replay->draft, pending->data, pending->length, &error) < 0 ||
        (last && mr_draft_commit(replay->draft, &error) < 0))
        return cli_fail(CLI_FAILED, "%s", error.message);
    mr_buffer_clear(pending);
    return CLI_OK;
}

static int take_event(void *context, const struct mr_event *event)
{
    struct replay *replay = context;
    struct mr_sink analysis = mr_analysis_sink(replay->analysis);
    int result = analysis.take(analysis.context, event);

    if (result == 0 && replay->stream)
        result = replay->request->output.format->stream->take(replay->stream, event);
    if (result == 0 && replay->pending.length >= DRAIN_BYTES)
        replay->status = drain(replay, false);
    return replay->status == CLI_OK ? result : -ECANCELED;
}

static int refuse_directory(int result, const struct mr_error *error)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer formats = {0};

    cli_fail_input(result, error);
    cli_fail(CLI_USAGE, "for the daemon's recordings, give STATE_DIR/TARGET or a run in it");
    cli_output_list_formats(&formats, MR_RESULT_RUNS);
    return cli_fail(CLI_USAGE, "only these formats take a directory of reports: %s",
                    mr_buffer_text(&formats));
}

static int play(struct replay *replay, struct mr_runs *runs)
{
    const struct mr_format *format = replay->request->output.format;
    struct mr_report *report = MR_PUSH(runs);
    struct mr_error error;

    if (!report)
        return cli_fail_memory();
    *report = (struct mr_report){0};
    if (format && format->stream) {
        replay->stream = format->stream->create(&replay->pending);
        if (!replay->stream)
            return cli_fail_memory();
    }
    if (mr_analysis_new(&replay->analysis) < 0)
        return cli_fail_memory();

    const struct mr_sink sink = {take_event, replay};
    int result = cli_recording_read(&replay->request->input, sink, &error);

    if (replay->status != CLI_OK)
        return replay->status;
    if (result == -EISDIR)
        return refuse_directory(result, &error);
    if (result < 0)
        return cli_fail_input(result, &error);
    if (mr_analysis_report(replay->analysis, report) < 0)
        return cli_fail_memory();
    return CLI_OK;
}

/* A report that is read back from JSON has lost too much to be written as one again. */
static int read_input(struct replay *replay, struct mr_runs *runs)
{
    const struct cli_output *output = &replay->request->output;

    if (output->json || replay->request->input.segments.count > 0 ||
        !mr_format_shows(output->format, MR_RESULT_RUNS))
        return play(replay, runs);
    return cli_runs_read(runs, replay->request->input.path);
}

/* Runs of different commands are different benchmarks, unless --label gives them one name. */
static int separate_commands(struct mr_runs *runs)
{
    MR_CLEANUP(mr_warnings_free) struct mr_warnings warnings = {0};
    struct mr_phrase previous = {""};

    if (!mr_runs_warn_of_commands(runs, &warnings, "",
                                  runs->name ? "They are pooled, since --label gives them one name"
                                             : "Each is reported apart; --label NAME pools them"))
        return CLI_OK;
    if (!runs->name)
        mr_runs_sort_by_command(runs);
    mr_warnings_merge(&runs->items->warnings, &warnings);
    for (struct mr_runs group = {0}; mr_runs_next_group(runs, &group);) {
        const struct mr_phrase name = mr_digest_name(&group);

        if (strcmp(name.text, previous.text) == 0)
            return cli_fail(CLI_USAGE,
                            "runs of different commands would share the name '%s': give each "
                            "command a directory of its own, or pool them with --label NAME",
                            name.text);
        previous = name;
    }
    return CLI_OK;
}

static int finish_stream(struct replay *replay, const struct mr_report *report)
{
    const struct mr_format *format = replay->request->output.format;
    int result = 1;

    while (result > 0) {
        if (replay->pending.length >= DRAIN_BYTES && drain(replay, false) != CLI_OK)
            return CLI_FAILED;
        result = format->stream->finish(replay->stream, report);
    }
    if (result < 0)
        return cli_fail(CLI_FAILED, "cannot keep the rows in a temporary file: %s",
                        strerror(-result));
    cli_output_warnings(format, &report->warnings);
    return drain(replay, true);
}

static int deliver(struct replay *replay, const struct mr_runs *runs)
{
    const struct cli_output *output = &replay->request->output;
    int status = output->json ? cli_write_report_json(output->json, runs->items) : CLI_OK;

    if (output->path && (replay->stream ? finish_stream(replay, runs->items)
                                        : cli_output_runs(output, runs)) != CLI_OK)
        status = CLI_FAILED;
    return status;
}

static void replay_free(struct replay *replay)
{
    if (replay->stream)
        replay->request->output.format->stream->destroy(replay->stream);
    mr_analysis_freep(&replay->analysis);
    mr_buffer_free(&replay->pending);
    mr_draft_closep(&replay->draft);
}

static void request_free(struct request *request)
{
    cli_recording_free(&request->input);
}

static int run(int argc, char **argv)
{
    MR_CLEANUP(request_free) struct request request = {0};
    MR_CLEANUP(replay_free) struct replay replay = {.request = &request};
    MR_CLEANUP(mr_runs_free) struct mr_runs runs = {0};
    char **operands = NULL;
    int status = cli_parse(&cli_report, argc, argv, take, &request, &operands);

    if (status == CLI_OK)
        status = settle(&request, operands);
    if (status == CLI_OK)
        status = read_input(&replay, &runs);
    runs.name = request.label;
    if (status == CLI_OK)
        status = separate_commands(&runs);
    if (status != CLI_OK)
        return status;
    MR_FOR_EACH(report, &runs) {
        const int verdict = cli_budgets_judge(report);

        status = MR_MAX(status, verdict);
    }

    const int delivery = cli_allocation_view_wanted(&request.view, &request.output)
                             ? cli_allocation_view_deliver(&request.view, &request.output,
                                                           request.input.path, runs.items)
                             : deliver(&replay, &runs);
    return delivery == CLI_OK ? status : delivery;
}

const struct cli_command cli_report = {
    .name = "report",
    .summary = "replay a recording, and write its report in any format",
    .usage = "report RECORDING... [OPTION...]",
    .about = "Replay a recording that was kept with -o, and give the same figures as the run did. "
             "One that was cut off is reported up to the cut. - is standard input. Of the daemon's "
             "recordings, give a run's directory, some of its segments, or a target's directory "
             "for its latest run. The formats markdown, junit, bencher and github-benchmark also "
             "take a report, a bench file or a directory of them, and report each command apart "
             "unless --label pools them.",
    .options = options,
    .examples = "memrecorder report run.jsonl -o run.html\n"
                "memrecorder report run.jsonl -o series.csv\n"
                "memrecorder report run.jsonl --format json | jq .footprint.rss.mean_bytes\n"
                "memrecorder report run.jsonl --max rss.peak=512M -o junit.xml\n"
                "memrecorder report run.jsonl --baseline startup --phase load\n"
                "memrecorder report run.jsonl --format folded | flamegraph.pl >live.svg\n"
                "memrecorder report /var/lib/memrecorder/api -o api.html\n"
                "memrecorder report bench.json --format bencher --label api",
    .run = run,
};
