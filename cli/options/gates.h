/* The options that say what a comparison gates on, for `compare` and `bench`. */
#pragma once

#include "analyze/compare/compare.h"
#include "cli/output.h"

enum {
    CLI_THRESHOLD = CLI_GATES_FIRST,
    CLI_METRIC,
    CLI_FAIL_INCONCLUSIVE
};

/* clang-format off */
#define CLI_OPTIONS_GATES \
    {CLI_THRESHOLD, "threshold", "5%|10M", \
     "ignore smaller changes; if both kinds are given, a change must exceed both (5% and 512K)"}, \
    {CLI_METRIC, "metric", "FIGURE", \
     "gate on this, such as rss.p95, load:heap.mean or score; repeatable"}, \
    {CLI_FAIL_INCONCLUSIVE, "fail-inconclusive", NULL, \
     "exit 1 also when the noise is too great to tell"}
/* clang-format on */

struct cli_gates {
    struct mr_compare_options options;
    bool has_relative; /* from the user */
};

#define CLI_GATES_DEFAULT             \
    {                                 \
        .options = MR_COMPARE_DEFAULT \
    }

static inline bool cli_gates_owns(const struct cli_option *option)
{
    return option->id >= CLI_THRESHOLD && option->id <= CLI_FAIL_INCONCLUSIVE;
}

int cli_gates_take(struct cli_gates *gates, const struct cli_option *option, const char *value);

/* CLI_FAILED if a gate was not measured, and CLI_GATE_FAILED if it fails for another reason. */
int cli_gates_status(const struct mr_comparison *comparison);

/* Compares, writes the result, and gives that status. */
int cli_gates_judge(const struct cli_gates *gates, const struct mr_runs *base,
                    const struct mr_runs *new, const struct cli_output *output);
