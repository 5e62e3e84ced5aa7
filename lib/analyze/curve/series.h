/* The statistics and the shape of one size over time, by the rules of area.h. */
#pragma once

#include "analyze/curve/area.h"
#include "analyze/report.h"

/* A least-squares line, kept as moments about the means so that a long run loses no digits. */
struct mr_trend {
    double seconds;
    double mean_time, mean_bytes;
    double time_time, time_bytes;
};

/*
 * How long a size spent at each level. There are 128 buckets to a doubling, so one is under 0.8%
 * wide, and only those that were visited take memory.
 */
struct mr_histogram {
    struct mr_bucket *items; /* the lowest first */
    size_t count, capacity;
};

/* Zero it to start, and set `area.time` if it starts later than the run. */
struct mr_series {
    struct mr_area area;
    int64_t confirmed; /* Set it to the latest time at which the last sample was still true. */
    uint64_t first, peak;
    struct mr_trend trend;
    struct mr_histogram levels;
};

/* A series that also keeps a timeline, in steps that merge in pairs as the run goes on. */
struct mr_curve {
    struct mr_series series;
    unsigned doublings; /* of the step, from a microsecond */
    struct mr_curve_step {
        double area; /* byte-nanoseconds */
        int64_t time;
    } steps[MR_TIMELINE_MAX];
};

/* These take the arguments of mr_area_add(), and return 0 or -ENOMEM. */
int mr_series_add(struct mr_series *series, int64_t time, uint64_t bytes, double progress);
int mr_curve_add(struct mr_curve *curve, int64_t time, uint64_t bytes, double progress);

/* These give the figures as if the run ended at `end`. Curves of one run get the same steps. */
int64_t mr_series_gap_time(const struct mr_series *series, int64_t end); /* 0 unless measured */
struct mr_stats mr_series_stats(const struct mr_series *series, int64_t end);
void mr_curve_timeline(const struct mr_curve *curve, int64_t end, struct mr_timeline *timeline);

void mr_series_free(struct mr_series *series);
