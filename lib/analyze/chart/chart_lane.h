/* The rounds of disclaim, or the trims, as a row of marks below a chart. */
#pragma once

#include <stddef.h>

#include "analyze/report.h"

/* One of them; or in a long run the sums of `count`, from `time` to `end`. */
struct mr_chart_tick {
    int64_t time, end;
    uint64_t count;
    uint64_t idle;             /* of them, rounds that were held, or trims not measured */
    struct mr_traffic traffic; /* what trims released is `paged_out` */
};

/* Zero it to start. */
#define MR_CHART_TICKS_MAX 512
struct mr_chart_lane {
    struct mr_chart_tick *items;
    size_t count, capacity;
    int64_t step; /* if not 0, there is at most one tick in each such step */
};

/* In time order. A closing account leaves no tick. 0 or -ENOMEM. */
int mr_chart_lane_add_round(struct mr_chart_lane *lane, int64_t time, const struct mr_round *round);
int mr_chart_lane_add_trim(struct mr_chart_lane *lane, int64_t time, const struct mr_trim *trim);
