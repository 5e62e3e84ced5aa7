/*
 * How long a size spent at each level. There are 128 buckets to a doubling, so one is under 0.8%
 * wide, and only those that were visited take memory. Zero it to start.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct mr_histogram {
    struct mr_bucket *items; /* the lowest first */
    size_t count, capacity;
    int64_t time; /* in all of them */
};

int mr_histogram_add(struct mr_histogram *histogram, uint64_t bytes, int64_t time);

/*
 * The level that was not exceeded for `share` of the time, always one of the sizes given. It
 * counts `held_time` at `held` as if that had been added, and is `held` if there is no time at all.
 */
uint64_t mr_histogram_quantile(const struct mr_histogram *histogram, double share, uint64_t held,
                               int64_t held_time);

void mr_histogram_free(struct mr_histogram *histogram);
