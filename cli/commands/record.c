#include "base/io.h"
#include "cli/cli.h"
#include "output/format.h"

/* clang-format off */
static const struct mr_setting options[] = {
    CLI_OPTION_PID(.manual = "Follow the process with this id."),

    CLI_OPTION_NAME(.manual =
        "Follow the one process whose command line matches this POSIX extended regular expression, "
        "of up to 4,096 bytes and without back-references. Arguments are joined by spaces, and "
        "the first 128 KiB count. The recorder and its ancestors never match. Several matches are "
        "an error that lists them. As with ps(1), the search brings a swapped command line back "
        "into memory; --pid leaves it there, and reports the name of the process instead."),

    CLI_CGROUP_OPTIONS,
    CLI_SHARED_SETTINGS,

    {.flag = "output", .letter = 'o', .kind = &mr_kind_path, CLI_FIELD(output.path),
     .value = "FILE", .help = "keep the recording, for 'memrecorder report'",
     .manual = "Keep the recording, as memrecorder-recording(5) describes. A name such as "
               "`run.html` is refused: memrecorder-report(1) makes that from the recording. If the "
               "recorder is killed, the file replays up to the last interval. If it cannot be "
               "written, an attached recording stops, and a launched program runs to its end."},

    CLI_OPTION_JSON(.manual =
        "Write the report as memrecorder-json(5) describes. With `-`, standard output carries that "
        "alone, and a launched program's goes to standard error."),
    {0},
};
/* clang-format on */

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

static int prepare_recorder(struct cli_recorder *recorder, struct cli_request *request)
{
    const struct cli_output *output = &request->output;
    char **command = request->arguments.operands;
    const bool attached = cli_target_given(request);

    if (attached && command[0])
        return cli_usage(&cli_record,
                         "unexpected argument '%s': --pid, --name, --cgroup and --container follow "
                         "what is running, and take no command",
                         command[0]);
    if (!attached && !command[0])
        return cli_usage(
            &cli_record,
            "nothing to record: give --pid N, --name REGEX, --cgroup PATH, --container "
            "NAME, or -- PROGRAM");
    if (cli_target_is_cgroup(&request->target) && !request->settings.sampling.children)
        return cli_usage(&cli_record, "--no-children is for one process, and not for a cgroup");

    int status = cli_recorder_prepare(recorder, request, !attached);

    if (status == CLI_OK)
        status = check_recording_name(output->path);
    cli_protect_command(command);
    if (status == CLI_OK && !attached)
        status = cli_protect_input("-"); /* the command inherits it */
    if (status == CLI_OK)
        status = cli_check_output_as(output->path, MR_CONTENT_RECORDING);
    if (status == CLI_OK)
        status = cli_check_output(output->json);
    if (status == CLI_OK && attached)
        status = cli_target_resolve(request);
    recorder->output = output->path;
    recorder->run.pid = request->target.pid;
    recorder->run.cgroup = cli_target_is_cgroup(&request->target) ? &request->target.cgroup : NULL;
    recorder->run.command = attached ? NULL : command;
    recorder->run.stdout_to_stderr =
        mr_destination_is_stdout(output->json) || mr_destination_is_stdout(output->path);
    /* A launched command has the terminal, and `-o -` may be writing to it too. */
    recorder->live =
        attached && !mr_destination_is_stdout(output->path) && cli_is_screen(STDERR_FILENO);
    return status;
}

static int write_results(const struct cli_output *output, const struct cli_recorded *recorded)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};
    const struct mr_style style = cli_style(STDERR_FILENO);
    const struct mr_report *report = &recorded->report;
    int status = CLI_OK;

    if (output->json && !(recorded->never_ran && cli_keeps_earlier(output->json)))
        status = cli_write_report_json(output->json, report);
    if (recorded->failed && !report->footprint.metrics[MR_RSS].measured)
        return status; /* the error message is all that there is to say */
    mr_output_report_text(&text, &style, report);
    /* After a hang-up there is no terminal, and a run that has its files has still succeeded. */
    if (mr_io_write_all(STDERR_FILENO, text.data, text.length) < 0 && !output->json &&
        !output->path)
        status = CLI_FAILED;
    return status;
}

static int run(void *context)
{
    struct cli_request *request = context;
    struct cli_recorder recorder = {0};
    struct cli_recorded recorded = {0};
    int status = prepare_recorder(&recorder, request);

    if (status == CLI_OK)
        status = cli_recorder_run(&recorder, &recorded);
    if (recorded.reported && write_results(&request->output, &recorded) != CLI_OK &&
        !recorded.command_status)
        status = CLI_FAILED;
    mr_report_free(&recorded.report);
    return status;
}

const struct cli_command cli_record = {
    .name = "record",
    .summary = "follow a process and its descendants, and report their footprint",
    .usage = "[record] (--pid N | --name REGEX) [OPTION...]\n"
             "[record] (--cgroup PATH | --container NAME) [OPTION...]\n"
             "[record] [OPTION...] -- PROGRAM [ARG...]",
    .about = "Follow a running process, or start one, until it and its descendants have exited, "
             "the duration is over, or you press Ctrl-C. The summary goes to standard error. The "
             "mean is the area under the curve divided by the duration: the one number to compare. "
             "If the program fails, memrecorder exits with its status.",
    .options = options,
    .operands = MR_OPERANDS_COMMAND,
    .examples = "memrecorder -- java -jar api.jar\n"
                "memrecorder --pid 4242 --interval 1s --json report.json\n"
                "memrecorder --name 'node .*server.js' --duration 5m -o run.jsonl\n"
                "memrecorder --container shop/api-7d4b9/app --max working_set.peak=1G\n"
                "memrecorder --ready 'curl -fs localhost:8080' \\\n"
                "    --load 'wrk http://localhost:8080' -- node server.js",
    .request_size = sizeof(struct cli_request),
    .run = run,
};
