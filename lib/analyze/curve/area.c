#include "analyze/curve/area.h"

#include <math.h>

#include "base/clock.h"
#include "base/macros.h"
#include "base/units.h"

/* A change below this share of RSS is within the disagreement between light and heavy samples. */
#define BARELY_MOVED 0.01

static inline void extend(struct mr_area *area, int64_t time, uint64_t bytes,
                          struct mr_stretches *added)
{
    const bool absent = bytes == MR_ABSENT;
    const struct mr_stretch stretch = {
        .start = area->time,
        .end = time,
        .from = area->measured ? area->last : bytes,
        .to = absent ? area->last : bytes,
        .held = absent || !area->measured,
    };

    if (area->in_gap || stretch.from == MR_ABSENT) {
        area->gaps += time - area->time;
    } else if (time > area->time) {
        area->byte_seconds +=
            ((double)stretch.from + (double)stretch.to) / 2 * mr_clock_seconds(time - area->time);
        area->covered += time - area->time;
        added->items[added->count++] = stretch;
    }
    area->time = time;
    area->in_gap = absent;
    area->measured |= !absent;
    area->last = stretch.to;
}

struct mr_stretches mr_area_add(struct mr_area *area, int64_t time, uint64_t bytes, double progress)
{
    const uint64_t before = mr_area_level(area);
    struct mr_stretches added;

    added.count = 0; /* Zeroing the items too would slow a replay by several percent. */

    /*
     * One bend gives the line the wanted mean: it is level and then a ramp, or a ramp and then
     * level.
     */
    if (before != MR_ABSENT && bytes != MR_ABSENT && bytes != before) {
        const int64_t span = time - area->time;
        const int64_t level = MR_MIN((int64_t)(fabs(1 - 2 * progress) * (double)span), span);

        if (progress < MR_PROGRESS_LINEAR)
            extend(area, area->time + level, before, &added);
        else
            extend(area, time - level, bytes, &added);
    }
    extend(area, time, bytes, &added);
    return added;
}

uint64_t mr_area_level(const struct mr_area *area)
{
    return area->measured && !area->in_gap ? area->last : MR_ABSENT;
}

int64_t mr_area_covered_until(const struct mr_area *area, int64_t end)
{
    return area->covered + (mr_area_level(area) == MR_ABSENT ? 0 : end - area->time);
}

double mr_area_until(const struct mr_area *area, int64_t end)
{
    const int64_t held = mr_area_covered_until(area, end) - area->covered;

    return area->byte_seconds + (double)area->last * mr_clock_seconds(held);
}

uint64_t mr_area_mean(const struct mr_area *area, int64_t end)
{
    const double seconds = mr_clock_seconds(mr_area_covered_until(area, end));

    return seconds > 0 ? (uint64_t)round(mr_area_until(area, end) / seconds) : area->last;
}

double mr_heavy_progress(struct mr_last_heavy *last, const struct mr_area *light_rss, int64_t time,
                         uint64_t rss)
{
    const struct mr_last_heavy before = *last;
    const double rise = (double)rss - (double)before.rss;

    *last = (struct mr_last_heavy){time, rss, mr_area_until(light_rss, time)};
    if (mr_area_level(light_rss) == MR_ABSENT || before.rss == MR_ABSENT || rss == MR_ABSENT ||
        time == before.time || fabs(rise) <= BARELY_MOVED * (double)rss)
        return MR_PROGRESS_LINEAR;

    const double mean =
        (last->light_area - before.light_area) / mr_clock_seconds(time - before.time);

    return fmin(fmax((mean - (double)before.rss) / rise, 0), 1);
}
