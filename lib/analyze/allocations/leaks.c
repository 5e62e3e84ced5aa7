/* The rules by which an account's history looks like a leak. */
#include "analyze/allocations/accounts.h"

#include <math.h>

#include "analyze/growth/floor.h"
#include "base/clock.h"
#include "base/macros.h"
#include "base/units.h"

/* A rise below any of these limits is not evidence of a leak. */
#define PARTS_MIN 3
#define RISE_MIN (64 * MR_KIB)
#define RISE_SHARE_MIN 0.05

#define PARTS_MAX 4
#define PART_SLOPE_MIN 0.25 /* of the stretch's */
#define LAST_SLOPE_MIN 0.5  /* of the first part's: a warm-up levels off */

/*
 * A rise must exceed this many standard deviations of sampling noise. An account that also frees is
 * noisier.
 */
#define SIGMAS_NEVER_FELL 3
#define SIGMAS_FLOOR 4

double mr_account_growth(const struct mr_account_history *history)
{
    const struct mr_account_point *points = history->points;
    struct mr_timed_size sizes[MR_ACCOUNT_STEPS];

    if (points[history->count - 1].time == points[0].time)
        return NAN;
    for (size_t i = 0; i < history->count; i++)
        sizes[i] = (struct mr_timed_size){points[i].time - points[0].time, (double)points[i].bytes};
    return mr_fit_slope(sizes, history->count);
}

/* An estimate of N bytes from a sample every S has a variance of at most N times S. */
static bool exceeds_noise(const struct mr_account_history *history, double from, double to,
                          double sigmas)
{
    return to - from >= sigmas * sqrt((double)history->sample_bytes * (from + to));
}

static double slope(const struct mr_account_point *from, const struct mr_account_point *to)
{
    const double seconds = mr_clock_seconds(to->time - from->time);

    return seconds > 0 ? ((double)to->bytes - (double)from->bytes) / seconds : 0;
}

static bool grows_throughout(const struct mr_account_history *history, size_t start, size_t end)
{
    const struct mr_account_point *first = &history->points[start], *last = &history->points[end];
    const size_t steps = end - start, parts = MR_MIN(steps, PARTS_MAX);
    const double from = (double)first->bytes, to = (double)last->bytes;
    double slopes[PARTS_MAX];

    if (parts < PARTS_MIN || last->time == first->time || to - from < (double)RISE_MIN ||
        to - from < RISE_SHARE_MIN * to || !exceeds_noise(history, from, to, SIGMAS_NEVER_FELL))
        return false;
    for (size_t i = 0; i < parts; i++) {
        slopes[i] = slope(first + steps * i / parts, first + steps * (i + 1) / parts);
        if (slopes[i] < PART_SLOPE_MIN * slope(first, last))
            return false;
    }
    return slopes[parts - 1] >= LAST_SLOPE_MIN * slopes[0];
}

static struct mr_suspicion find_growth(const struct mr_account_history *history)
{
    const struct mr_account_point *points = history->points;
    const size_t last = history->count - 1;
    size_t end = last;

    /* A leak stops growing when its load ends, so a level last quarter is left out. */
    while (end > last - last / 4 && points[end - 1].bytes == points[last].bytes)
        end--;

    /* The longest stretch is tried first. Shorter ones leave out a start-up, or a level start. */
    for (size_t start = 0; start < end && start < last - last / 4; start++)
        if (points[start].bytes < points[start + 1].bytes && grows_throughout(history, start, end))
            return (struct mr_suspicion){MR_TREND_ONLY_GROWS, slope(&points[start], &points[end]),
                                         points[start].time};
    return (struct mr_suspicion){0};
}

static struct mr_suspicion find_rising_floor(const struct mr_account_history *history)
{
    const struct mr_account_point *points = history->points;
    struct mr_floor floor = {0};
    struct mr_rise rise;

    for (size_t i = 0; i < history->count; i++) {
        if (i > 0 && points[i].low < points[i].bytes)
            mr_floor_add(&floor, points[i - 1].time, (int64_t)points[i].low);
        mr_floor_add(&floor, points[i].time, (int64_t)points[i].bytes);
    }
    if (!mr_floor_find_rise(&floor, &rise))
        return (struct mr_suspicion){0};

    const int64_t from = mr_floor_lowest(&floor, rise.start, rise.first_end);
    const int64_t to = mr_floor_lowest(&floor, rise.last_start, INT64_MAX);

    /* Memory that is freed at the end, such as by a destructor, had not leaked. */
    if (!exceeds_noise(history, (double)from, (double)to, SIGMAS_FLOOR) ||
        (int64_t)points[history->count - 1].bytes < from + (to - from) / 2)
        return (struct mr_suspicion){0};
    return (struct mr_suspicion){history->fell ? MR_TREND_RISING_FLOOR : MR_TREND_ONLY_GROWS,
                                 rise.rate, rise.start};
}

struct mr_suspicion mr_account_judge(const struct mr_account_history *history)
{
    struct mr_suspicion suspicion = {0};

    if (history->points[history->count - 1].bytes < RISE_MIN)
        return suspicion;
    if (!history->fell)
        suspicion = find_growth(history);
    return suspicion.trend != MR_TREND_NONE ? suspicion : find_rising_floor(history);
}
