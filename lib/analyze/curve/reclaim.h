/* Sums the rounds of disclaim and the trims of a run or a phase, and averages what is paged out. */
#pragma once

#include "analyze/curve/area.h"
#include "analyze/report.h"

/* Zero it to start at time 0, with nothing out. */
struct mr_reclaim {
    struct mr_disclaim_report disclaim;
    struct mr_trim_report trim;
    struct mr_area locations[MR_PAGE_LOCATION_COUNT]; /* each holds until the next round */
    int64_t before_first_round;                       /* the time in which nothing was out yet */
};

void mr_reclaim_add_round(struct mr_reclaim *reclaim, int64_t time, const struct mr_round *round);

/* Begins another phase: the sums start again, and what is out stays out. */
void mr_reclaim_begin_phase(struct mr_reclaim *reclaim, int64_t time);

void mr_reclaim_report(const struct mr_reclaim *reclaim, int64_t end,
                       struct mr_disclaim_report *disclaim, struct mr_trim_report *trim);
