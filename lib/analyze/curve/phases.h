/* Cuts a run into its phases. Only the one under way has curves; the rest keep their figures. */
#pragma once

#include "analyze/curve/curves.h"

/* Zero it to start. */
struct mr_phasing {
    struct mr_phases phases;   /* the last is under way, and has no figures yet */
    struct mr_curves *curves;  /* its own, timed from its start; the first phase has the run's */
    struct mr_reclaim reclaim; /* its own; give it each round and trim */

    /* The latest samples, with which the next phase begins. */
    bool has_light, has_heavy;
    uint64_t rss, swap;
    struct mr_heavy heavy; /* without its lists */
};

/* Each sample that the run's curves take. 0 or -ENOMEM. */
int mr_phasing_add_light(struct mr_phasing *phasing, int64_t time, uint64_t rss, uint64_t swap);
int mr_phasing_add_heavy(struct mr_phasing *phasing, int64_t time, const struct mr_heavy *heavy);
void mr_phasing_add_peak(struct mr_phasing *phasing, uint64_t rss);

/*
 * Repeats the latest samples at `time` in `run`, so that no line crosses the border and the
 * phases' areas add up to the run's. 0, -ENOMEM, or -E2BIG if there are MR_PHASES_MAX already.
 */
int mr_phasing_begin(struct mr_phasing *phasing, struct mr_curves *run, int64_t time,
                     const char *name);

/* The sizes by the latest samples. */
struct mr_first_response mr_phasing_response(const struct mr_phasing *phasing, int64_t time);

/* Fills in the report's phases, up to its duration. 0 or -ENOMEM. */
int mr_phasing_report(const struct mr_phasing *phasing, const struct mr_curves *run,
                      struct mr_report *report);

void mr_phasing_free(struct mr_phasing *phasing);
