#include "analyze/chart/chart_lane.h"

#include <errno.h>

#include "base/array.h"
#include "base/macros.h"
#include "base/units.h"

/* False if they lie in different steps. */
static bool absorb(struct mr_chart_tick *tick, const struct mr_chart_tick *next, int64_t step)
{
    if (step == 0 || tick->time / step != next->time / step)
        return false;
    tick->end = next->end;
    tick->count += next->count;
    tick->idle += next->idle;
    mr_traffic_add(&tick->traffic, &next->traffic);
    return true;
}

/* The step is a power of two, so that a longer one is made of whole earlier ones. */
static void coarsen(struct mr_chart_lane *lane)
{
    struct mr_chart_tick *last = lane->items;

    lane->step = MR_MAX(2 * lane->step, 1);
    for (size_t i = 1; i < lane->count; i++) {
        if (!absorb(last, &lane->items[i], lane->step))
            *++last = lane->items[i];
    }
    lane->count = (size_t)(last - lane->items) + 1;
}

static int add(struct mr_chart_lane *lane, int64_t time, bool idle, struct mr_traffic traffic)
{
    const struct mr_chart_tick tick = {time, time, 1, idle, traffic};

    while (lane->count == MR_CHART_TICKS_MAX)
        coarsen(lane);
    if (lane->count > 0 && absorb(&lane->items[lane->count - 1], &tick, lane->step))
        return 0;

    struct mr_chart_tick *added = MR_PUSH(lane);
    if (!added)
        return -ENOMEM;
    *added = tick;
    return 0;
}

int mr_chart_lane_add_round(struct mr_chart_lane *lane, int64_t time, const struct mr_round *round)
{
    return round->last ? 0 : add(lane, time, round->held, mr_traffic_of(round));
}

int mr_chart_lane_add_trim(struct mr_chart_lane *lane, int64_t time, const struct mr_trim *trim)
{
    const bool measured = trim->released != MR_ABSENT;

    return add(lane, time, !measured,
               (struct mr_traffic){.paged_out = measured ? trim->released : 0});
}
