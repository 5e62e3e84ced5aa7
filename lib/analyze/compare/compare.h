/* Decides whether memory got worse. docs/comparing.md gives the method. */
#pragma once

#include "analyze/compare/comparison.h"
#include "base/units.h"

#define MR_GATES_MAX 64

/* A difference matters only if it passes both. */
#define MR_THRESHOLD_RELATIVE 0.05
#define MR_THRESHOLD_ABSOLUTE (512 * MR_KIB)

struct mr_compare_options {
    double relative;
    uint64_t absolute;
    struct mr_figure gates[MR_GATES_MAX]; /* with none, the default gates */
    size_t gate_count;
    bool fail_inconclusive;
};

#define MR_COMPARE_DEFAULT                                                   \
    {                                                                        \
        .relative = MR_THRESHOLD_RELATIVE, .absolute = MR_THRESHOLD_ABSOLUTE \
    }

/* Replaces `comparison`, which then points at the two sides. 0 or -ENOMEM. */
int mr_compare(struct mr_comparison *comparison, const struct mr_runs *base,
               const struct mr_runs *new, const struct mr_compare_options *options);
