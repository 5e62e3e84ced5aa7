#include "base/io.h"
#include "cli/recorder.h"
#include "output/format.h"
#include "output/text.h"

static const struct cli_option options[] = {
    CLI_OPTION_PID,       CLI_OPTION_NAME,
    CLI_RECORDER_OPTIONS, {'o', "output", "FILE", "keep the recording, for 'memrecorder report'"},
    CLI_OPTION_JSON,      {0},
};

struct request {
    struct cli_target target;
    struct cli_recorder recorder;
    const char *json;
};

static int take(void *context, const struct cli_option *option, const char *value)
{
    struct request *request = context;

    if (cli_recorder_owns(option))
        return cli_recorder_take(&request->recorder, option, value);
    switch (option->id) {
    case 'o':
        request->recorder.output = value;
        return CLI_OK;
    case CLI_JSON:
        request->json = value;
        return CLI_OK;
    default:
        return cli_target_take(&request->target, option, value);
    }
}

/* In `report` and `compare`, -o chooses the format by its extension. */
static int check_recording_name(const char *path)
{
    const struct mr_format *format = mr_format_for_path(path ?: "");

    if (format == &mr_formats[MR_FORMAT_TEXT] || format == &mr_formats[MR_FORMAT_JSON])
        return CLI_OK;
    return cli_usage(&cli_record,
                     "-o keeps a recording, not %s: use -o run.jsonl, and then 'memrecorder report "
                     "run.jsonl -o %s'",
                     format->name, path);
}

static int settle(struct request *request, char **command)
{
    struct cli_recorder *recorder = &request->recorder;
    bool attached = cli_target_given(&request->target);

    if (attached && command[0])
        return cli_usage(&cli_record,
                         "unexpected argument '%s': --pid and --name follow a running process, and "
                         "take no command",
                         command[0]);
    if (!attached && !command[0])
        return cli_usage(&cli_record,
                         "nothing to record: give --pid N, --name REGEX, or -- PROGRAM");

    int status = cli_recorder_settle(recorder, &cli_record, !attached);

    if (status == CLI_OK)
        status = check_recording_name(recorder->output);
    cli_protect_command(command);
    if (status == CLI_OK && !attached)
        status = cli_protect_input("-"); /* the command inherits it */
    if (status == CLI_OK)
        status = cli_check_output_as(recorder->output, MR_FILE_RECORDING);
    if (status == CLI_OK)
        status = cli_check_output(request->json);
    if (status == CLI_OK && attached)
        status = cli_target_resolve(&request->target, &cli_record);
    recorder->run.pid = request->target.pid;
    recorder->run.command = attached ? NULL : command;
    recorder->run.stdout_to_stderr =
        mr_destination_is_stdout(request->json) || mr_destination_is_stdout(recorder->output);
    /* The terminal is a launched command's, and `-o -` may be writing to it too. */
    recorder->live =
        attached && !mr_destination_is_stdout(recorder->output) && cli_is_screen(STDERR_FILENO);
    return status;
}

static int deliver(const struct request *request, const struct cli_recorded *recorded)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};
    const struct mr_style style = cli_style(STDERR_FILENO);
    const struct mr_report *report = &recorded->report;
    int status = CLI_OK;

    if (request->json && !(recorded->never_ran && cli_keeps_earlier(request->json)))
        status = cli_write_report_json(request->json, report);
    if (recorded->failed && !report->footprint.metrics[MR_RSS].measured)
        return status; /* the error has said it all */
    mr_output_report_text(&text, &style, report);
    /* After a hang-up there is no terminal, and a run that has its files has still succeeded. */
    if (mr_io_write_all(STDERR_FILENO, text.data, text.length) < 0 && !request->json &&
        !request->recorder.output)
        status = CLI_FAILED;
    return status;
}

static int record(const struct request *request)
{
    struct cli_recorded recorded = {0};
    int status = cli_recorder_run(&request->recorder, &recorded);

    if (recorded.reported && deliver(request, &recorded) != CLI_OK && !recorded.command_status)
        status = CLI_FAILED;
    mr_report_free(&recorded.report);
    return status;
}

static int run(int argc, char **argv)
{
    struct request request = {.recorder = CLI_RECORDER_DEFAULT};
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
             "mean is the area under the curve divided by the duration: the one number to compare. "
             "If the program fails, memrecorder exits with its status.",
    .options = options,
    .examples = "memrecorder -- java -jar api.jar\n"
                "memrecorder --pid 4242 --interval 1s --json report.json\n"
                "memrecorder --name 'node .*server.js' --duration 5m -o run.jsonl\n"
                "memrecorder --ready 'curl -fs localhost:8080' \\\n"
                "    --load 'wrk http://localhost:8080' -- node server.js",
    .takes_command = true,
    .run = run,
};
