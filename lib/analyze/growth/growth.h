/* Which categories and counters are growing steadily, how fast, and where. */
#pragma once

#include "analyze/curve/curves.h"

/* Beyond this many, the region that has been unchanged for longest is forgotten. */
#define MR_WATCHED_REGIONS_MAX 48

/* Zero it to start. */
struct mr_growth {
    struct mr_floor categories[MR_CATEGORY_COUNT];     /* RSS and swap */
    struct mr_floor categories_pss[MR_CATEGORY_COUNT]; /* PSS and swap */
    struct mr_watched_region *regions[MR_WATCHED_REGIONS_MAX];
    size_t region_count;
};

/* 0 or -ENOMEM. */
int mr_growth_add_shifts(struct mr_growth *growth, int64_t time, const struct mr_shifts *shifts);
void mr_growth_add_heavy(struct mr_growth *growth, int64_t time, const struct mr_heavy *heavy);

/*
 * Fills in the report's `growing`, and warns of it unless the run is short. The list is by RSS, and
 * the warning by the report's headline metric. 0 or -ENOMEM.
 */
int mr_growth_report(const struct mr_growth *growth, const struct mr_counter_curves *counters,
                     struct mr_report *report);

void mr_growth_free(struct mr_growth *growth);
