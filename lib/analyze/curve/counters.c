/* The curves of a runtime's counters. */
#include <errno.h>
#include <math.h>
#include <string.h>

#include "analyze/curve/curves.h"
#include "base/clock.h"
#include "base/containers.h"
#include "base/units.h"

/* A counter may be read rarely. Its `last` is absent if the latest reading is older than both. */
#define STALE_SHARE 10 /* of the run */
#define STALE_MIN (2 * MR_SECOND)

/* A runtime that starts late had no heap before, so its first sample begins the curve. */
static int add_new_curves(struct mr_counter_curves *all, int64_t time)
{
    size_t i = all->count;

    if (i < all->latest.count && !MR_EXTEND(all, all->latest.count))
        return -ENOMEM;
    for (; i < all->count; i++) {
        struct mr_counter_curve *added = &all->items[i];

        added->curve.series.area.time = added->memory.time = added->memory_read.time = time;
    }
    return 0;
}

/* `sampled` is NULL if the sample lacks the counter. */
static int add_value(struct mr_counter_curves *all, size_t index, int64_t time,
                     const struct mr_counter *sampled, double progress)
{
    struct mr_counter *latest = &all->latest.items[index];

    latest->bytes = sampled ? sampled->bytes : MR_ABSENT;
    if (sampled && sampled->bytes != MR_ABSENT) {
        latest->basis = sampled->basis;
        mr_floor_add(&all->items[index].floor, time, (int64_t)sampled->bytes);
    }
    return mr_curve_add(&all->items[index].curve, time, latest->bytes, progress);
}

/* Follows the memory that a counter describes. Malloc's counters include its large blocks. */
static void add_memory(struct mr_counter_curves *all, size_t index, int64_t time,
                       const struct mr_heavy *heavy, double progress)
{
    const struct mr_counter *latest = &all->latest.items[index];
    uint64_t rss = heavy->classified ? heavy->categories[latest->category].rss : MR_ABSENT;

    if (rss != MR_ABSENT && latest->category == MR_MALLOC_ARENAS)
        rss = mr_bytes_add(rss, mr_bytes_or_zero(heavy->categories[MR_MALLOC_LARGE].rss));
    mr_area_add(&all->items[index].memory, time, rss, progress);
    mr_area_add(&all->items[index].memory_read, time, latest->bytes == MR_ABSENT ? MR_ABSENT : rss,
                progress);
}

int mr_counter_curves_add(struct mr_counter_curves *all, int64_t time, const struct mr_heavy *heavy,
                          const struct mr_curves *curves)
{
    const double of_rss = mr_heavy_progress(&all->last_walk, &curves->light_rss.series.area, time,
                                            heavy->metrics[MR_RSS]);
    /* A recording of release 0.1.0, which has no hugetlb, must give the figures that it gave. */
    const double progress = heavy->metrics[MR_HUGETLB] == MR_ABSENT ? MR_PROGRESS_LINEAR : of_rss;
    const struct mr_counter *sampled[MR_COUNTERS_MAX] = {0};

    MR_FOR_EACH(counter, &heavy->counters) {
        const struct mr_counter *known = mr_counter_find_or_add(&all->latest, counter);

        if (known)
            sampled[known - all->latest.items] = counter;
    }

    int result = add_new_curves(all, time);

    for (size_t i = 0; i < all->count && result == 0; i++) {
        result = add_value(all, i, time, sampled[i], progress);
        add_memory(all, i, time, heavy, progress);
    }
    return result;
}

int mr_counter_curves_add_collection(struct mr_counter_curves *all, int64_t time, uint64_t bytes)
{
    const struct mr_counter live = {"heap_live", MR_HEAP, MR_BASIS_REQUESTED, bytes};
    const struct mr_counter *known = mr_counter_find_or_add(&all->latest, &live);

    if (!known)
        return 0;
    return add_new_curves(all, time)
               ?: add_value(all, (size_t)(known - all->latest.items), time, &live,
                            MR_PROGRESS_STEP);
}

/*
 * A counter is most often unread under load, so a short gap can hold much of its area. It is no
 * better covered than its category's area was, or than the walks that read it.
 */
static struct mr_stats stats_of(const struct mr_counter_curve *counter, int64_t end,
                                const struct mr_footprint *footprint)
{
    const struct mr_stats *unknown = &footprint->categories[MR_UNKNOWN].rss;
    const double memory = mr_area_until(&counter->memory, end);
    struct mr_stats stats = mr_series_stats(&counter->curve.series, end);

    if (memory > 0)
        stats.coverage = fmin(stats.coverage, mr_area_until(&counter->memory_read, end) / memory);
    if (unknown->measured)
        stats.coverage = fmin(stats.coverage, unknown->coverage);
    if (counter->curve.series.area.in_gap &&
        end - counter->floor.time > MR_MAX(end / STALE_SHARE, STALE_MIN))
        stats.last = MR_ABSENT;
    return stats;
}

int mr_counter_curves_report(const struct mr_counter_curves *all, struct mr_report *report)
{
    for (size_t i = 0; i < all->count; i++) {
        struct mr_counter_report *counter = MR_PUSH(&report->counters);
        if (!counter)
            return -ENOMEM;

        memcpy(counter->name, all->latest.items[i].name, sizeof(counter->name));
        counter->category = all->latest.items[i].category;
        counter->stats = stats_of(&all->items[i], report->duration, &report->footprint);
        mr_curve_timeline(&all->items[i].curve, report->duration, &counter->timeline);
    }
    return 0;
}

void mr_counter_curves_report_common(const struct mr_counter_curves *all, int64_t end,
                                     struct mr_footprint *footprint)
{
    for (size_t i = 0; i < MR_COMMON_COUNTER_COUNT; i++) {
        const struct mr_counter *known = mr_counter_find(&all->latest, mr_common_counter_names[i]);

        if (known)
            footprint->counters[i] =
                stats_of(&all->items[known - all->latest.items], end, footprint);
        if (known && i == MR_HEAP_LIVE)
            footprint->basis = known->basis;
    }
}

void mr_counter_curves_free(struct mr_counter_curves *all)
{
    MR_FOR_EACH(counter, all)
        mr_series_free(&counter->curve.series);
    free(all->items);
    mr_counter_list_free(&all->latest);
    *all = (struct mr_counter_curves){0};
}
