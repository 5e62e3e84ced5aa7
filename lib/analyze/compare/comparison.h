/* Two sets of runs, compared: plain data, for the outputs. */
#pragma once

#include "analyze/allocations/difference.h"

/* The greatest of its gates' verdicts is the comparison's. */
enum mr_verdict {
    MR_UNCHANGED,
    MR_IMPROVED,
    MR_INCONCLUSIVE,
    MR_REGRESSED,
    MR_VERDICT_COUNT
};

extern const char *const mr_verdict_names[MR_VERDICT_COUNT];

/* Anything that is not known is NaN. */
struct mr_change {
    struct mr_figure figure;
    struct mr_spread base, new;
    double difference, low, high; /* new less base, with its confidence interval, in the unit */
    double threshold;             /* a smaller difference does not matter; in the unit */
    enum mr_verdict verdict;
    bool gates;        /* its verdict counts toward the whole */
    bool incomparable; /* the figure counts different things on the two sides */
    size_t more_runs;  /* a side, that would settle an inconclusive one; 0 if that is not known */
};

/* Metrics, then categories with the largest difference first, then the score. */
struct mr_changes {
    struct mr_change *items;
    size_t count, capacity;
};

/* Zero it to start. */
struct mr_comparison {
    const struct mr_runs *base, *new; /* not owned */
    enum mr_verdict verdict;
    bool passes;
    bool unmeasured; /* it does not pass because a gate was not measured */
    size_t more_runs;
    struct mr_changes changes;
    bool tracked;                        /* on both sides */
    struct mr_account_changes libraries; /* for information: they decide nothing */
    struct mr_warnings warnings;
};

/* The mean PSS, if trees were compared: it leads what people read. Else NULL. */
const struct mr_change *mr_comparison_tree_pss(const struct mr_comparison *comparison);

void mr_comparison_free(struct mr_comparison *comparison);
