#include "track/preload/sampler.h"

#include "track/preload/tracker.h"

/* What we need of libm is here, so that no process has to load it for us. */

/* -ln(n / 2^53) for 0 < n <= 2^53, by the series of 2 atanh((m - 1) / (m + 1)) = ln m. */
static double negative_log(uint64_t n)
{
    const double ln2 = 0.693147180559945309;
    int exponent = 63 - __builtin_clzll(n);
    double mantissa = (double)n / (double)(UINT64_C(1) << exponent);
    double z = (mantissa - 1) / (mantissa + 1), power = z, sum = 0;

    for (int k = 1; k <= 15; k += 2) {
        sum += power / k;
        power *= z * z;
    }
    return (53 - exponent) * ln2 - 2 * sum;
}

/* 1 - exp(-x): the series for a small part of x, then doubled by 1 - (1 - p)^2. */
static double chance_within(double x)
{
    int halvings = 0;
    double p;

    if (x > 40)
        return 1;
    for (; x > 1.0 / 64; halvings++)
        x /= 2;
    p = x * (1 - x / 2 * (1 - x / 3 * (1 - x / 4)));
    while (halvings-- > 0)
        p *= 2 - p;
    return p;
}

static uint64_t nearest(double positive)
{
    return (uint64_t)(2 * positive + 1) / 2;
}

/* SplitMix64. */
uint64_t mr_sampler_random(uint64_t *state)
{
    uint64_t bits = *state += UINT64_C(0x9e3779b97f4a7c15);

    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

static int64_t next_gap(void)
{
    uint64_t mean = mr_tracker.settings.sample_bytes;

    if (mean <= 1)
        return mean == 0 ? INT64_MAX : 0;
    return (int64_t)(negative_log((mr_sampler_random(&mr_thread.random) >> 11) + 1) * (double)mean);
}

void mr_sampler_start_thread(uint64_t seed)
{
    mr_thread.random = seed;
    mr_thread.until_sample = next_gap();
}

bool mr_sampler_takes(uint64_t size)
{
    mr_thread.until_sample -= (int64_t)size + MR_TRACK_TRAILER_BYTES;
    if (mr_thread.until_sample >= 0)
        return false;
    mr_thread.until_sample = next_gap();
    return mr_tracker.settings.sample_bytes != 0;
}

struct mr_estimate mr_sampler_estimate(uint64_t size)
{
    uint64_t mean = mr_tracker.settings.sample_bytes;
    double times;

    if (mean <= 1)
        return (struct mr_estimate){size, MR_TRACK_BLOCK_UNIT};
    times = 1 / chance_within((double)(size + MR_TRACK_TRAILER_BYTES) / (double)mean);
    return (struct mr_estimate){
        .bytes = nearest(times * (double)size),
        .blocks = nearest(times * MR_TRACK_BLOCK_UNIT),
    };
}
