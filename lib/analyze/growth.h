/* Which categories and gauges are growing steadily, how fast, and where. */
#pragma once

#include "analyze/gauges.h"

/* Beyond this many, the place that has been still for longest is forgotten. */
#define MR_WATCHED_PLACES_MAX 48

/* Zero it to start. */
struct mr_growth {
    struct mr_floor categories[MR_CATEGORY_COUNT];
    struct mr_watched_place *places[MR_WATCHED_PLACES_MAX];
    size_t place_count;
};

/* 0 or -ENOMEM. */
int mr_growth_add_shifts(struct mr_growth *growth, int64_t time, const struct mr_shifts *shifts);
void mr_growth_add_heavy(struct mr_growth *growth, int64_t time, const struct mr_heavy *heavy);

/* Fills in the report's `growing`, and warns of it unless the run is short. 0 or -ENOMEM. */
int mr_growth_report(const struct mr_growth *growth, const struct mr_gauge_curves *gauges,
                     struct mr_report *report);

void mr_growth_free(struct mr_growth *growth);
