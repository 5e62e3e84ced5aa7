#include "cli/options/gates.h"

#include <string.h>

/* A bare number is refused: 5 could be bytes or per cent, and 0.05 a fraction. */
static int take_threshold(struct cli_gates *gates, const char *value)
{
    struct mr_compare_options *options = &gates->options;
    uint64_t bytes;

    if (strchr(value, '%') && mr_units_parse_percent(value, &options->relative) == 0) {
        gates->has_relative = true;
        return CLI_OK;
    }
    if (mr_units_parse_size(value, &bytes) < 0 ||
        (bytes < MR_KIB && !strpbrk(value, "bB") && strcmp(value, "0") != 0))
        return cli_fail(
            CLI_USAGE,
            "--threshold: '%s' is neither a percentage, such as 5%%, nor a size, such as 10M",
            value);
    options->absolute = bytes;
    if (!gates->has_relative)
        options->relative = 0;
    return CLI_OK;
}

static int take_metric(struct mr_compare_options *options, const char *value)
{
    struct mr_error error;

    if (options->gate_count == MR_GATES_MAX)
        return cli_fail(CLI_USAGE, "--metric: the limit is %d figures", MR_GATES_MAX);
    if (mr_figure_parse(&options->gates[options->gate_count++], value, &error) < 0)
        return cli_fail(CLI_USAGE, "--metric: %s", error.message);
    return CLI_OK;
}

int cli_gates_take(struct cli_gates *gates, const struct cli_option *option, const char *value)
{
    if (option->id == CLI_THRESHOLD)
        return take_threshold(gates, value);
    if (option->id == CLI_METRIC)
        return take_metric(&gates->options, value);
    gates->options.fail_inconclusive = true;
    return CLI_OK;
}

int cli_gates_status(const struct mr_comparison *comparison)
{
    if (comparison->unmeasured)
        return CLI_FAILED;
    return comparison->passes ? CLI_OK : CLI_GATE_FAILED;
}

int cli_gates_judge(const struct cli_gates *gates, const struct mr_runs *base,
                    const struct mr_runs *new, const struct cli_output *output)
{
    MR_CLEANUP(mr_comparison_free) struct mr_comparison comparison = {0};

    if (mr_compare(&comparison, base, new, &gates->options) < 0)
        return cli_fail_memory();

    int status = cli_output_comparison(output, &comparison);
    return status == CLI_OK ? cli_gates_status(&comparison) : status;
}
