#include <errno.h>
#include <string.h>

#include "analyze/analysis.h"
#include "base/array.h"
#include "cli.h"
#include "output/format.h"
#include "record/recording_reader.h"

#define DRAIN_BYTES 65536

enum {
    FORMAT = CLI_OWN_OPTIONS
};

static const struct cli_option options[] = {
    {FORMAT, "format", "FORMAT",
     "text, json, or csv for the time series; by default what the name of the output suggests, "
     "else text"},
    {'o', "output", "FILE", "write there, not to standard output"},
    CLI_OPTION_MAX,
    CLI_OPTION_JSON,
    {0},
};

struct request {
    const char *recording, *json;
    const char *output;             /* NULL if only --json is wanted */
    const struct mr_format *format; /* of `output` */
};

struct replay {
    const struct request *request;
    struct mr_analysis *analysis;
    void *stream; /* the format's state, if it is made from the events */
    struct mr_buffer pending;
    struct mr_draft *draft; /* opened for the first bytes, when the input has proved itself */
    int status;             /* of the output */
};

static int take_format(struct request *request, const struct cli_option *option, const char *value)
{
    const char *names[MR_FORMAT_COUNT];
    size_t index = 0;

    for (size_t i = 0; i < MR_FORMAT_COUNT; i++)
        names[i] = mr_formats[i].name;

    int status = cli_choice(option, value, names, MR_FORMAT_COUNT, &index);

    request->format = &mr_formats[index];
    return status;
}

static int take(void *context, const struct cli_option *option, const char *value)
{
    struct request *request = context;

    if (option->id == FORMAT)
        return take_format(request, option, value);
    if (option->id == CLI_MAX)
        return cli_budgets_take(value);
    if (option->id == CLI_JSON)
        request->json = value;
    else
        request->output = value;
    return CLI_OK;
}

static int settle(struct request *request, char **operands)
{
    if (!operands[0])
        return cli_usage(&cli_report, "which recording? 'memrecorder -o FILE' keeps one");
    if (operands[1])
        return cli_usage(&cli_report, "unexpected argument '%s': one recording at a time",
                         operands[1]);
    request->recording = operands[0];
    if (!request->output && (request->format || !mr_destination_is_stdout(request->json)))
        request->output = "-";
    if (request->output && !request->format)
        request->format = mr_format_for_path(request->output);

    int status = cli_check_distinct(request->output, request->json, "--json");
    const char *const outputs[] = {request->output, request->json};

    for (size_t i = 0; i < MR_COUNT_OF(outputs) && status == CLI_OK; i++) {
        status = cli_check_not_input(outputs[i], request->recording);
        if (status == CLI_OK)
            status = cli_check_output(outputs[i]);
    }
    return status;
}

static int drain(struct replay *replay, bool last)
{
    struct mr_buffer *pending = &replay->pending;
    struct mr_error error;

    if (pending->failed)
        return cli_fail(CLI_FAILED, "out of memory");
    if ((!replay->draft && mr_draft_open(&replay->draft, replay->request->output, &error) < 0) ||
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
        result = replay->request->format->stream->take(replay->stream, event);
    if (result == 0 && replay->pending.length >= DRAIN_BYTES)
        replay->status = drain(replay, false);
    return replay->status == CLI_OK ? result : -ECANCELED;
}

static int play(struct replay *replay, struct mr_report *report)
{
    const struct mr_format *format = replay->request->format;
    struct mr_error error;

    if (format && format->stream) {
        replay->stream = format->stream->create(&replay->pending);
        if (!replay->stream)
            return cli_fail(CLI_FAILED, "out of memory");
    }
    if (mr_analysis_new(&replay->analysis) < 0)
        return cli_fail(CLI_FAILED, "out of memory");

    int result =
        mr_recording_read(replay->request->recording, (struct mr_sink){take_event, replay}, &error);

    if (replay->status != CLI_OK)
        return replay->status;
    if (result < 0)
        return cli_fail(result == -ENOMEM ? CLI_FAILED : CLI_USAGE, "%s", error.message);
    if (mr_analysis_report(replay->analysis, report) < 0)
        return cli_fail(CLI_FAILED, "out of memory");
    return CLI_OK;
}

static int finish_stream(struct replay *replay, const struct mr_report *report)
{
    int result = 1;

    while (result > 0) {
        if (replay->pending.length >= DRAIN_BYTES && drain(replay, false) != CLI_OK)
            return CLI_FAILED;
        result = replay->request->format->stream->finish(replay->stream, report);
    }
    if (result < 0)
        return cli_fail(CLI_FAILED, "cannot keep the rows in a temporary file: %s",
                        strerror(-result));
    return CLI_OK;
}

static int finish_output(struct replay *replay, const struct mr_report *report)
{
    const struct request *request = replay->request;
    const struct mr_style style =
        cli_style(mr_destination_is_stdout(request->output) ? STDOUT_FILENO : -1);

    if (replay->stream && finish_stream(replay, report) != CLI_OK)
        return CLI_FAILED;
    if (!replay->stream)
        request->format->report(&replay->pending, &style, report);
    if (!request->format->shows_warnings) {
        MR_FOR_EACH(warning, &report->warnings)
            cli_fail(CLI_OK, "warning: %s", warning->message);
    }
    return drain(replay, true);
}

static void replay_free(struct replay *replay)
{
    if (replay->stream)
        replay->request->format->stream->destroy(replay->stream);
    mr_analysis_freep(&replay->analysis);
    mr_buffer_free(&replay->pending);
    mr_draft_closep(&replay->draft);
}

static int run(int argc, char **argv)
{
    struct request request = {0};
    MR_CLEANUP(replay_free) struct replay replay = {.request = &request};
    MR_CLEANUP(mr_report_free) struct mr_report report = {0};
    char **operands = NULL;
    int status = cli_parse(&cli_report, argc, argv, take, &request, &operands);

    if (status == CLI_OK)
        status = settle(&request, operands);
    if (status == CLI_OK)
        status = play(&replay, &report);
    if (status != CLI_OK)
        return status;
    status = cli_budgets_judge(&report);
    if (request.json && cli_write_report_json(request.json, &report) != CLI_OK)
        status = CLI_FAILED;
    if (request.output && finish_output(&replay, &report) != CLI_OK)
        status = CLI_FAILED;
    return status;
}

const struct cli_command cli_report = {
    .name = "report",
    .summary = "give the report of a recording again, as text, JSON or CSV",
    .usage = "report RECORDING [OPTION...]",
    .about = "Replay a recording that was kept with -o, and give the same figures as the run did. "
             "One that was cut off is reported up to the cut. - is standard input.",
    .options = options,
    .examples = "memrecorder report run.jsonl\n"
                "memrecorder report run.jsonl -o series.csv\n"
                "memrecorder report run.jsonl --format json | jq .footprint.rss.mean_bytes",
    .run = run,
};
