/* What a chart shows: plain data of bounded size, however long the run. */
#pragma once

#include "analyze/chart/chart_lane.h"
#include "analyze/compare/runs.h"

/* Sizes are bytes, and may be negative in a difference. A NaN total opens a gap. */
struct mr_chart_sample {
    int64_t time;
    double total;
    double categories[MR_CATEGORY_COUNT]; /* in a stack only */
};

/* Straight lines join the samples, and one before a gap holds until it. The last is a gap. */
#define MR_CHART_SAMPLES_MAX 8192
struct mr_chart_samples {
    struct mr_chart_sample *items;
    size_t count, capacity;
    int64_t step; /* if not 0, only the lowest and the highest of each such step were kept */
};

/* Something that happened at one moment; or `count` such things, too close to tell apart. */
struct mr_chart_mark {
    int64_t time;
    size_t count;
    char label[MR_PHASE_NAME_BYTES]; /* raw bytes; of the first */
};

#define MR_CHART_MARKS_MAX 1024
struct mr_chart_marks {
    struct mr_chart_mark *items;
    size_t count, capacity;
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
    size_t runs; /* whose mean it is */
};

/* Here and below, an int is 0 or -ENOMEM. Samples come in time order, and marks in any. */
int mr_chart_add_sample(struct mr_chart_samples *samples, const struct mr_chart_sample *sample);
int mr_chart_add_mark(struct mr_chart_marks *marks, int64_t time, const char *label);

/* Ends the samples at the chart's duration. Call it once. */
int mr_chart_close(struct mr_chart *chart);

bool mr_chart_shows(const struct mr_chart *chart, enum mr_category category);
void mr_chart_free(struct mr_chart *chart);

/* Makes the chart of one run from its events. */
struct mr_charting;

int mr_charting_new(struct mr_charting **charting);
int mr_charting_take(struct mr_charting *charting, const struct mr_event *event);

/* Call it once, with the report of the same events. The chart stays the charting's. */
int mr_charting_finish(struct mr_charting *charting, const struct mr_report *report,
                       const struct mr_chart **chart);
void mr_charting_freep(struct mr_charting **charting);

/* The mean shape of each side's runs, and new less base, all on one axis of time. */
struct mr_chart_sides {
    bool drawn; /* false if a side has no timelines: only recordings and live runs have them */
    struct mr_chart base, new, difference;
};

int mr_chart_sides_make(struct mr_chart_sides *sides, const struct mr_runs *base,
                        const struct mr_runs *new);
void mr_chart_sides_free(struct mr_chart_sides *sides);
