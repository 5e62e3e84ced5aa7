#include <string.h>

#include "base/containers.h"
#include "cli/cli.h"
#include "output/format.h"
#include "output/summary.h"
#include "recording/reader.h"

#define FLUSH_BYTES 65536
#define PHASES_LISTED_MAX 12

struct request {
    struct cli_request common;
    const char *label, *baseline, *phase;
    bool allocated;
};

#define FIELD(member) MR_FIELD(struct request, member)

/* clang-format off */
static const struct mr_setting options[] = {
    CLI_FORMAT_OPTIONS(cli_kind_report_format, "The formats are described below."),

    {.flag = "label", .kind = &mr_kind_string, FIELD(label), .value = "NAME",
     .help = "what the formats for CI call the benchmark; by default its command",
     .manual = "What markdown, junit, bencher, bencher-v1 and github-benchmark call the benchmark; "
               "by default its command, cut to 200 bytes."},

    {.flag = "baseline", .kind = &mr_kind_path, FIELD(baseline), .value = "PHASE|FILE[:PHASE]",
     .help = "show how tracked allocations changed since the end of that phase, or of that "
             "recording",
     .manual = "In place of the report, show how the tracked allocations changed, by library and "
               "by site, as text or JSON. The baseline is the end of that phase of this recording; "
               "or if it has none of that name, the end of the recording in that file or of one of "
               "its phases. The file may be a directory of segments. Libraries and sites are "
               "matched by name, not by address."},

    {.flag = "phase", .kind = &mr_kind_string, FIELD(phase), .value = "NAME",
     .help = "with --baseline or folded: stop at the end of this phase",
     .manual = "With --baseline or `folded`: take this recording at the end of that phase, instead "
               "of at its end."},

    {.flag = "allocated", .kind = &mr_kind_switch, FIELD(allocated),
     .help = "with folded: weigh stacks by all that they allocated, not by live bytes"},

    CLI_SHARED_SETTINGS,
    CLI_JSON_OPTION,
    {0},
};
/* clang-format on */

struct replay {
    const struct cli_output *output;
    const char *path;            /* the first that was given */
    struct mr_segments segments; /* empty for a single file */
    struct mr_analysis *analysis;
    void *stream; /* the format's state, if it is made from the events */
    struct mr_buffer pending;
    struct mr_draft *draft; /* opened late, once the input has proved readable */
    int status;             /* of the output */
};

static void replay_free(struct replay *replay)
{
    if (replay->stream)
        replay->output->format->stream->destroy(replay->stream);
    mr_analysis_freep(&replay->analysis);
    mr_buffer_free(&replay->pending);
    mr_draft_closep(&replay->draft);
    mr_segments_free(&replay->segments);
}

/* `paths` ends with NULL. They name one file, or segments of one of the daemon's runs. */
static int find_input(struct replay *replay, char *const paths[])
{
    struct mr_segments *segments = &replay->segments;
    struct mr_error error;

    replay->path = paths[0];
    if (!paths[1] && !mr_segments_are_in(paths[0]))
        return cli_protect_input(paths[0]);

    const int result = mr_segments_find(segments, paths, &error);
    if (result < 0)
        return cli_fail_input(result, &error);
    MR_FOR_EACH(file, segments) {
        const int status = cli_protect_input(file->path);

        if (status != CLI_OK)
            return status;
    }
    if (segments->latest && segments->runs == 1)
        cli_notice("reading the only run, %s", segments->latest);
    else if (segments->latest)
        cli_notice("reading the latest of %zu runs, %s", segments->runs, segments->latest);
    return CLI_OK;
}

static int flush(struct replay *replay, bool last)
{
    struct mr_buffer *pending = &replay->pending;
    struct mr_error error;

    if (pending->failed)
        return cli_fail_memory();
    if ((!replay->draft && mr_draft_open(&replay->draft, replay->output->path, &error) < 0) ||
        mr_draft_write(replay->draft, pending->data, pending->length, &error) < 0 ||
        (last && mr_draft_commit(replay->draft, &error) < 0))
        return cli_fail(CLI_FAILED, "%s", error.message);
    mr_buffer_clear(pending);
    return CLI_OK;
}

static int handle_event(void *context, const struct mr_event *event)
{
    struct replay *replay = context;
    struct mr_sink analysis = mr_analysis_sink(replay->analysis);
    int result = analysis.take(analysis.context, event);

    if (result == 0 && replay->stream)
        result = replay->output->format->stream->take(replay->stream, event);
    if (result == 0 && replay->pending.length >= FLUSH_BYTES)
        replay->status = flush(replay, false);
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

static int analyze_recording(struct replay *replay, struct mr_runs *runs)
{
    const struct mr_format *format = replay->output->format;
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

    const struct mr_sink sink = {handle_event, replay};
    const int result = replay->segments.count > 0
                           ? mr_segments_read(&replay->segments, sink, &error)
                           : mr_recording_read(replay->path, sink, &error);

    if (replay->status != CLI_OK)
        return replay->status;
    /* A baseline has no output of its own, and the advice about formats is not for it. */
    if (result == -EISDIR && (format || replay->output->json))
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
    const struct cli_output *output = replay->output;

    if (output->json || replay->segments.count > 0 ||
        !mr_format_shows(output->format, MR_RESULT_RUNS))
        return analyze_recording(replay, runs);
    return cli_runs_read(runs, replay->path);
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
        const struct mr_phrase name = mr_runs_title(&group);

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
    const struct mr_format *format = replay->output->format;
    int result = 1;

    while (result > 0) {
        if (replay->pending.length >= FLUSH_BYTES && flush(replay, false) != CLI_OK)
            return CLI_FAILED;
        result = format->stream->finish(replay->stream, report);
    }
    if (result < 0)
        return cli_fail(CLI_FAILED, "cannot keep the rows in a temporary file: %s",
                        strerror(-result));
    cli_output_warnings(format, &report->warnings);
    cli_output_findings(format, &report->findings);
    return flush(replay, true);
}

static int write_runs(const struct cli_output *output, const struct mr_runs *runs)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer out = {0};
    MR_CLEANUP(mr_warnings_free) struct mr_warnings warnings = {0};
    const struct mr_format *format = output->format;
    const struct mr_style style = cli_output_style(output->path);
    const struct mr_phrase failure = mr_runs_failure(runs);

    if (format->needs_sound_runs && failure.text[0])
        return cli_fail(CLI_FAILED,
                        "%s; nothing was written, since %s would take the figures for good ones",
                        failure.text, format->name);
    if (format->report && runs->count == 1)
        format->report(&out, &style, runs->items);
    else
        format->runs(&out, &style, runs);
    mr_runs_merge_warnings(&warnings, runs);
    cli_output_warnings(format, &warnings);
    cli_output_findings(format, mr_runs_findings(runs));
    return cli_write(output->path, &out);
}

static int write_report(struct replay *replay, const struct mr_runs *runs)
{
    const struct cli_output *output = replay->output;
    int status = output->json ? cli_write_report_json(output->json, runs->items) : CLI_OK;

    if (output->path &&
        (replay->stream ? finish_stream(replay, runs->items) : write_runs(output, runs)) != CLI_OK)
        status = CLI_FAILED;
    return status;
}

/* The allocations of a tracked run, for --baseline and for folded stacks */

static bool find_phase(struct mr_moment *moment, const char *name)
{
    const struct mr_phases *phases = &moment->report->phases;
    const struct mr_phase *phase = mr_phases_find(phases, name);

    if (phase)
        moment->phase = (size_t)(phase - phases->items);
    return phase != NULL;
}

static int refuse_phase(const struct mr_moment *moment, const char *name, const char *also)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer names = {0};
    const struct mr_phases *phases = &moment->report->phases;

    for (size_t i = 0; i < MR_MIN(phases->count, PHASES_LISTED_MAX); i++)
        mr_buffer_printf(&names, "%s%s", i > 0 ? ", " : "", phases->items[i].name);
    if (phases->count > PHASES_LISTED_MAX)
        mr_buffer_printf(&names, " and %zu more", phases->count - PHASES_LISTED_MAX);
    return cli_fail(CLI_USAGE, "%s has no phase '%s'%s; it has %s", moment->name, name, also,
                    phases->count > 0 ? mr_buffer_text(&names)
                                      : "none, and 'memrecorder mark' begins one");
}

/* The moment is the end of `phase`, or of the run if that is NULL. */
static int choose_moment(struct mr_moment *moment, const char *name, const struct mr_report *report,
                         const char *phase)
{
    *moment = (struct mr_moment){name, report, MR_RUN_END};
    if (report->allocations.mode == MR_TRACK_OFF)
        return cli_fail(CLI_USAGE, "%s has no tracked allocations: record it with --track", name);
    return !phase || find_phase(moment, phase) ? CLI_OK : refuse_phase(moment, phase, "");
}

/* Cuts `path` to the longest part before a colon that is a file, since both may have colons. */
static bool find_file(char *path)
{
    while (strcmp(path, "-") != 0 && access(path, F_OK) != 0) {
        char *colon = strrchr(path, ':');

        if (!colon)
            return false;
        *colon = '\0';
    }
    return true;
}

/* `path` is a copy of `baseline`, which is cut to its file. That file is read into `runs`. */
static int choose_baseline(struct mr_moment *base, struct mr_runs *runs, char *path,
                           const char *baseline, const struct mr_moment *new)
{
    MR_CLEANUP(replay_free) struct replay replay = {.output = &(struct cli_output){0}};

    *base = *new;
    if (find_phase(base, baseline))
        return CLI_OK;
    if (!find_file(path))
        return refuse_phase(new, baseline, ", and there is no such file");
    if (strcmp(path, "-") == 0 && strcmp(new->name, "-") == 0)
        return cli_usage(&cli_report, "only one recording can come from standard input");

    const char *rest = baseline + strlen(path);
    int status = find_input(&replay, (char *const[]){path, NULL});

    if (status == CLI_OK)
        status = analyze_recording(&replay, runs);
    return status == CLI_OK ? choose_moment(base, path, runs->items, rest[0] ? rest + 1 : NULL)
                            : status;
}

static bool has_format(const struct cli_output *output, enum mr_format_id id)
{
    return output->format == &mr_formats[id];
}

static int write_difference(const char *path, bool as_json, const struct mr_difference *difference)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer out = {0};
    MR_CLEANUP(mr_warnings_free) struct mr_warnings warnings = {0};
    const struct mr_style style = cli_output_style(path);

    for (int side = 0; side < MR_SIDE_COUNT; side++) {
        const struct mr_moment *moment = &difference->moments[side];

        if (!moment->report->complete)
            mr_warnings_add(&warnings, "cut_off", "%s was cut off, so its end is the cut.",
                            moment->name);
        if (moment->report->allocations.overflow > 0)
            mr_warnings_add(&warnings, "track_overflow",
                            "A table was full in %s, so some owners are missing.", moment->name);
    }
    if (as_json)
        mr_output_difference_json(&out, difference, &warnings);
    else
        mr_output_difference_text(&out, &style, difference, &warnings);
    return cli_write(path, &out);
}

static int write_differences(const char *baseline, const struct cli_output *output,
                             const struct mr_moment *new)
{
    MR_CLEANUP(mr_freep) char *path = strdup(baseline);
    MR_CLEANUP(mr_runs_free) struct mr_runs runs = {0};
    MR_CLEANUP(mr_difference_free) struct mr_difference difference = {0};
    struct mr_moment base = {0};
    int status = path ? choose_baseline(&base, &runs, path, baseline, new) : cli_fail_memory();

    if (status != CLI_OK)
        return status;
    if (mr_difference_of_moments(&difference, base, *new) < 0)
        return cli_fail_memory();
    if (output->json)
        status = write_difference(output->json, true, &difference);
    if (output->path &&
        write_difference(output->path, has_format(output, MR_FORMAT_JSON), &difference) != CLI_OK)
        status = CLI_FAILED;
    return status;
}

static int write_allocations(const struct request *request, const char *input,
                             const struct mr_report *report)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer out = {0};
    const struct cli_output *output = &request->common.output;
    struct mr_moment moment;
    int status = choose_moment(&moment, input, report, request->phase);

    if (status != CLI_OK)
        return status;
    if (request->baseline)
        return write_differences(request->baseline, output, &moment);
    if (output->json)
        status = cli_write_report_json(output->json, report);
    mr_output_folded(&out, &report->allocations, moment.phase,
                     request->allocated ? MR_HELD_ALLOCATED : MR_HELD_LIVE);
    cli_output_warnings(output->format, &report->warnings);
    cli_output_findings(output->format, &report->findings);
    return cli_write(output->path, &out) == CLI_OK ? status : CLI_FAILED;
}

static bool shows_allocations(const struct request *request)
{
    return request->baseline || has_format(&request->common.output, MR_FORMAT_FOLDED);
}

static int check_options(struct request *request)
{
    const struct cli_output *output = &request->common.output;

    if (!request->common.arguments.operands[0])
        return cli_usage(&cli_report, "which recording? 'memrecorder -o FILE' keeps one");

    const int status = cli_output_prepare(&request->common, MR_RESULT_RECORDING);

    if (status != CLI_OK)
        return status;
    if (request->baseline && output->format && !has_format(output, MR_FORMAT_TEXT) &&
        !has_format(output, MR_FORMAT_JSON))
        return cli_usage(&cli_report, "--baseline gives text or json, not %s",
                         output->format->name);
    if (request->allocated && !has_format(output, MR_FORMAT_FOLDED))
        return cli_usage(&cli_report, "--allocated is for --format folded");
    if (request->phase && !shows_allocations(request))
        return cli_usage(&cli_report, "--phase is for --baseline or --format folded");
    return CLI_OK;
}

static int run(void *context)
{
    struct request *request = context;
    MR_CLEANUP(replay_free) struct replay replay = {.output = &request->common.output};
    MR_CLEANUP(mr_runs_free) struct mr_runs runs = {0};
    int status = check_options(request);

    if (status == CLI_OK)
        status = find_input(&replay, request->common.arguments.operands);
    if (status == CLI_OK)
        status = read_input(&replay, &runs);
    runs.name = request->label;
    if (status == CLI_OK)
        status = separate_commands(&runs);
    if (status != CLI_OK)
        return status;
    MR_FOR_EACH(report, &runs) {
        const int verdict = cli_budgets_judge(&request->common, report);

        status = MR_MAX(status, verdict);
    }

    const int written = shows_allocations(request)
                            ? write_allocations(request, replay.path, runs.items)
                            : write_report(&replay, &runs);
    return written == CLI_OK ? status : written;
}

const struct cli_command cli_report = {
    .name = "report",
    .summary = "replay a recording, and write its report in any format",
    .usage = "report RECORDING... [OPTION...]",
    .about = "Replay a recording that was kept with -o, and give the same figures as the run did. "
             "One that was cut off is reported up to the cut. - is standard input. Of the daemon's "
             "recordings, give a run's directory, some of its segments, or a target's directory "
             "for its latest run. The formats markdown, junit, the bencher formats and "
             "github-benchmark also "
             "take a report, a bench file or a directory of them, and report each command apart "
             "unless --label pools them.",
    .options = options,
    .operands = MR_OPERANDS_FILES,
    .examples = "memrecorder report run.jsonl -o run.html\n"
                "memrecorder report run.jsonl -o series.csv\n"
                "memrecorder report run.jsonl --format json | jq .footprint.rss.mean_bytes\n"
                "memrecorder report run.jsonl --max rss.peak=512M -o junit.xml\n"
                "memrecorder report run.jsonl --baseline startup --phase load\n"
                "memrecorder report run.jsonl --format folded | flamegraph.pl >live.svg\n"
                "memrecorder report /var/lib/memrecorder/api -o api.html\n"
                "memrecorder report bench.json --format bencher --label api",
    .request_size = sizeof(struct request),
    .run = run,
};
