#include "analyze/curve/gauges.h"

#include <errno.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/macros.h"
#include "base/units.h"

#define STALE_SHARE 10 /* of the run */
#define STALE_MIN (2 * MR_SECOND)

/* A runtime that starts late had no heap before, so the first sample does not reach back. */
static struct mr_gauge_curve *new_curve(int64_t time)
{
    struct mr_gauge_curve *curve = calloc(1, sizeof(*curve));

    if (curve) {
        curve->series.time = time;
        curve->series.outline = &curve->outline;
    }
    return curve;
}

int mr_gauge_curves_add(struct mr_gauge_curves *all, int64_t time, const struct mr_gauges *sample,
                        double progress)
{
    MR_FOR_EACH(gauge, sample)
        mr_gauges_enter(&all->names, gauge);

    for (size_t i = 0; i < all->names.count; i++) {
        const struct mr_gauge *gauge = mr_gauges_find(sample, all->names.items[i].name);
        uint64_t bytes = gauge ? gauge->bytes : MR_ABSENT;

        if (!all->curves[i])
            all->curves[i] = new_curve(time);
        if (!all->curves[i] ||
            mr_series_add_bent(&all->curves[i]->series, time, bytes, progress) < 0)
            return -ENOMEM;
        if (bytes != MR_ABSENT)
            mr_floor_add(&all->curves[i]->floor, time, (int64_t)bytes);
    }
    return 0;
}

/* A gauge may be read only now and then. A reading from long before the end is not its last value.
 */
static bool ends_unmeasured(const struct mr_gauge_curve *curve, int64_t duration)
{
    return curve->series.in_gap &&
           duration - curve->floor.time > MR_MAX(duration / STALE_SHARE, STALE_MIN);
}

int mr_gauge_curves_report(const struct mr_gauge_curves *all, struct mr_report *report)
{
    for (size_t i = 0; i < all->names.count && all->curves[i]; i++) {
        const struct mr_series *series = &all->curves[i]->series;
        struct mr_gauge_report *gauge = MR_PUSH(&report->gauges);
        if (!gauge)
            return -ENOMEM;

        memcpy(gauge->name, all->names.items[i].name, sizeof(gauge->name));
        gauge->category = all->names.items[i].category;
        gauge->stats = mr_series_stats(series, report->duration);
        if (ends_unmeasured(all->curves[i], report->duration))
            gauge->stats.last = MR_ABSENT;
        mr_series_timeline(series, report->duration, &gauge->timeline);
    }
    return 0;
}

void mr_gauge_curves_free(struct mr_gauge_curves *all)
{
    for (size_t i = 0; i < all->names.count && all->curves[i]; i++) {
        mr_series_free(&all->curves[i]->series);
        free(all->curves[i]);
    }
    mr_gauges_free(&all->names);
}
