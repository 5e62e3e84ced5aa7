/*
 * The floor of a size is its lowest sample in each of a fixed number of steps, which merge in pairs
 * as the run goes on. Garbage comes and goes above the floor, while a leak raises it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/clock.h"
#include "model/event.h"

/* A shorter run may be all start-up, so it gets no warning of growth. */
#define MR_GROWTH_DURATION_MIN (10 * MR_SECOND)

#define MR_FLOOR_STEPS 64

struct mr_floor_step {
    int64_t low, low_time;
    int64_t high;
    int64_t climb; /* the most from one sample to the next */
};

/* Zero it to start. */
struct mr_floor {
    int64_t rise_min;   /* the least that counts as growth, in bytes; 0 stands for 1 MiB and 1% */
    unsigned doublings; /* of the step, from a microsecond */
    uint64_t sampled;   /* a bit a step */
    struct mr_floor_step steps[MR_FLOOR_STEPS];
    bool started;
    int64_t time, bytes, climb; /* the latest sample, which is in no step yet */
};

/* A stretch in which a floor rose steadily, up to its last step. */
struct mr_rise {
    int64_t start, end;
    int64_t first_end, last_start; /* of the parts whose floors are compared */
    double rate;                   /* bytes a second */
};

/*
 * Times never go back. A sample counts only once a later one has come, because the last may have
 * been taken while the process was exiting.
 */
void mr_floor_add(struct mr_floor *floor, int64_t time, int64_t bytes);

/* Returns how long before the end of a run of `duration` its teardown may begin. */
int64_t mr_floor_teardown_window(int64_t duration);

/*
 * For a program that has exited: drops the steps of its teardown, which is a fall that begins in
 * the last quarter of the run and at most 30 s before its end. Returns the time at which the
 * teardown began, or INT64_MAX if there was none.
 */
int64_t mr_floor_drop_teardown(struct mr_floor *floor);

bool mr_floor_find_rise(const struct mr_floor *floor, struct mr_rise *rise);

/* The same, but without the teardown if the target has exited. */
bool mr_floor_find_growth(const struct mr_floor *floor, const struct mr_target *target,
                          struct mr_rise *rise);

/* Returns the lowest size in the steps from `start` up to `end`, or INT64_MAX. */
int64_t mr_floor_lowest(const struct mr_floor *floor, int64_t start, int64_t end);

/* Returns the least-squares slope of those steps in bytes a second, or NaN for fewer than two. */
double mr_floor_slope(const struct mr_floor *floor, int64_t start, int64_t end);

struct mr_timed_size {
    int64_t time;
    double bytes;
};

/* Returns the least-squares slope in bytes a second. The times must not all be equal. */
double mr_fit_slope(const struct mr_timed_size *points, size_t count);
