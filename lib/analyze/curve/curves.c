#include "analyze/curve/curves.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/units.h"

/* Below this share of RSS, the counters and a page walk may disagree by as much as it moved. */
#define BARELY_MOVED 0.01

void mr_curves_init(struct mr_curves *curves)
{
    memset(curves, 0, sizeof(*curves));
    curves->light_rss.outline = &curves->light_rss_outline;
    curves->light_swap.outline = &curves->light_swap_outline;
    for (int i = 0; i < MR_METRIC_COUNT; i++)
        curves->heavy[i].outline = &curves->heavy_outlines[i];
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        curves->categories[i].rss.outline = &curves->categories[i].outline;
        curves->categories[i].pss.outline = &curves->categories[i].pss_outline;
    }
}

int mr_curves_add_light(struct mr_curves *curves, int64_t time, uint64_t rss, uint64_t swap)
{
    int result = mr_series_add(&curves->light_rss, time, rss);

    return result < 0 ? result : mr_series_add(&curves->light_swap, time, swap);
}

double mr_curves_progress(uint64_t before, uint64_t now, double light_area, int64_t time)
{
    const double rise = (double)now - (double)before;

    if (before == MR_ABSENT || now == MR_ABSENT || time == 0 ||
        fabs(rise) <= BARELY_MOVED * (double)now)
        return 0.5;
    return fmin(fmax((light_area / mr_clock_seconds(time) - (double)before) / rise, 0), 1);
}

static uint64_t level_of(const struct mr_series *series)
{
    return series->measured && !series->in_gap ? series->last : MR_ABSENT;
}

static double progress_to(const struct mr_curves *curves, int64_t time, uint64_t rss)
{
    const struct mr_series *before = &curves->heavy[MR_RSS];
    const struct mr_series *light = &curves->light_rss;

    if (level_of(light) == MR_ABSENT)
        return 0.5;
    return mr_curves_progress(level_of(before), rss,
                              mr_series_area(light, time) - curves->light_area,
                              time - before->time);
}

static int add_usage(struct mr_category_curves *category, int64_t time,
                     const struct mr_usage *usage, double progress)
{
    int result = mr_series_add_bent(&category->rss, time, usage->rss, progress);

    if (result == 0)
        result = mr_series_add_bent(&category->pss, time, usage->pss, progress);
    if (result == 0)
        result = mr_series_add_bent(&category->swap, time, usage->swap, progress);
    return result;
}

int mr_curves_add_heavy(struct mr_curves *curves, int64_t time, const struct mr_heavy *heavy)
{
    const double progress = progress_to(curves, time, heavy->metrics[MR_RSS]);
    const bool measured = heavy->metrics[MR_RSS] != MR_ABSENT;

    curves->progress = progress;
    curves->light_area = mr_series_area(&curves->light_rss, time);

    int result = mr_series_add_bent(&curves->unreadable, time,
                                    measured ? heavy->unreadable : MR_ABSENT, progress);
    if (result == 0)
        result = mr_series_add_bent(&curves->unwalked, time, measured ? heavy->unwalked : MR_ABSENT,
                                    progress);
    for (int i = 0; i < MR_METRIC_COUNT && result == 0; i++)
        result = mr_series_add_bent(&curves->heavy[i], time, heavy->metrics[i], progress);
    for (int i = 0; i < MR_CATEGORY_COUNT && result == 0; i++) {
        const struct mr_usage usage = heavy->classified ? heavy->categories[i] : MR_USAGE_ABSENT;

        curves->categories[i].unrecognised |= heavy->classified && usage.rss == MR_ABSENT;
        result = add_usage(&curves->categories[i], time, &usage, progress);
    }
    return result;
}

void mr_curves_add_peak(struct mr_curves *curves, uint64_t rss)
{
    curves->peak = MR_MAX(curves->peak, rss);
}

/* The counters know RSS best, being read so often; but their swap leaves out shared memory. */
static const struct mr_series *source_of(const struct mr_curves *curves, enum mr_metric metric)
{
    if (metric == MR_RSS && curves->light_rss.measured)
        return &curves->light_rss;
    if (metric == MR_SWAP && !curves->heavy[MR_SWAP].measured)
        return &curves->light_swap;
    return &curves->heavy[metric];
}

static void raise_peak(struct mr_stats *stats, uint64_t bytes)
{
    stats->peak = MR_MAX(stats->peak, bytes);
}

static double share_of_rss(const struct mr_curves *curves, const struct mr_series *part,
                           int64_t end)
{
    const double whole = mr_series_area(&curves->heavy[MR_RSS], end);

    return whole > 0 ? fmin(mr_series_area(part, end) / whole, 1) : 0;
}

/* `missing` is the share of the tree's RSS that the series knows nothing of. */
static struct mr_stats stats_of(const struct mr_series *series, int64_t end, double missing)
{
    struct mr_stats stats = mr_series_stats(series, end);

    stats.coverage *= 1 - missing;
    return stats;
}

static void report_category(const struct mr_category_curves *from, int64_t end, double missing,
                            struct mr_category_report *category)
{
    const bool had_memory = from->rss.peak > 0 || from->swap.peak > 0;

    *category = (struct mr_category_report){.present = had_memory || from->unrecognised};
    /* It was empty only until its runtime started, as in the shell that ran it. */
    if (from->unrecognised && !had_memory && from->pss.peak == 0)
        return;
    category->rss = stats_of(&from->rss, end, missing);
    category->pss = stats_of(&from->pss, end, missing);
    category->swap = stats_of(&from->swap, end, missing);
    mr_series_timeline(&from->rss, end, &category->timeline);
    mr_series_timeline(&from->pss, end, &category->pss_timeline);
}

int64_t mr_curves_report(const struct mr_curves *curves, int64_t end,
                         struct mr_footprint *footprint)
{
    const double unreadable = share_of_rss(curves, &curves->unreadable, end);
    const double unwalked = fmin(unreadable + share_of_rss(curves, &curves->unwalked, end), 1);
    int64_t gap = mr_series_gap_time(&curves->categories[MR_UNKNOWN].rss, end);

    for (enum mr_metric i = 0; i < MR_METRIC_COUNT; i++) {
        const struct mr_series *series = source_of(curves, i);

        footprint->metrics[i] = stats_of(series, end, mr_metrics[i].status_key ? 0 : unreadable);
        mr_series_timeline(series, end, &footprint->timelines[i]);
        gap = MR_MAX(gap, mr_series_gap_time(series, end));
    }
    raise_peak(&footprint->metrics[MR_RSS], curves->heavy[MR_RSS].peak);
    raise_peak(&footprint->metrics[MR_RSS], curves->peak);
    raise_peak(&footprint->metrics[MR_SWAP], curves->light_swap.peak);
    footprint->unwalked = mr_series_stats(&curves->unwalked, end);
    footprint->missed_peak = curves->heavy[MR_RSS].measured
                                 ? footprint->metrics[MR_RSS].peak - curves->heavy[MR_RSS].peak
                                 : MR_ABSENT;

    footprint->classified = curves->categories[MR_UNKNOWN].rss.measured;
    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        report_category(&curves->categories[i], end, unwalked, &footprint->categories[i]);
    return gap;
}

void mr_curves_free(struct mr_curves *curves)
{
    mr_series_free(&curves->light_rss);
    mr_series_free(&curves->light_swap);
    mr_series_free(&curves->unreadable);
    mr_series_free(&curves->unwalked);
    for (int i = 0; i < MR_METRIC_COUNT; i++)
        mr_series_free(&curves->heavy[i]);
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        mr_series_free(&curves->categories[i].rss);
        mr_series_free(&curves->categories[i].pss);
        mr_series_free(&curves->categories[i].swap);
    }
}
