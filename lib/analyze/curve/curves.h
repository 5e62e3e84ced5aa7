/* The series of a whole tree: every metric and category, from light and heavy samples together. */
#pragma once

#include "analyze/curve/series.h"

struct mr_category_curves {
    struct mr_series rss, pss, swap;
    struct mr_outline outline, pss_outline;
    bool unrecognised; /* in some sample */
};

/* It points into itself, so it cannot be moved. */
struct mr_curves {
    struct mr_series light_rss, light_swap;
    struct mr_outline light_rss_outline, light_swap_outline;
    struct mr_series heavy[MR_METRIC_COUNT];
    struct mr_outline heavy_outlines[MR_METRIC_COUNT];
    struct mr_category_curves categories[MR_CATEGORY_COUNT];
    struct mr_series unreadable, unwalked; /* as in mr_heavy */
    double progress;                       /* of the time before the last heavy sample */
    double light_area;                     /* of `light_rss`, at the last heavy sample */
    uint64_t peak;                         /* the highest that one process is known to have been */
};

void mr_curves_init(struct mr_curves *curves);

/* 0 or -ENOMEM. */
int mr_curves_add_light(struct mr_curves *curves, int64_t time, uint64_t rss, uint64_t swap);
int mr_curves_add_heavy(struct mr_curves *curves, int64_t time, const struct mr_heavy *heavy);

void mr_curves_add_peak(struct mr_curves *curves, uint64_t rss);

/*
 * Two heavy samples, `time` apart, do not say when the change between them came, but the area of
 * the light ones in that time does: this is how far their mean lay from the old RSS towards the
 * new, from 0 to 1. Every heavy series takes the same share, so the categories still add up.
 */
double mr_curves_progress(uint64_t before, uint64_t now, double light_area, int64_t time);

/* The figures up to `end`. Returns the longest time that one of them was not measured. */
int64_t mr_curves_report(const struct mr_curves *curves, int64_t end,
                         struct mr_footprint *footprint);

void mr_curves_free(struct mr_curves *curves);
