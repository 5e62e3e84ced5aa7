/*
 * A token bucket, the one way in which we limit a rate. The caller chooses the units: CPU time or
 * bytes for each nanosecond, or reads for each sample. Nothing here reads a clock.
 *
 * A cost is often known only afterwards, so the balance may go below zero. Work then waits until
 * the debt has been paid.
 */
#pragma once

#include <stdint.h>

/* Set `rate`, and `capacity` if tokens can be saved up. The rest may start at zero. */
struct mr_token_bucket {
    double rate;     /* tokens for each unit of time; above 0 */
    double capacity; /* the highest balance */
    double tokens;   /* the balance; subtract from it to spend */
    int64_t time;    /* of the last refill */
};

/* Adds what has been earned until `now`, and returns the balance. */
double mr_token_bucket_refill(struct mr_token_bucket *bucket, int64_t now);

/* The time at which the bucket is out of debt. It is never before the last refill. */
int64_t mr_token_bucket_ready_at(const struct mr_token_bucket *bucket);
