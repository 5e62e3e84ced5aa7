/* Decides whether memory got worse. */
#pragma once

#include "analyze/allocations/difference.h"
#include "base/units.h"

/* The greatest of its gates' verdicts is the comparison's. */
enum mr_verdict {
    MR_UNCHANGED,
    MR_IMPROVED,
    MR_INCONCLUSIVE,
    MR_REGRESSED,
    MR_VERDICT_COUNT
};

extern const char *const mr_verdict_names[MR_VERDICT_COUNT];

/* Why memory rose or fell. */
enum mr_cause {
    MR_CAUSE_UNKNOWN,
    MR_CAUSE_KEEPS_MORE, /* the live heap or malloc's bytes in use moved */
    MR_CAUSE_KEEPS_LESS,
    MR_CAUSE_RUNTIME_SIZING, /* the room that a collector or malloc keeps around those moved */
    MR_CAUSE_COUNT,
};

extern const char *const mr_cause_names[MR_CAUSE_COUNT]; /* NULL for MR_CAUSE_UNKNOWN */

/* Anything that is not known is NaN. */
struct mr_change {
    struct mr_figure figure;
    struct mr_spread base, new;
    double difference, low, high; /* new less base, with its confidence interval, in the unit */
    double threshold;             /* a smaller difference does not matter; in the unit */
    enum mr_verdict verdict;
    bool gates;        /* its verdict counts toward the whole */
    bool named;        /* the user asked for it */
    bool incomparable; /* the figure counts different things on the two sides */
    bool inexact;      /* a live heap that is not from full collections of one kind in all runs */
    size_t more_runs;  /* needed on each side to decide it; 0 if that is not known */
};

/* Metrics, counters, categories with the largest difference first, then the score. */
struct mr_changes {
    struct mr_change *items;
    size_t count, capacity;
};

/* Two sets of runs, compared: plain data, for the outputs. Zero it to start. */
struct mr_comparison {
    const struct mr_runs *base, *new; /* not owned */
    enum mr_verdict verdict;
    enum mr_cause cause;
    bool passes;
    bool unmeasured;      /* it does not pass because a gate was not measured */
    bool may_hide_growth; /* memory may have moved to where it was not measured */
    size_t more_runs;
    struct mr_changes changes;
    bool tracked;                        /* on both sides */
    struct mr_account_changes libraries; /* for information: they decide nothing */
    struct mr_warnings warnings;
    const struct mr_sequence
        *sequence; /* of the results between the two sides, or NULL; not owned */
};

/* Returns the change in that figure, or NULL. */
const struct mr_change *mr_comparison_find(const struct mr_comparison *comparison,
                                           const struct mr_figure *figure);

/* Returns the change in mean PSS if trees were compared, as it then leads the text; or NULL. */
const struct mr_change *mr_comparison_tree_pss(const struct mr_comparison *comparison);

void mr_comparison_free(struct mr_comparison *comparison);

#define MR_GATES_MAX 64

/* A difference matters only if it passes both. */
#define MR_THRESHOLD_RELATIVE 0.05
#define MR_THRESHOLD_ABSOLUTE (512 * MR_KIB)
#define MR_THRESHOLD_LIVE_HEAP                                         \
    (64 * MR_KIB) /* in its place: whole pages do not blur that figure \
                   */

struct mr_compare_options {
    double relative;
    uint64_t absolute, absolute_of_live_heap;
    struct mr_figure gates[MR_GATES_MAX]; /* with none, the default gates */
    size_t gate_count;
    bool fail_inconclusive;
};

#define MR_COMPARE_DEFAULT                                                    \
    {                                                                         \
        .relative = MR_THRESHOLD_RELATIVE, .absolute = MR_THRESHOLD_ABSOLUTE, \
        .absolute_of_live_heap = MR_THRESHOLD_LIVE_HEAP                       \
    }

/* Replaces `comparison`, which then points at the two sides. 0 or -ENOMEM. */
int mr_compare(struct mr_comparison *comparison, const struct mr_runs *base,
               const struct mr_runs *new, const struct mr_compare_options *options);

/*
 * Returns true if `bench --max-runs` tests its verdict after this many runs a side. Each look costs
 * a part of the false alarms, so they grow further apart.
 */
bool mr_runs_are_a_look(size_t runs, size_t max_runs);

/* Returns false if more runs could change the verdict. */
static inline bool mr_comparison_is_settled(const struct mr_comparison *comparison)
{
    return comparison->verdict != MR_INCONCLUSIVE || comparison->unmeasured;
}

/*
 * For charts. A category that is null in a run has its memory in `unknown` there, so this moves it
 * to `unknown` in `sizes` too. Otherwise one side would seem to have lost it.
 */
void mr_sides_fold_null_categories(const struct mr_runs *base, const struct mr_runs *new,
                                   double sizes[MR_CATEGORY_COUNT]);

/* Returns true for a metric that most programs never use, and that older results may lack. */
static inline bool mr_figure_is_optional(const struct mr_figure *figure)
{
    return figure->subject == MR_SUBJECT_METRIC && mr_metrics[figure->index].hidden_if_zero;
}

/*
 * Returns true for a default gate that counts only with a clear verdict. A total contains it, and
 * it is often noisy: a category, or malloc's bytes in use.
 */
static inline bool mr_change_is_part(const struct mr_change *change)
{
    return !change->named && (change->figure.subject == MR_SUBJECT_CATEGORY ||
                              mr_figure_equals(&change->figure, &MR_MALLOC_IN_USE_FIGURE));
}

/*
 * The steps of mr_compare(). The first lists the figures with their spreads, says which of them
 * gate, and warns of gates that were not measured. The second gives each its verdict.
 */
int mr_comparison_list_figures(struct mr_comparison *comparison,
                               const struct mr_compare_options *options);
void mr_comparison_decide(struct mr_comparison *comparison,
                          const struct mr_compare_options *options);
enum mr_cause mr_comparison_find_cause(const struct mr_comparison *comparison);
