/*
 * One size over time: straight lines from sample to sample. The first sample reaches back to the
 * series' start, and the last on to its end. An absent sample opens a gap, which lasts until the
 * next real one and counts in no figure.
 */
#pragma once

#include "analyze/chart/outline.h"
#include "analyze/curve/histogram.h"

/* A least-squares line, kept as moments about the means so that a long run loses no digits. */
struct mr_trend {
    double seconds;
    double mean_time, mean_bytes;
    double time_time, time_bytes;
};

/* Zero it to start; then set `time` if it starts later than the run, and `outline` if wanted. */
struct mr_series {
    struct mr_outline *outline; /* not owned */
    int64_t time;               /* of the last sample */
    int64_t confirmed;          /* the last sample was still true then */
    bool measured;
    bool in_gap;
    int64_t gap_time; /* up to the last sample */
    uint64_t first, last, peak;
    double area; /* byte-seconds, up to the last sample */
    struct mr_trend trend;
    struct mr_histogram levels;
};

/* Times never go back. `bytes` may be MR_ABSENT. 0 or -ENOMEM. */
int mr_series_add(struct mr_series *series, int64_t time, uint64_t bytes);

/*
 * The same, for a size whose mean since the last sample is known to lie `progress` (0 to 1) of the
 * way from the old size to the new. A straight line has one half.
 */
int mr_series_add_bent(struct mr_series *series, int64_t time, uint64_t bytes, double progress);

/* As good as the last sample again, at `time`. Only the latest such call matters. */
static inline void mr_series_confirm(struct mr_series *series, int64_t time)
{
    series->confirmed = time;
}

/* These tell how the series would stand if it ended at `end`. */
double mr_series_area(const struct mr_series *series, int64_t end);
int64_t mr_series_gap_time(const struct mr_series *series, int64_t end); /* 0 unless measured */
struct mr_stats mr_series_stats(const struct mr_series *series, int64_t end);
void mr_series_timeline(const struct mr_series *series, int64_t end, struct mr_timeline *timeline);

void mr_series_free(struct mr_series *series);
