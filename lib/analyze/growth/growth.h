/* Finds the categories and counters that grow steadily, with their rates and regions. */
#pragma once

#include "analyze/curve/curves.h"

/* Zero it to start. */
struct mr_growth {
    struct mr_floor categories[MR_CATEGORY_COUNT];     /* RSS and swap */
    struct mr_floor categories_pss[MR_CATEGORY_COUNT]; /* PSS and swap */
    struct {
        struct mr_watched_region *items;
        size_t count, capacity;
    } regions; /* the owner frees `items` */
};

/* The first returns 0 or -ENOMEM. */
int mr_growth_add_shifts(struct mr_growth *growth, int64_t time, const struct mr_shifts *shifts);
void mr_growth_add_heavy(struct mr_growth *growth, int64_t time, const struct mr_heavy *heavy);

/*
 * Fills in the report's `growing`, and warns of it unless the run is short. The list is by RSS, and
 * the warning by the report's headline metric. 0 or -ENOMEM.
 */
int mr_growth_report(const struct mr_growth *growth, const struct mr_counter_curves *counters,
                     struct mr_report *report);
