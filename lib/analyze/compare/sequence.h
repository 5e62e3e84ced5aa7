/*
 * Three or more results in order, such as one for each commit. Their comparison is of the last with
 * the first. This adds the values in between, and where each gate moved.
 */
#pragma once

#include "analyze/compare/compare.h"
#include "analyze/compare/moves.h"

#define MR_SEQUENCE_STEPS_MAX 1000

struct mr_sequence_step {
    const char *name; /* raw text, and not owned */
    size_t run_count;
};

/* One gate over all the steps. */
struct mr_sequence_series {
    const struct mr_change *change; /* of the comparison */
    double *values;                 /* the mean of each step; NaN where it was not measured */
    struct mr_moves moves;
    double squared_errors; /* of the means, summed over the `repeated` steps */
    size_t repeated;       /* those that have several runs */
};

/* Zero it to start. It keeps no runs, so a long sequence takes little memory. */
struct mr_sequence {
    struct mr_sequence_step *steps;
    size_t step_count;
    struct mr_sequence_series *items;
    size_t count, capacity;
};

/* Fills in the first and the last step. The comparison must outlive the sequence. 0 or -ENOMEM. */
int mr_sequence_begin(struct mr_sequence *sequence, const struct mr_comparison *comparison,
                      size_t step_count);

/* Fills in one of the other steps. Its warnings go to the comparison. */
void mr_sequence_add(struct mr_sequence *sequence, struct mr_comparison *comparison, size_t step,
                     const struct mr_runs *runs);

/* Finds the moves, and makes the comparison point at the sequence. 0 or -ENOMEM. */
int mr_sequence_finish(struct mr_sequence *sequence, struct mr_comparison *comparison);

void mr_sequence_free(struct mr_sequence *sequence);

/* Returns true for a series that is worth a chart: the first, and each that moved or regressed. */
bool mr_sequence_shows(const struct mr_sequence *sequence, const struct mr_sequence_series *series);

/* Returns a chart's scale. It spans at least the threshold, so that noise does not look large. */
struct mr_value_range {
    double low, high;
};

struct mr_value_range mr_sequence_range(const struct mr_sequence *sequence,
                                        const struct mr_sequence_series *series);
