#include "analyze/curve/series.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/containers.h"
#include "base/units.h"

/* A bucket holds the sizes that agree in their eight leading bits. */
#define SIGNIFICANT_BITS 8

struct mr_bucket {
    uint64_t bytes; /* the size that stands for the bucket */
    int64_t time;
    int64_t lead; /* the time at `bytes`, less that at the bucket's other sizes */
};

static uint64_t bucket_floor(uint64_t bytes)
{
    int spare = 64 - __builtin_clzll(bytes | 1) - SIGNIFICANT_BITS;

    return spare > 0 ? bytes >> spare << spare : bytes;
}

/*
 * Picks the size that stands for a bucket by Boyer and Moore's majority vote, so that a plateau is
 * reported exactly.
 */
static void elect_size(struct mr_bucket *bucket, uint64_t bytes, int64_t time)
{
    bucket->lead += bytes == bucket->bytes ? time : -time;
    if (bucket->lead < 0) {
        bucket->bytes = bytes;
        bucket->lead = -bucket->lead;
    }
}

static inline int histogram_add(struct mr_histogram *histogram, uint64_t bytes, int64_t time)
{
    if (time <= 0)
        return 0;

    const uint64_t lowest = bucket_floor(bytes);
    const size_t at = MR_SEEK(bucket, histogram, bucket->bytes >= lowest);
    if (at == histogram->count || bucket_floor(histogram->items[at].bytes) != lowest) {
        if (!MR_RESERVE(histogram, histogram->count + 1))
            return -ENOMEM;
        memmove(&histogram->items[at + 1], &histogram->items[at],
                (histogram->count - at) * sizeof(struct mr_bucket));
        histogram->items[at] = (struct mr_bucket){.bytes = bytes};
        histogram->count++;
    }
    elect_size(&histogram->items[at], bytes, time);
    histogram->items[at].time += time;
    return 0;
}

/* Returns the size that was not exceeded for `share` of the time. It is always a sample's size. */
static uint64_t quantile_of(const struct mr_series *series, int64_t end, double share)
{
    const int64_t covered = mr_area_covered_until(&series->area, end);
    const double wanted = share * (double)covered;
    const uint64_t held = series->area.last;
    int64_t held_time = covered - series->area.covered;
    int64_t below = 0;

    MR_FOR_EACH(bucket, &series->levels) {
        if (held <= bucket->bytes) {
            below += held_time;
            held_time = 0;
            if ((double)below >= wanted)
                return held;
        }
        below += bucket->time;
        if ((double)below >= wanted)
            return bucket->bytes;
    }
    return held;
}

/* Merges the stretch's own moments with those so far. A line's variance is its extent² / 12. */
static void trend_add(struct mr_trend *trend, const struct mr_stretch *stretch)
{
    double seconds = mr_clock_seconds(stretch->end - stretch->start);
    double rise = (double)stretch->to - (double)stretch->from;
    double later = mr_clock_seconds(stretch->start) + seconds / 2 - trend->mean_time;
    double higher = ((double)stretch->from + (double)stretch->to) / 2 - trend->mean_bytes;
    double share = seconds / (trend->seconds + seconds);

    trend->time_time += seconds * seconds * seconds / 12 + trend->seconds * share * later * later;
    trend->time_bytes += seconds * seconds * rise / 12 + trend->seconds * share * later * higher;
    trend->mean_time += share * later;
    trend->mean_bytes += share * higher;
    trend->seconds += seconds;
}

static int64_t step_of(const struct mr_curve *curve)
{
    return MR_MICROSECOND << curve->doublings;
}

static void widen_steps(struct mr_curve *curve, int64_t end)
{
    const size_t half = MR_TIMELINE_MAX / 2;

    for (; end > step_of(curve) * MR_TIMELINE_MAX; curve->doublings++) {
        for (size_t i = 0; i < half; i++) {
            const struct mr_curve_step *pair = &curve->steps[2 * i];

            curve->steps[i] =
                (struct mr_curve_step){pair[0].area + pair[1].area, pair[0].time + pair[1].time};
        }
        memset(&curve->steps[half], 0, half * sizeof(curve->steps[0]));
    }
}

static void add_to_steps(struct mr_curve *curve, const struct mr_stretch *stretch)
{
    widen_steps(curve, stretch->end);

    int64_t step = step_of(curve);
    double rise = (double)stretch->to - (double)stretch->from;
    for (int64_t at = stretch->start; at < stretch->end;) {
        int64_t time = MR_MIN(step - at % step, stretch->end - at);
        double middle = (double)(at - stretch->start) + (double)time / 2;
        double mean =
            (double)stretch->from + rise * middle / (double)(stretch->end - stretch->start);

        curve->steps[at / step].area += mean * (double)time;
        curve->steps[at / step].time += time;
        at += time;
    }
}

/* `curve` is the one that holds the series, or NULL. */
static int add_sample(struct mr_series *series, struct mr_curve *curve, int64_t time,
                      uint64_t bytes, double progress)
{
    if (!series->area.measured)
        series->first = bytes;
    if (bytes != MR_ABSENT)
        series->peak = MR_MAX(series->peak, bytes);

    const struct mr_stretches added = mr_area_add(&series->area, time, bytes, progress);

    for (size_t i = 0; i < added.count; i++) {
        const struct mr_stretch *stretch = &added.items[i];
        const int64_t length = stretch->end - stretch->start;
        const int64_t at_start = stretch->from == stretch->to ? length : length / 2;

        /* A size that is only held says nothing about growth, and would flatten it. */
        if (!stretch->held)
            trend_add(&series->trend, stretch);
        if (curve)
            add_to_steps(curve, stretch);
        if (histogram_add(&series->levels, stretch->from, at_start) < 0 ||
            histogram_add(&series->levels, stretch->to, length - at_start) < 0)
            return -ENOMEM;
    }
    return 0;
}

static bool is_confirmed(const struct mr_series *series)
{
    return series->confirmed > series->area.time && mr_area_level(&series->area) != MR_ABSENT;
}

int mr_series_add(struct mr_series *series, int64_t time, uint64_t bytes, double progress)
{
    if (is_confirmed(series) &&
        add_sample(series, NULL, series->confirmed, series->area.last, MR_PROGRESS_LINEAR) < 0)
        return -ENOMEM;
    return add_sample(series, NULL, time, bytes, progress);
}

int mr_curve_add(struct mr_curve *curve, int64_t time, uint64_t bytes, double progress)
{
    return add_sample(&curve->series, curve, time, bytes, progress);
}

int64_t mr_series_gap_time(const struct mr_series *series, int64_t end)
{
    const struct mr_area *area = &series->area;

    return area->measured ? area->gaps + (area->in_gap ? end - area->time : 0) : 0;
}

static struct mr_stretch held_until(const struct mr_area *area, int64_t end)
{
    return (struct mr_stretch){area->time, end, area->last, area->last, true};
}

struct mr_stats mr_series_stats(const struct mr_series *series, int64_t end)
{
    if (!series->area.measured)
        return (struct mr_stats){0};

    const struct mr_stretch confirmed = held_until(&series->area, series->confirmed);
    struct mr_trend trend = series->trend;

    if (is_confirmed(series))
        trend_add(&trend, &confirmed);

    double seconds = mr_clock_seconds(mr_area_covered_until(&series->area, end));
    double gap = mr_clock_seconds(mr_series_gap_time(series, end));
    uint64_t mean = mr_area_mean(&series->area, end);

    return (struct mr_stats){
        .measured = true,
        .coverage = gap > 0 ? seconds / (seconds + gap) : 1,
        .area = mr_area_until(&series->area, end),
        .growth = trend.time_time > 0 ? trend.time_bytes / trend.time_time : (double)NAN,
        .mean = MR_MIN(mean, series->peak),
        .peak = series->peak,
        .p50 = quantile_of(series, end, 0.50),
        .p95 = quantile_of(series, end, 0.95),
        .first = series->first,
        .last = series->area.last,
    };
}

void mr_curve_timeline(const struct mr_curve *curve, int64_t end, struct mr_timeline *timeline)
{
    *timeline = (struct mr_timeline){0};
    if (!curve->series.area.measured)
        return;

    const struct mr_stretch rest = held_until(&curve->series.area, end);
    struct mr_curve closed = *curve;

    widen_steps(&closed, end);
    if (!curve->series.area.in_gap)
        add_to_steps(&closed, &rest);
    timeline->step = step_of(&closed);
    timeline->count = (size_t)((end + timeline->step - 1) / timeline->step);
    for (size_t i = 0; i < timeline->count; i++) {
        const struct mr_curve_step *step = &closed.steps[i];

        timeline->bytes[i] =
            step->time ? (uint64_t)round(fmax(step->area, 0) / (double)step->time) : MR_ABSENT;
    }
}

void mr_series_free(struct mr_series *series)
{
    free(series->levels.items);
    series->levels = (struct mr_histogram){0};
}
