#include "sample/correction.h"

#include <unistd.h>

#include "base/units.h"

/* A fault in a file also maps the cached pages around it, up to this much. */
#define FAULT_AROUND_BYTES (64 * MR_KIB)

/* A thread reports its pages when it exits, so only those that remain can still be behind. */
static int64_t error_left(const struct mr_rss_correction *correction, uint64_t walked,
                          uint64_t counted, unsigned threads)
{
    const int64_t kib = (int64_t)(walked / MR_KIB) - (int64_t)(counted / MR_KIB);

    return kib * MR_MIN(threads, correction->threads) / MR_MAX(correction->threads, 1) *
           (int64_t)MR_KIB;
}

/* The most that the three totals can be too high: each CPU keeps up to a batch of each. */
static uint64_t largest_excess(void)
{
    const uint64_t cpus = (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);

    return 3 * cpus * MR_MAX(2 * cpus, 32) * (uint64_t)sysconf(_SC_PAGESIZE);
}

/*
 * What a kernel total showed when the walk found `walked`. That lies between its values before and
 * after the walk, unless memory came and went in between, which `swing` limits. Within those
 * bounds, the total is taken to be as wrong as it was at the last walk.
 */
static uint64_t counted_during(uint64_t walked, int64_t last_error, uint64_t before, uint64_t after,
                               uint64_t swing)
{
    const uint64_t low = MR_MIN(before, after), high = MR_MAX(before, after);
    const uint64_t expected = (uint64_t)MR_MAX((int64_t)walked - last_error, 0);
    const uint64_t counted = MR_MIN(MR_MAX(expected, low - MR_MIN(swing, low)), high + swing);

    /* munmap hides a mapping from the walk first, and only then takes its pages off the total. */
    if (counted > expected && counted > walked &&
        (after < before || counted - walked > largest_excess()))
        return MR_MAX(expected, walked);
    return counted;
}

void mr_rss_correction_update(struct mr_rss_correction *correction,
                              const struct mr_walk_window *window, uint64_t rss, uint64_t anonymous)
{
    const struct mr_status *before = &window->before, *after = &window->after;
    const struct mr_rss_correction last = *correction;
    const int64_t error = error_left(&last, last.walked, last.counted, after->threads);
    const int64_t anonymous_error =
        error_left(&last, last.walked_anonymous, last.counted_anonymous, after->threads);
    const uint64_t swing = (window->faults_after - window->faults_before) * FAULT_AROUND_BYTES;

    *correction = (struct mr_rss_correction){.walked = rss, .threads = after->threads};
    correction->counted = counted_during(rss, error, before->rss, after->rss, swing);
    if (anonymous == MR_ABSENT || after->rss_anon == MR_ABSENT)
        return;
    correction->walked_anonymous = anonymous;
    correction->counted_anonymous =
        counted_during(anonymous, anonymous_error, before->rss_anon, after->rss_anon, swing);
}

uint64_t mr_rss_correct(const struct mr_rss_correction *correction, const struct mr_status *status)
{
    if (correction->walked <= correction->counted)
        return status->rss - MR_MIN(correction->counted - correction->walked, status->rss);

    /*
     * A rise of the total may be a thread's report of pages that it already had. So the result
     * never goes above the walk's unless the total does: that could invent a peak.
     */
    const uint64_t missing =
        (uint64_t)error_left(correction, correction->walked, correction->counted, status->threads);

    return MR_MAX(status->rss, MR_MIN(status->rss + missing, correction->walked));
}
