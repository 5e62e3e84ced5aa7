/*
 * The data that a chart shows. Its size is bounded, however long the run. Each function that
 * returns an int returns 0 or -ENOMEM.
 */
#pragma once

#include "analyze/compare/runs.h"
#include "analyze/curve/area.h"
#include "analyze/curve/processes.h"

/* Sizes are bytes, and may be negative in a difference. A NaN total opens a gap. */
struct mr_chart_sample {
    int64_t time;
    double total;
    double categories[MR_CATEGORY_COUNT]; /* the layers of a stack; a line does not use them */
};

/* Lines join the samples. The one before a gap holds until the gap, and the list ends with one. */
#define MR_CHART_SAMPLES_MAX 8192
struct mr_chart_samples {
    struct mr_chart_sample *items;
    size_t count, capacity;
    int64_t step; /* If not 0, only the lowest and the highest of each such step were kept. */
};

/* The start of a phase, or something that happened once. */
struct mr_chart_mark {
    int64_t time;
    char label[MR_PHASE_NAME_BYTES]; /* raw bytes */
};

struct mr_chart_marks {
    struct mr_chart_mark *items;
    size_t count, capacity;
};

/* One round of disclaim or one trim; or in a long run the sums of `count`, from `time` to `end`. */
struct mr_chart_bar {
    int64_t time, end;
    uint64_t count;
    uint64_t idle;             /* how many rounds were held back, or trims not measured */
    struct mr_traffic traffic; /* What trims released is `paged_out`. */
};

/* A row of bars below the chart. */
#define MR_CHART_BARS_MAX 512
struct mr_chart_lane {
    struct mr_chart_bar *items;
    size_t count, capacity;
    int64_t step; /* If not 0, there is at most one bar in each such step. */
};

/* Zero it to start. Every list is in time order. */
struct mr_chart {
    int64_t duration;
    enum mr_metric metric;         /* MR_RSS, or for a tree MR_PSS */
    struct mr_chart_samples line;  /* its total: RSS from light samples, PSS from heavy ones */
    struct mr_chart_samples stack; /* its categories, from heavy samples */
    int64_t peak_time;
    double peak; /* 0 if there is none to show */
    struct mr_chart_marks phases, marks;
    struct mr_chart_lane rounds, trims;
    size_t runs; /* in a comparison, the number of runs that it is the mean of */
};

/* Samples and bars come in time order, and marks in any. */
int mr_chart_add_sample(struct mr_chart_samples *samples, const struct mr_chart_sample *sample);
int mr_chart_add_bar(struct mr_chart_lane *lane, int64_t time, bool idle,
                     struct mr_traffic traffic);
int mr_chart_add_mark(struct mr_chart_marks *marks, int64_t time, const char *label);

/* Ends the samples at the chart's duration. Call it once. */
int mr_chart_close(struct mr_chart *chart);

bool mr_chart_has_layer(const struct mr_chart *chart, int layer);
void mr_chart_free(struct mr_chart *chart);

/* Makes the chart of one run from its events. Zero it to start. */
struct mr_chart_builder {
    struct mr_chart chart; /* Its duration is the time of the latest event. */

    /* These replace the chart's lists if, at the end, PSS is the run's headline metric. */
    struct mr_chart_samples pss_line, pss_stack;

    struct mr_tree_sum tree;
    struct mr_area light_rss;
    struct mr_last_heavy last_heavy;
};

int mr_chart_builder_add_event(struct mr_chart_builder *builder, const struct mr_event *event);

/* Completes `chart`. Call it once, with the report of the same events. */
int mr_chart_builder_finish(struct mr_chart_builder *builder, const struct mr_report *report);
void mr_chart_builder_free(struct mr_chart_builder *builder);

/* The mean chart of each side's runs, and new minus base, all on one axis of time. */
struct mr_chart_sides {
    bool drawn; /* false if a side has no timelines: only recordings and live runs have them */
    struct mr_chart base, new, difference;
};

int mr_chart_sides_make(struct mr_chart_sides *sides, const struct mr_runs *base,
                        const struct mr_runs *new);
void mr_chart_sides_free(struct mr_chart_sides *sides);
