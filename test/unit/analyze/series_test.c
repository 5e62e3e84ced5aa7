#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "analyze/curve/series.h"
#include "base/clock.h"
#include "base/units.h"

#define assert_near(value, expected, share) \
    assert_true(fabs((double)(value) - (double)(expected)) <= (share)*fabs((double)(expected)))

static void add(struct mr_series *series, int64_t seconds, uint64_t bytes)
{
    assert_int_equal(mr_series_add(series, seconds * MR_SECOND, bytes, MR_PROGRESS_LINEAR), 0);
}

static void ends_are_held_but_do_not_flatten_growth(void **state)
{
    MR_CLEANUP(mr_series_free) struct mr_series series = {0};

    (void)state;
    assert_false(mr_series_stats(&series, MR_SECOND).measured);
    add(&series, 1, 100);
    assert_true(isnan(mr_series_stats(&series, 2 * MR_SECOND).growth));
    add(&series, 2, 200);
    add(&series, 5, 500);

    struct mr_stats stats = mr_series_stats(&series, 10 * MR_SECOND);
    assert_near(stats.area, 100 + 1200 + 2500, 1e-12);
    assert_near(stats.growth, 100, 1e-12);
    assert_int_equal(stats.mean, 380);
    assert_int_equal(stats.first, 100);
    assert_int_equal(stats.last, 500);
    assert_int_equal(stats.p50, 500);
}

static void a_burst_of_samples_weighs_only_its_time(void **state)
{
    MR_CLEANUP(mr_series_free) struct mr_series series = {0};

    (void)state;
    for (int64_t i = 0; i < 1000; i++)
        assert_int_equal(mr_series_add(&series, i * MR_MILLISECOND, MR_GIB, MR_PROGRESS_LINEAR), 0);
    add(&series, 1, 100 * MR_MIB + 4096);
    add(&series, 2, 100 * MR_MIB);
    add(&series, 99, 100 * MR_MIB);
    add(&series, 100, 100 * MR_MIB + 8192);

    struct mr_stats stats = mr_series_stats(&series, 100 * MR_SECOND);
    assert_int_equal(stats.p50, 100 * MR_MIB);
    assert_int_equal(stats.p95, 100 * MR_MIB);
    assert_int_equal(stats.peak, MR_GIB);
}

static void a_long_ramp_is_right_and_stays_small(void **state)
{
    MR_CLEANUP(mr_series_free) struct mr_series series = {0};
    const int64_t seconds = 1000000;

    (void)state;
    for (int64_t i = 0; i <= seconds; i++)
        add(&series, i, MR_GIB + (uint64_t)i * 4096);

    struct mr_stats stats = mr_series_stats(&series, seconds * MR_SECOND);
    assert_near(stats.p50, MR_GIB + 500000 * UINT64_C(4096), 0.008);
    assert_near(stats.p95, MR_GIB + 950000 * UINT64_C(4096), 0.008);
    assert_near(stats.mean, MR_GIB + 500000 * UINT64_C(4096), 1e-9);
    assert_near(stats.growth, 4096, 1e-9);
    assert_in_range(series.levels.count, 256, 384);
}

/* A step of height h in the middle of T has the least-squares slope 1.5 h / T. */
static void confirming_equals_sampling_again(void **state)
{
    MR_CLEANUP(mr_series_free) struct mr_series series = {0};

    (void)state;
    add(&series, 0, 0);
    series.confirmed = 5 * MR_SECOND;
    add(&series, 5, 1000);
    series.confirmed = 10 * MR_SECOND;

    struct mr_stats stats = mr_series_stats(&series, 10 * MR_SECOND);
    assert_int_equal(stats.mean, 500);
    assert_near(stats.growth, 150, 1e-12);
}

static void progress_sets_the_mean_between_two_samples(void **state)
{
    (void)state;
    for (unsigned tenths = 0; tenths <= 10; tenths++) {
        MR_CLEANUP(mr_series_free) struct mr_series series = {0};

        add(&series, 0, 1000);
        assert_int_equal(mr_series_add(&series, MR_SECOND, 2000, tenths / 10.0), 0);
        assert_int_equal(mr_series_stats(&series, MR_SECOND).mean, 1000 + 100 * tenths);
    }
}

static void a_gap_counts_in_nothing(void **state)
{
    struct mr_curve curve = {0};
    struct mr_timeline timeline;

    (void)state;
    assert_int_equal(mr_curve_add(&curve, 0 * MR_SECOND, 100, MR_PROGRESS_LINEAR), 0);
    assert_int_equal(mr_curve_add(&curve, 2 * MR_SECOND, MR_ABSENT, MR_PROGRESS_LINEAR), 0);
    assert_int_equal(mr_curve_add(&curve, 8 * MR_SECOND, 300, MR_PROGRESS_LINEAR), 0);

    struct mr_stats stats = mr_series_stats(&curve.series, 10 * MR_SECOND);
    assert_near(stats.area, 800, 1e-12);
    assert_int_equal(stats.mean, 200);
    assert_int_equal(mr_series_gap_time(&curve.series, 10 * MR_SECOND), 6 * MR_SECOND);

    mr_curve_timeline(&curve, 10 * MR_SECOND, &timeline);
    assert_in_range(timeline.count, MR_TIMELINE_MAX / 2, MR_TIMELINE_MAX);
    assert_int_equal(timeline.bytes[0], 100);
    assert_int_equal(timeline.bytes[timeline.count / 2], MR_ABSENT);
    assert_int_equal(timeline.bytes[timeline.count - 1], 300);
    mr_series_free(&curve.series);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ends_are_held_but_do_not_flatten_growth),
        cmocka_unit_test(a_burst_of_samples_weighs_only_its_time),
        cmocka_unit_test(a_long_ramp_is_right_and_stays_small),
        cmocka_unit_test(confirming_equals_sampling_again),
        cmocka_unit_test(progress_sets_the_mean_between_two_samples),
        cmocka_unit_test(a_gap_counts_in_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
