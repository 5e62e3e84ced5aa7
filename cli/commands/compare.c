#include <string.h>

#include "cli/cli.h"

/* clang-format off */
static const struct mr_setting options[] = {
    CLI_GATE_OPTIONS,
    CLI_SHARED_SETTINGS,
    CLI_FORMAT_OPTIONS(cli_kind_comparison_format, "memrecorder-report(1) describes the formats."),
    CLI_JSON_OPTION,
    {0},
};
/* clang-format on */

static int check_operands(struct cli_request *request, char **operands, size_t *count)
{
    int from_input = 0;

    for (*count = 0; operands[*count]; ++*count)
        from_input += strcmp(operands[*count], "-") == 0;
    if (*count < 2)
        return cli_usage(&cli_compare, "give two results to compare: BASE and NEW");
    if (*count > MR_SEQUENCE_STEPS_MAX)
        return cli_usage(&cli_compare, "%zu results are too many: the limit is %d", *count,
                         MR_SEQUENCE_STEPS_MAX);
    if (from_input > 1)
        return cli_usage(&cli_compare, "only one side can come from standard input");
    return cli_output_prepare(request, MR_RESULT_COMPARISON);
}

static int read_side(struct mr_runs *runs, const char *path)
{
    runs->name = path;
    return cli_runs_read(runs, path);
}

/* Reads the results between the first and the last, one at a time. */
static int read_sequence(struct mr_sequence *sequence, struct mr_comparison *comparison,
                         char **operands, size_t count)
{
    if (mr_sequence_begin(sequence, comparison, count) < 0)
        return cli_fail_memory();
    for (size_t step = 1; step + 1 < count; step++) {
        MR_CLEANUP(mr_runs_free) struct mr_runs runs = {0};
        const int status = read_side(&runs, operands[step]);

        if (status != CLI_OK)
            return status;
        mr_sequence_add(sequence, comparison, step, &runs);
    }
    return mr_sequence_finish(sequence, comparison) < 0 ? cli_fail_memory() : CLI_OK;
}

static int write_comparison(const char *path, const struct mr_format *format,
                            const struct mr_comparison *comparison)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer out = {0};
    const struct mr_style style = cli_output_style(path);

    format->comparison(&out, &style, comparison);
    cli_output_warnings(format, &comparison->warnings);
    return cli_write(path, &out);
}

static int run(void *context)
{
    MR_CLEANUP(mr_runs_free) struct mr_runs base = {0};
    MR_CLEANUP(mr_runs_free) struct mr_runs new = {0};
    MR_CLEANUP(mr_comparison_free) struct mr_comparison comparison = {0};
    MR_CLEANUP(mr_sequence_free) struct mr_sequence sequence = {0};
    struct cli_request *request = context;
    const struct cli_output *output = &request->output;
    char **operands = request->arguments.operands;
    size_t count;
    int status = check_operands(request, operands, &count);

    if (status == CLI_OK)
        status = read_side(&base, operands[0]);
    if (status == CLI_OK)
        status = read_side(&new, operands[count - 1]);
    if (status != CLI_OK)
        return status;
    if (mr_compare(&comparison, &base, &new, &request->gates.options) < 0)
        return cli_fail_memory();
    if (count > 2 && (status = read_sequence(&sequence, &comparison, operands, count)) != CLI_OK)
        return status;
    if (output->json)
        status = write_comparison(output->json, &mr_formats[MR_FORMAT_JSON], &comparison);
    if (output->path && write_comparison(output->path, output->format, &comparison) != CLI_OK)
        status = CLI_FAILED;
    return status == CLI_OK ? cli_comparison_status(&comparison) : status;
}

const struct cli_command cli_compare = {
    .name = "compare",
    .summary = "decide whether memory got worse between two sets of runs",
    .usage = "compare BASE NEW [OPTION...]\n"
             "compare FIRST SECOND... LAST [OPTION...]",
    .about =
        "Each side is a report, a recording, a bench file, or a directory of them. By default the "
        "gates are the means of anon_swap, hugetlb and unmapped_shmem, the mean and the peak of "
        "rss, the live heap, and malloc's bytes in use or any category if its growth is both clear "
        "and material. It exits 1 if a gate regressed or a run failed, and 3 if a gate was not "
        "measured. When the noise is too great to tell, it says how many more runs would decide "
        "it, and exits 0. With three or more results in order, it judges the last against the "
        "first, and names the step where each change began.",
    .options = options,
    .operands = MR_OPERANDS_FILES,
    .examples = "memrecorder compare main.json branch.json\n"
                "memrecorder compare base/ new/ --threshold 3% --threshold 8M -o summary.md\n"
                "memrecorder compare main.json branch.json --metric load:rss.p95 --metric score\n"
                "memrecorder compare commits/*.json -o creep.html",
    .request_size = sizeof(struct cli_request),
    .run = run,
};
