#include "analyze/curve/series.h"

#include <math.h>

#include "base/clock.h"
#include "base/units.h"

static double mean_of(const struct mr_stretch *stretch)
{
    return ((double)stretch->from + (double)stretch->to) / 2;
}

/* Merges the stretch's own moments with those so far. A line's variance is its extent² / 12. */
static void trend_add(struct mr_trend *trend, const struct mr_stretch *stretch)
{
    double seconds = mr_clock_seconds(stretch->end - stretch->start);
    if (seconds <= 0)
        return;

    double rise = (double)stretch->to - (double)stretch->from;
    double later = mr_clock_seconds(stretch->start) + seconds / 2 - trend->mean_time;
    double higher = mean_of(stretch) - trend->mean_bytes;
    double share = seconds / (trend->seconds + seconds);

    trend->time_time += seconds * seconds * seconds / 12 + trend->seconds * share * later * later;
    trend->time_bytes += seconds * seconds * rise / 12 + trend->seconds * share * later * higher;
    trend->mean_time += share * later;
    trend->mean_bytes += share * higher;
    trend->seconds += seconds;
}

static int count_stretch(struct mr_series *series, const struct mr_stretch *stretch)
{
    int64_t time = stretch->end - stretch->start;

    series->area += mean_of(stretch) * mr_clock_seconds(time);
    if (series->outline)
        mr_outline_add(series->outline, stretch);

    int result = mr_histogram_add(&series->levels, stretch->from, time / 2);
    return result < 0 ? result : mr_histogram_add(&series->levels, stretch->to, time - time / 2);
}

static int extend(struct mr_series *series, int64_t time, uint64_t bytes)
{
    bool absent = bytes == MR_ABSENT;
    struct mr_stretch stretch = {
        .start = series->time,
        .end = time,
        .from = series->measured ? series->last : bytes,
        .to = absent ? series->last : bytes,
    };
    int result = 0;

    if (series->in_gap || stretch.from == MR_ABSENT) {
        series->gap_time += time - series->time;
    } else {
        result = count_stretch(series, &stretch);
        /* A size that is only held says nothing about growth, and would flatten it. */
        if (series->measured && !absent)
            trend_add(&series->trend, &stretch);
    }

    series->time = time;
    series->in_gap = absent;
    if (!absent) {
        if (!series->measured)
            series->first = bytes;
        series->measured = true;
        series->last = bytes;
        series->peak = MR_MAX(series->peak, bytes);
    }
    return result;
}

static bool is_confirmed(const struct mr_series *series)
{
    return series->measured && !series->in_gap && series->confirmed > series->time;
}

int mr_series_add(struct mr_series *series, int64_t time, uint64_t bytes)
{
    int result = is_confirmed(series) ? extend(series, series->confirmed, series->last) : 0;

    return result < 0 ? result : extend(series, time, bytes);
}

/* One knee gives the wanted mean: level and then a ramp, or a ramp and then level. */
int mr_series_add_bent(struct mr_series *series, int64_t time, uint64_t bytes, double progress)
{
    if (series->measured && !series->in_gap && bytes != MR_ABSENT && bytes != series->last) {
        int64_t span = time - series->time;
        int64_t level = (int64_t)(fabs(1 - 2 * progress) * (double)span);

        level = MR_MIN(level, span);
        int result = progress < 0.5 ? mr_series_add(series, series->time + level, series->last)
                                    : mr_series_add(series, time - level, bytes);
        if (result < 0)
            return result;
    }
    return mr_series_add(series, time, bytes);
}

/* For how long the last sample still holds. */
static int64_t held_time(const struct mr_series *series, int64_t end)
{
    return series->measured && !series->in_gap ? end - series->time : 0;
}

double mr_series_area(const struct mr_series *series, int64_t end)
{
    return series->area + (double)series->last * mr_clock_seconds(held_time(series, end));
}

int64_t mr_series_gap_time(const struct mr_series *series, int64_t end)
{
    if (!series->measured)
        return 0;
    return series->gap_time + (series->in_gap ? end - series->time : 0);
}

struct mr_stats mr_series_stats(const struct mr_series *series, int64_t end)
{
    if (!series->measured)
        return (struct mr_stats){0};

    struct mr_trend trend = series->trend;
    if (is_confirmed(series))
        trend_add(&trend, &(struct mr_stretch){series->time, series->confirmed, series->last,
                                               series->last});

    int64_t held = held_time(series, end);
    double seconds = mr_clock_seconds(series->levels.time + held);
    double gap = mr_clock_seconds(mr_series_gap_time(series, end));
    double area = mr_series_area(series, end);
    uint64_t mean = seconds > 0 ? (uint64_t)round(area / seconds) : series->last;

    return (struct mr_stats){
        .measured = true,
        .coverage = gap > 0 ? seconds / (seconds + gap) : 1,
        .area = area,
        .growth = trend.time_time > 0 ? trend.time_bytes / trend.time_time : (double)NAN,
        .mean = MR_MIN(mean, series->peak),
        .peak = series->peak,
        .p50 = mr_histogram_quantile(&series->levels, 0.50, series->last, held),
        .p95 = mr_histogram_quantile(&series->levels, 0.95, series->last, held),
        .first = series->first,
        .last = series->last,
    };
}

void mr_series_timeline(const struct mr_series *series, int64_t end, struct mr_timeline *timeline)
{
    *timeline = (struct mr_timeline){0};
    if (!series->measured || !series->outline)
        return;

    struct mr_outline outline = *series->outline;
    if (!series->in_gap)
        mr_outline_add(&outline,
                       &(struct mr_stretch){series->time, end, series->last, series->last});
    mr_outline_timeline(&outline, end, timeline);
}

void mr_series_free(struct mr_series *series)
{
    mr_histogram_free(&series->levels);
}
