#include "analyze/curve/curves.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/containers.h"
#include "base/units.h"

int mr_curves_add_light(struct mr_curves *curves, int64_t time, uint64_t rss, uint64_t swap)
{
    return mr_curve_add(&curves->light_rss, time, rss, MR_PROGRESS_LINEAR)
               ?: mr_curve_add(&curves->light_swap, time, swap, MR_PROGRESS_LINEAR);
}

int mr_curves_add_heavy(struct mr_curves *curves, int64_t time, const struct mr_heavy *heavy)
{
    const bool measured = heavy->metrics[MR_RSS] != MR_ABSENT;
    const double progress = mr_heavy_progress(&curves->last_heavy, &curves->light_rss.series.area,
                                              time, heavy->metrics[MR_RSS]);
    const uint64_t unreadable = measured ? heavy->unreadable : MR_ABSENT;
    const uint64_t unwalked = measured ? heavy->unwalked : MR_ABSENT;

    curves->progress = progress;
    if (mr_series_add(&curves->unreadable, time, unreadable, progress) < 0 ||
        mr_series_add(&curves->unwalked, time, unwalked, progress) < 0)
        return -ENOMEM;
    for (int i = 0; i < MR_METRIC_COUNT; i++)
        if (mr_curve_add(&curves->heavy[i], time, heavy->metrics[i], progress) < 0)
            return -ENOMEM;
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        const struct mr_usage usage = heavy->classified ? heavy->categories[i] : MR_USAGE_ABSENT;
        struct mr_category_curves *category = &curves->categories[i];

        category->unrecognised |= heavy->classified && usage.rss == MR_ABSENT;
        if (mr_curve_add(&category->rss, time, usage.rss, progress) < 0 ||
            mr_curve_add(&category->pss, time, usage.pss, progress) < 0 ||
            mr_series_add(&category->swap, time, usage.swap, progress) < 0)
            return -ENOMEM;
    }
    return 0;
}

int mr_curves_add_cgroup(struct mr_curves *curves, int64_t time,
                         const struct mr_cgroup_sample *sample)
{
    for (int i = 0; i < MR_CGROUP_SIZE_COUNT; i++)
        if (mr_series_add(&curves->cgroup[i], time, sample->bytes[i], MR_PROGRESS_LINEAR) < 0)
            return -ENOMEM;
    return 0;
}

/*
 * Light samples give the best RSS, as they are frequent, but their swap leaves out shared memory.
 */
static const struct mr_curve *source_of(const struct mr_curves *curves, enum mr_metric metric)
{
    if (metric == MR_RSS && curves->light_rss.series.area.measured)
        return &curves->light_rss;
    if (metric == MR_SWAP && !curves->heavy[MR_SWAP].series.area.measured)
        return &curves->light_swap;
    return &curves->heavy[metric];
}

static double share_of_rss(const struct mr_curves *curves, const struct mr_series *part,
                           int64_t end)
{
    const double whole = mr_area_until(&curves->heavy[MR_RSS].series.area, end);

    return whole > 0 ? fmin(mr_area_until(&part->area, end) / whole, 1) : 0;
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
    const bool had_memory = from->rss.series.peak > 0 || from->swap.peak > 0;

    *category = (struct mr_category_report){.present = had_memory || from->unrecognised};
    /*
     * An unrecognised category may have had zeros before its runtime started. Those are no
     * measurement.
     */
    if (from->unrecognised && !had_memory && from->pss.series.peak == 0)
        return;
    category->rss = stats_of(&from->rss.series, end, missing);
    category->pss = stats_of(&from->pss.series, end, missing);
    category->swap = stats_of(&from->swap, end, missing);
    mr_curve_timeline(&from->rss, end, &category->timeline);
    mr_curve_timeline(&from->pss, end, &category->pss_timeline);
}

int64_t mr_curves_report(const struct mr_curves *curves, int64_t end,
                         struct mr_footprint *footprint)
{
    const double unreadable = share_of_rss(curves, &curves->unreadable, end);
    const double unwalked = fmin(unreadable + share_of_rss(curves, &curves->unwalked, end), 1);
    const struct mr_series *walked = &curves->heavy[MR_RSS].series;
    const struct mr_series *unknown = &curves->categories[MR_UNKNOWN].rss.series;
    struct mr_stats *rss = &footprint->metrics[MR_RSS], *swap = &footprint->metrics[MR_SWAP];
    int64_t gap = mr_series_gap_time(unknown, end);

    for (enum mr_metric i = 0; i < MR_METRIC_COUNT; i++) {
        const struct mr_curve *curve = source_of(curves, i);

        footprint->metrics[i] =
            stats_of(&curve->series, end, mr_metrics[i].status_key ? 0 : unreadable);
        mr_curve_timeline(curve, end, &footprint->timelines[i]);
        gap = MR_MAX(gap, mr_series_gap_time(&curve->series, end));
    }
    rss->peak = MR_MAX(rss->peak, MR_MAX(walked->peak, curves->peak));
    swap->peak = MR_MAX(swap->peak, curves->light_swap.series.peak);
    footprint->unwalked = mr_series_stats(&curves->unwalked, end);
    footprint->missed_peak = walked->area.measured ? rss->peak - walked->peak : MR_ABSENT;

    footprint->classified = unknown->area.measured;
    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        report_category(&curves->categories[i], end, unwalked, &footprint->categories[i]);
    for (int i = 0; i < MR_CGROUP_SIZE_COUNT; i++)
        footprint->cgroup[i] = mr_series_stats(&curves->cgroup[i], end);
    return gap;
}

void mr_curves_free(struct mr_curves *curves)
{
    mr_series_free(&curves->light_rss.series);
    mr_series_free(&curves->light_swap.series);
    mr_series_free(&curves->unreadable);
    mr_series_free(&curves->unwalked);
    for (int i = 0; i < MR_METRIC_COUNT; i++)
        mr_series_free(&curves->heavy[i].series);
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        mr_series_free(&curves->categories[i].rss.series);
        mr_series_free(&curves->categories[i].pss.series);
        mr_series_free(&curves->categories[i].swap);
    }
    for (int i = 0; i < MR_CGROUP_SIZE_COUNT; i++)
        mr_series_free(&curves->cgroup[i]);
    memset(curves, 0, sizeof(*curves));
}
