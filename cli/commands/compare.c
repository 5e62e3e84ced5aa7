#include <string.h>

#include "cli/options/gates.h"
#include "cli/recording.h"

static const struct cli_option options[] = {
    CLI_OPTIONS_GATES,
    CLI_OPTION_FORMAT("text, json, markdown, html, svg or junit"),
    CLI_OPTION_OUTPUT,
    CLI_OPTION_JSON,
    {0},
};

struct request {
    struct cli_gates gates;
    struct cli_output output;
};

static int take(void *context, const struct cli_option *option, const char *value)
{
    struct request *request = context;

    return cli_gates_owns(option) ? cli_gates_take(&request->gates, option, value)
                                  : cli_output_take(&request->output, option, value);
}

static int settle(struct request *request, char **operands)
{
    if (!operands[0] || !operands[1])
        return cli_usage(&cli_compare, "give two results to compare: BASE and NEW");
    if (operands[2])
        return cli_usage(
            &cli_compare,
            "unexpected argument '%s': for several runs per side, give two directories",
            operands[2]);
    if (strcmp(operands[0], "-") == 0 && strcmp(operands[1], "-") == 0)
        return cli_usage(&cli_compare, "only one side can come from standard input");
    return cli_output_settle(&request->output, MR_RESULT_COMPARISON, operands);
}

static int read_side(struct mr_runs *runs, const char *path)
{
    runs->name = path;
    return cli_runs_read(runs, path);
}

static int run(int argc, char **argv)
{
    struct request request = {.gates = CLI_GATES_DEFAULT};
    MR_CLEANUP(mr_runs_free) struct mr_runs base = {0};
    MR_CLEANUP(mr_runs_free) struct mr_runs new = {0};
    char **operands = NULL;
    int status = cli_parse(&cli_compare, argc, argv, take, &request, &operands);

    if (status == CLI_OK)
        status = settle(&request, operands);
    if (status == CLI_OK)
        status = read_side(&base, operands[0]);
    if (status == CLI_OK)
        status = read_side(&new, operands[1]);
    return status == CLI_OK ? cli_gates_judge(&request.gates, &base, &new, &request.output)
                            : status;
}

const struct cli_command cli_compare = {
    .name = "compare",
    .summary = "decide whether memory got worse between two sets of runs",
    .usage = "compare BASE NEW [OPTION...]",
    .about =
        "Each side is a report, a recording, a bench file, or a directory of them. By default the "
        "gates are the means of anon_swap, hugetlb and unmapped_shmem, the mean and the peak of "
        "rss, and any category whose "
        "growth is both clear and material. It exits 1 if a gate regressed or a run failed, and 3 "
        "if a gate was not measured. When "
        "the noise is too great to tell, it says how many more runs would settle it, and exits 0.",
    .options = options,
    .examples = "memrecorder compare main.json branch.json\n"
                "memrecorder compare base/ new/ --threshold 3% --threshold 8M -o summary.md\n"
                "memrecorder compare main.json branch.json --metric load:rss.p95 --metric score",
    .run = run,
};
