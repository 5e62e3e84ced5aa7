/* The series of a run's gauges: of the first MR_GAUGES_MAX names that it has. */
#pragma once

#include "analyze/curve/series.h"
#include "analyze/growth/floor.h"

struct mr_gauge_curve {
    struct mr_series series;
    struct mr_outline outline;
    struct mr_floor floor;
};

/* Zero it to start. */
struct mr_gauge_curves {
    struct mr_gauges names;
    struct mr_gauge_curve *curves[MR_GAUGES_MAX]; /* one a name, once a sample has it */
};

/* `progress` is that of mr_series_add_bent(). 0 or -ENOMEM. */
int mr_gauge_curves_add(struct mr_gauge_curves *all, int64_t time, const struct mr_gauges *sample,
                        double progress);

/* Fills in the report's gauges, up to its duration. 0 or -ENOMEM. */
int mr_gauge_curves_report(const struct mr_gauge_curves *all, struct mr_report *report);

void mr_gauge_curves_free(struct mr_gauge_curves *all);
