#include "analyze/curve/histogram.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"

/* A bucket holds the sizes that agree in their eight leading bits. */
#define SIGNIFICANT_BITS 8

struct mr_bucket {
    uint64_t bytes; /* the size that speaks for it */
    int64_t time;
    int64_t lead; /* of `bytes` over the bucket's other sizes */
};

static uint64_t bucket_floor(uint64_t bytes)
{
    int spare = 64 - __builtin_clzll(bytes | 1) - SIGNIFICANT_BITS;

    return spare > 0 ? bytes >> spare << spare : bytes;
}

/* The index of the first bucket that is not below the one for `bytes`. */
static size_t seek(const struct mr_histogram *histogram, uint64_t bytes)
{
    uint64_t lowest = bucket_floor(bytes);
    size_t low = 0;
    size_t high = histogram->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (histogram->items[middle].bytes < lowest)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Boyer and Moore's majority vote, so that a plateau is reported exactly. */
static void vote(struct mr_bucket *bucket, uint64_t bytes, int64_t time)
{
    bucket->lead += bytes == bucket->bytes ? time : -time;
    if (bucket->lead < 0) {
        bucket->bytes = bytes;
        bucket->lead = -bucket->lead;
    }
}

int mr_histogram_add(struct mr_histogram *histogram, uint64_t bytes, int64_t time)
{
    if (time <= 0)
        return 0;

    size_t at = seek(histogram, bytes);
    if (at == histogram->count || bucket_floor(histogram->items[at].bytes) != bucket_floor(bytes)) {
        if (!MR_RESERVE(histogram, histogram->count + 1))
            return -ENOMEM;
        memmove(&histogram->items[at + 1], &histogram->items[at],
                (histogram->count - at) * sizeof(struct mr_bucket));
        histogram->items[at] = (struct mr_bucket){.bytes = bytes};
        histogram->count++;
    }
    vote(&histogram->items[at], bytes, time);
    histogram->items[at].time += time;
    histogram->time += time;
    return 0;
}

uint64_t mr_histogram_quantile(const struct mr_histogram *histogram, double share, uint64_t held,
                               int64_t held_time)
{
    double wanted = share * (double)(histogram->time + held_time);
    int64_t below = 0;

    MR_FOR_EACH(bucket, histogram) {
        if (held <= bucket->bytes) {
            below += held_time;
            held_time = 0;
            if ((double)below >= wanted)
                return held;
        }
        below += bucket->time;
        if ((double)below >= wanted)
            return bucket->bytes;
    }
    return held;
}

void mr_histogram_free(struct mr_histogram *histogram)
{
    free(histogram->items);
    *histogram = (struct mr_histogram){0};
}
