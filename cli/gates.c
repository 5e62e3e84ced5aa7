/* What decides between exit status 0 and 1: the budgets of a run, and a comparison's gates. */
#include <math.h>
#include <string.h>

#include "analyze/budget.h"
#include "analyze/compare/runs.h"
#include "base/containers.h"
#include "base/units.h"
#include "cli/cli.h"

/* A bare number is refused: 5 could be bytes or per cent, and 0.05 a fraction. */
static int parse_threshold(void *field, const struct mr_value *value, struct mr_error *error)
{
    struct cli_gates *gates = field;
    const char *text = value->text;
    uint64_t bytes;

    if (strchr(text, '%') && mr_units_parse_percent(text, &gates->options.relative) == 0) {
        gates->has_relative = true;
        return 0;
    }
    if (mr_units_parse_size(text, &bytes) < 0 ||
        (bytes < MR_KIB && !strpbrk(text, "bB") && strcmp(text, "0") != 0))
        return mr_error_set(error, -EINVAL,
                            "'%s' is neither a percentage, such as 5%%, nor a size, such as 10M",
                            text);
    gates->options.absolute = gates->options.absolute_of_live_heap = bytes;
    if (!gates->has_relative)
        gates->options.relative = 0;
    return 0;
}

static int parse_gate(void *field, const struct mr_value *value, struct mr_error *error)
{
    struct mr_compare_options *options = field;

    if (options->gate_count == MR_GATES_MAX)
        return mr_error_set(error, -EINVAL, "the limit is %d figures", MR_GATES_MAX);
    return mr_figure_parse(&options->gates[options->gate_count++], value->text, error);
}

static const struct mr_value_kind threshold = {.size = sizeof(struct cli_gates),
                                               .parse = parse_threshold};
static const struct mr_value_kind gate = {.size = sizeof(struct mr_compare_options),
                                          .parse = parse_gate,
                                          .completion = MR_COMPLETE_FIGURE};

/* clang-format off */
const struct mr_setting cli_gate_options[] = {
    {.flag = "threshold", .kind = &threshold, .size = sizeof(struct cli_gates), .value = "5%|10M",
     .help = "ignore smaller changes; if both kinds are given, a change must exceed both (5% and "
             "512K)",
     .manual = "A percentage or a size: a smaller change does not matter. The default is 5% and "
               "512K, or 64K for `heap_live`, and a change must exceed both. A size without a "
               "percentage is the only threshold."},

    {.flag = "metric", .kind = &gate, MR_FIELD(struct cli_gates, options), .value = "FIGURE",
     .help = "gate on this, such as rss.p95, load:heap.mean or score; repeatable",
     .manual = "Gate on this figure, in place of the defaults; up to 64 times. A figure is `score`, "
               "or `[PHASE:]NAME.STAT`, where the name is a metric, a category or a common counter "
               "such as `heap_live`, and the statistic is mean, peak, p50, p95, last, auc or "
               "growth."},

    {.flag = "fail-inconclusive", .kind = &mr_kind_switch,
     MR_FIELD(struct cli_gates, options.fail_inconclusive),
     .help = "exit 1 also when the noise is too great to tell",
     .manual = "Exit 1 for an inconclusive verdict too."},
    {0},
};
/* clang-format on */

int cli_budgets_status(const struct mr_report *report)
{
    int status = CLI_OK;

    MR_FOR_EACH(budget, &report->budgets) {
        if (isnan(budget->value) && mr_run_is_sound(report))
            return CLI_FAILED;
        if (!budget->passes)
            status = CLI_GATE_FAILED;
    }
    return status;
}

int cli_budgets_judge(const struct cli_request *request, struct mr_report *report)
{
    const struct mr_budgets *budgets = &request->settings.budgets;

    if (budgets->count == 0)
        return CLI_OK;
    return mr_budgets_judge(budgets, report) < 0 ? cli_fail_memory() : cli_budgets_status(report);
}

int cli_comparison_status(const struct mr_comparison *comparison)
{
    if (comparison->unmeasured)
        return CLI_FAILED;
    return comparison->passes ? CLI_OK : CLI_GATE_FAILED;
}
