/*
 * The area under one size, by the rules of analyze/series.h and without its quantiles and trend.
 * It goes on from run to run, and never falls: a stretch counts once both its ends are known.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Zero it to start. */
struct daemon_area {
    double byte_seconds;
    int64_t covered; /* the time that this is the area of */
    bool measured;   /* ever */

    /* Of this run. */
    bool sampled;
    int64_t time;
    uint64_t last; /* MR_ABSENT in a gap */
};

/* `bytes` may be MR_ABSENT. `progress` is that of mr_series_add_bent(): 0.5 for a straight line. */
void daemon_area_add(struct daemon_area *area, int64_t time, uint64_t bytes, double progress);

/* Holds the last size until `end`. The next sample is the first of another run. */
void daemon_area_end_run(struct daemon_area *area, int64_t end);

uint64_t daemon_area_level(const struct daemon_area *area); /* the size now, or MR_ABSENT */

/* The area as it would be if the last size held until `time`. */
double daemon_area_until(const struct daemon_area *area, int64_t time);
