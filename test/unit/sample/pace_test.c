#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/units.h"
#include "sample/pace.h"

#define MS MR_MILLISECOND

static void note_light(struct mr_pace *pace, int64_t now, uint64_t rss)
{
    mr_pace_add_light(pace, now, rss, 0, 0.1);
}

static void late_samples_do_not_move_the_deadlines(void **state)
{
    struct mr_pace pace = mr_pace_new(MR_SECOND, false, false);

    (void)state;
    note_light(&pace, 0, MR_GIB);
    for (int i = 0; i < 99; i++)
        note_light(&pace, pace.next_light + 5 * MS, MR_GIB);
    assert_int_equal(pace.next_light, 4700 * MS);

    assert_int_equal(mr_pace_take_intervals(&pace, 0), 1);
    assert_int_equal(mr_pace_take_intervals(&pace, 999 * MS), 0);
    assert_int_equal(mr_pace_take_intervals(&pace, 3500 * MS), 3);
    assert_int_equal(pace.next_interval, 4 * MR_SECOND);
}

static void a_step_quickens_light_samples_for_a_while(void **state)
{
    struct mr_pace pace = mr_pace_new(MR_SECOND, false, false);

    (void)state;
    note_light(&pace, 0, 100 * MR_MIB);
    note_light(&pace, 50 * MS, 104 * MR_MIB);
    assert_int_equal(pace.light_period, 47 * MS);
    note_light(&pace, 100 * MS, 80 * MR_MIB);
    assert_int_equal(pace.light_period, 11 * MS);
    note_light(&pace, 2100 * MS, 80 * MR_MIB);
    assert_int_equal(pace.light_period, 47 * MS);

    /* A smaller step does so only if another follows it closely. */
    note_light(&pace, 3000 * MS, 88 * MR_MIB);
    note_light(&pace, 6000 * MS, 80 * MR_MIB);
    assert_int_equal(pace.light_period, 47 * MS);
    note_light(&pace, 7000 * MS, 88 * MR_MIB);
    assert_int_equal(pace.light_period, 11 * MS);
}

static void light_samples_come_less_often_while_rss_is_calm(void **state)
{
    struct mr_pace pace = mr_pace_new(MR_SECOND, false, false);

    (void)state;
    note_light(&pace, 0, 1000 * MR_MIB);
    note_light(&pace, 4 * MR_SECOND, 1009 * MR_MIB);
    assert_int_equal(pace.light_period, 47 * MS);
    note_light(&pace, 10 * MR_SECOND, 1018 * MR_MIB);
    assert_int_equal(pace.light_period, 100 * MS);
    note_light(&pace, 60 * MR_SECOND, 1018 * MR_MIB);
    assert_int_equal(pace.light_period, 233 * MS);

    pace.is_near_limit = true;
    note_light(&pace, 61 * MR_SECOND, 1018 * MR_MIB);
    assert_int_equal(pace.light_period, 47 * MS);
    pace.is_near_limit = false;
    note_light(&pace, 62 * MR_SECOND, 1000 * MR_MIB);
    assert_int_equal(pace.light_period, 47 * MS);
}

static void a_short_interval_has_four_light_samples(void **state)
{
    struct mr_pace pace = mr_pace_new(20 * MS, false, false);

    (void)state;
    note_light(&pace, 0, MR_GIB);
    assert_int_equal(pace.light_period, 5 * MS);
}

static void costly_light_samples_keep_to_a_quarter_of_the_cpu_budget(void **state)
{
    struct mr_pace pace = mr_pace_new(MR_SECOND, false, false);

    (void)state;
    for (int i = 0; i < 200; i++)
        mr_pace_add_light(&pace, pace.next_light, MR_GIB, 10 * MS, 0.1);
    assert_in_range(pace.light_period, 399 * MS, 400 * MS);
    assert_true(pace.light_is_slowed);
}

static void in_a_group_light_samples_come_at_whole_seconds_and_once_an_interval(void **state)
{
    struct mr_pace pace = mr_pace_new(5 * MR_SECOND, false, true);

    (void)state;
    mr_pace_add_light(&pace, 1200 * MS, MR_GIB, 0, 0.02);
    assert_int_equal(pace.next_light, 2 * MR_SECOND);
    mr_pace_add_light(&pace, 2 * MR_SECOND, MR_GIB, MR_SECOND, 0.02);
    assert_int_equal(pace.next_light, 5 * MR_SECOND);
}

static bool walks(struct mr_pace *pace, int64_t now, double drift, bool can_pay)
{
    mr_pace_add_drift(pace, now, drift);
    if (!mr_pace_take_extra(pace, now, can_pay, true))
        return false;
    mr_pace_reset_drift(pace);
    return true;
}

/* Returns how long light samples with that drift take to get an extra walk, 5 s at most. */
static int64_t time_to_extra(struct mr_pace *pace, int64_t now, double drift, bool can_pay)
{
    int64_t waited = 10 * MS;

    mr_pace_add_drift(pace, now, 0);
    while (!walks(pace, now + waited, drift, can_pay) && waited < 5 * MR_SECOND)
        waited += 10 * MS;
    return waited;
}

static void a_larger_step_is_walked_sooner(void **state)
{
    struct mr_pace pace = mr_pace_new(MR_SECOND, false, false);

    (void)state;
    assert_in_range(time_to_extra(&pace, 10 * MR_SECOND, 0.5, true), 100 * MS, 110 * MS);
    assert_in_range(time_to_extra(&pace, 20 * MR_SECOND, 0.1, true), 500 * MS, 510 * MS);
    assert_int_equal(time_to_extra(&pace, 30 * MR_SECOND, 0.04, true), 5 * MR_SECOND);
}

static void the_end_of_a_step_is_walked_if_the_middle_was(void **state)
{
    struct mr_pace pace = mr_pace_new(MR_SECOND, false, false);
    const int64_t now = 10 * MR_SECOND;

    (void)state;
    mr_pace_add_drift(&pace, now - 50 * MS, 0);
    assert_true(walks(&pace, now + 50 * MS, 0.9, true));
    assert_false(walks(&pace, now + 60 * MS, 0.03, true));
    assert_true(walks(&pace, now + 70 * MS, 0.03, true));
    assert_int_equal(time_to_extra(&pace, now + 80 * MS, 0.03, true), 5 * MR_SECOND);
}

static void an_extra_walk_waits_for_the_cpu_budget(void **state)
{
    struct mr_pace pace = mr_pace_new(MR_SECOND, false, false);

    (void)state;
    assert_int_equal(time_to_extra(&pace, 0, 1, false), 5 * MR_SECOND);
    assert_true(walks(&pace, 5 * MR_SECOND, 1, true));
}

static void a_growing_command_gets_free_walks_at_doubling_times(void **state)
{
    struct mr_pace pace = mr_pace_new(MR_SECOND, true, false);
    int extras = 0;

    (void)state;
    for (int64_t now = 0; now < 2 * MR_SECOND; now += 11 * MS)
        extras += walks(&pace, now, 0.5, false);
    assert_int_equal(extras, 6); /* after 16, 32, 64, 128, 256 and 512 ms */
}

/* Returns when start-up ends, for an RSS that rises by a tenth a second until `rises_until`. */
static int64_t end_of_startup(struct mr_pace *pace, int64_t now, int64_t rises_until)
{
    uint64_t rss = MR_MIB;

    mr_pace_await_steady_rss(pace, now);
    for (;; now += MR_SECOND) {
        rss += now <= rises_until ? rss / 10 : 0;
        note_light(pace, now, rss);
        if (pace->startup == MR_STARTUP_OVER)
            return now;
    }
}

static void startup_ends_two_seconds_after_the_last_rise_and_within_a_minute(void **state)
{
    struct mr_pace pace = mr_pace_new(MR_SECOND, true, false);

    (void)state;
    assert_int_equal(end_of_startup(&pace, 0, 5 * MR_SECOND), 7 * MR_SECOND);
    assert_int_equal(end_of_startup(&pace, 100 * MR_SECOND, INT64_MAX), 160 * MR_SECOND);
}

static void roots_that_keep_coming_prolong_startup_to_a_minute_at_most(void **state)
{
    struct mr_pace pace = mr_pace_new(MR_SECOND, false, true);
    int64_t now = 0;

    (void)state;
    do {
        mr_pace_await_steady_rss(&pace, now);
        note_light(&pace, now += MR_SECOND, MR_MIB);
    } while (pace.startup != MR_STARTUP_OVER);
    assert_int_equal(now, 60 * MR_SECOND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(late_samples_do_not_move_the_deadlines),
        cmocka_unit_test(a_step_quickens_light_samples_for_a_while),
        cmocka_unit_test(light_samples_come_less_often_while_rss_is_calm),
        cmocka_unit_test(a_short_interval_has_four_light_samples),
        cmocka_unit_test(costly_light_samples_keep_to_a_quarter_of_the_cpu_budget),
        cmocka_unit_test(in_a_group_light_samples_come_at_whole_seconds_and_once_an_interval),
        cmocka_unit_test(a_larger_step_is_walked_sooner),
        cmocka_unit_test(the_end_of_a_step_is_walked_if_the_middle_was),
        cmocka_unit_test(an_extra_walk_waits_for_the_cpu_budget),
        cmocka_unit_test(a_growing_command_gets_free_walks_at_doubling_times),
        cmocka_unit_test(startup_ends_two_seconds_after_the_last_rise_and_within_a_minute),
        cmocka_unit_test(roots_that_keep_coming_prolong_startup_to_a_minute_at_most),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
