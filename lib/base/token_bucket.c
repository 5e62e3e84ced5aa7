#include "base/token_bucket.h"

#include <math.h>

/* A tiny rate must not overflow the sum of a wait and a time. */
#define WAIT_MAX 0x1p61

double mr_token_bucket_refill(struct mr_token_bucket *bucket, int64_t now)
{
    if (now > bucket->time) {
        bucket->tokens += bucket->rate * (double)(now - bucket->time);
        bucket->time = now;
    }
    bucket->tokens = fmin(bucket->tokens, bucket->capacity);
    return bucket->tokens;
}

int64_t mr_token_bucket_ready_at(const struct mr_token_bucket *bucket)
{
    if (bucket->tokens >= 0)
        return bucket->time;
    return bucket->time + (int64_t)fmin(ceil(-bucket->tokens / bucket->rate), WAIT_MAX);
}
