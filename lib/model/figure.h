/* A figure is one number of a run, as --max and --metric name it: [PHASE:]NAME.STAT or "score". */
#pragma once

#include "base/error.h"
#include "model/counter.h"
#include "model/metric.h"

#define MR_PHASE_NAME_BYTES 64

enum mr_statistic {
    MR_MEAN,
    MR_PEAK,
    MR_P50,
    MR_P95,
    MR_LAST,
    MR_AUC,
    MR_GROWTH,
    MR_STATISTIC_COUNT
};

extern const char *const mr_statistic_names[MR_STATISTIC_COUNT];

enum mr_subject {
    MR_SUBJECT_METRIC,
    MR_SUBJECT_COUNTER,
    MR_SUBJECT_CATEGORY, /* its RSS */
    MR_SUBJECT_WORKING_SET,
    MR_SUBJECT_SCORE, /* the one figure where more is better; it has no phase or statistic */
};

enum mr_unit {
    MR_UNIT_BYTES,
    MR_UNIT_BYTE_SECONDS,
    MR_UNIT_BYTES_A_SECOND,
    MR_UNIT_SCORE
};

struct mr_figure {
    char phase[MR_PHASE_NAME_BYTES]; /* "" for the whole run */
    enum mr_subject subject;
    int index; /* an mr_metric, an mr_common_counter, an mr_category, or else 0 */
    enum mr_statistic statistic;
};

/* The live heap at the end of the run. "heap_live" alone names it too. */
#define MR_LIVE_HEAP_FIGURE \
    ((struct mr_figure){.subject = MR_SUBJECT_COUNTER, .index = MR_HEAP_LIVE, .statistic = MR_LAST})

#define MR_MALLOC_IN_USE_FIGURE \
    ((struct mr_figure){.subject = MR_SUBJECT_COUNTER, .index = MR_MALLOC_IN_USE})

/* Returns 0, or -EINVAL with a message that lists the valid names. */
int mr_figure_parse(struct mr_figure *figure, const char *text, struct mr_error *error);

/* Returned by value, for use within one expression. The phase's name is raw text. */
struct mr_figure_name {
    char text[MR_PHASE_NAME_BYTES + 32];
};

struct mr_figure_name mr_figure_name(const struct mr_figure *figure);
bool mr_figure_equals(const struct mr_figure *a, const struct mr_figure *b);
bool mr_figure_is_live_heap(const struct mr_figure *figure); /* in any phase, by any statistic */
enum mr_unit mr_figure_unit(const struct mr_figure *figure);
