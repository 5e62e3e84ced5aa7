/* Which categories and gauges are growing steadily, how fast, and where. */
#pragma once

#include "analyze/curve/gauges.h"
#include "base/clock.h"

/* A shorter run may be all start-up, so people are not told of its growth. */
#define MR_GROWTH_DURATION_MIN (10 * MR_SECOND)

/* Beyond this many, the place that has been still for longest is forgotten. */
#define MR_WATCHED_PLACES_MAX 48

/* Zero it to start. */
struct mr_growth {
    struct mr_floor categories[MR_CATEGORY_COUNT];     /* RSS and swap */
    struct mr_floor categories_pss[MR_CATEGORY_COUNT]; /* PSS and swap */
    struct mr_watched_place *places[MR_WATCHED_PLACES_MAX];
    size_t place_count;
};

/* 0 or -ENOMEM. */
int mr_growth_add_shifts(struct mr_growth *growth, int64_t time, const struct mr_shifts *shifts);
void mr_growth_add_heavy(struct mr_growth *growth, int64_t time, const struct mr_heavy *heavy);

/* mr_floor_find_rise(), without the teardown if the report's target has exited. */
bool mr_growth_find_rise(const struct mr_floor *floor, const struct mr_report *report,
                         struct mr_rise *rise);

/*
 * Fills in the report's `growing`, and warns of it unless the run is short. The list is by RSS, and
 * the warning by the report's headline metric. 0 or -ENOMEM.
 */
int mr_growth_report(const struct mr_growth *growth, const struct mr_gauge_curves *gauges,
                     struct mr_report *report);

void mr_growth_free(struct mr_growth *growth);
