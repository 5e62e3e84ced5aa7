/* The curves of a whole tree: its metrics and categories, its counters, and what is paged out. */
#pragma once

#include "analyze/curve/series.h"
#include "analyze/growth/floor.h"

struct mr_category_curves {
    struct mr_curve rss, pss;
    struct mr_series swap;
    bool unrecognised; /* in some sample */
};

/* Every metric and category, from light and heavy samples together. Zero it to start. */
struct mr_curves {
    struct mr_curve light_rss, light_swap;
    struct mr_curve heavy[MR_METRIC_COUNT];
    struct mr_category_curves categories[MR_CATEGORY_COUNT];
    struct mr_series unreadable, unwalked; /* as in mr_heavy */
    struct mr_series cgroup[MR_CGROUP_SIZE_COUNT];
    struct mr_last_heavy last_heavy;
    double progress; /* of the last heavy sample */
    uint64_t peak;   /* the caller raises it to the high-water mark of any one process */
};

/* These return 0 or -ENOMEM. */
int mr_curves_add_light(struct mr_curves *curves, int64_t time, uint64_t rss, uint64_t swap);
int mr_curves_add_heavy(struct mr_curves *curves, int64_t time, const struct mr_heavy *heavy);
int mr_curves_add_cgroup(struct mr_curves *curves, int64_t time,
                         const struct mr_cgroup_sample *sample);

/* Gives the figures up to `end`. Returns the longest time that one of them was not measured. */
int64_t mr_curves_report(const struct mr_curves *curves, int64_t end,
                         struct mr_footprint *footprint);

void mr_curves_free(struct mr_curves *curves); /* leaves it zeroed */

struct mr_counter_curve {
    struct mr_curve curve;
    struct mr_floor floor;
    struct mr_area memory, memory_read; /* its category's RSS: always, and while it was read */
};

/* The first MR_COUNTERS_MAX counters that a run has. Zero it to start. */
struct mr_counter_curves {
    struct mr_counter_list latest;  /* the last sample, with the basis of each last real value */
    struct mr_counter_curve *items; /* in the order of `latest` */
    size_t count, capacity;
    struct mr_last_heavy last_walk; /* An estimated sample has no counters, and is left out. */
};

/* These three return 0 or -ENOMEM. `curves` has the light samples of the same run or phase. */
int mr_counter_curves_add(struct mr_counter_curves *all, int64_t time, const struct mr_heavy *heavy,
                          const struct mr_curves *curves);

/* Gives `heap_live` the result of a requested collection as its last value. */
int mr_counter_curves_add_collection(struct mr_counter_curves *all, int64_t time, uint64_t bytes);

/* Fills in the report's list of counters, up to its duration. Its footprint must be filled in. */
int mr_counter_curves_report(const struct mr_counter_curves *all, struct mr_report *report);

/* Fills in the common counters of a run or a phase that lasts until `end`, likewise. */
void mr_counter_curves_report_common(const struct mr_counter_curves *all, int64_t end,
                                     struct mr_footprint *footprint);

void mr_counter_curves_free(struct mr_counter_curves *all);

/* The rounds of disclaim and the trims of a run or a phase. Zero it to start, with nothing out. */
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
