#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/units.h"
#include "watch/pace.h"

#define MS MR_MILLISECOND

static struct mr_pace started(int64_t interval, double budget, bool launched)
{
    struct mr_sampling sampling = {.interval = interval, .cpu_budget = budget};
    struct mr_pace pace;

    mr_pace_start(&pace, &sampling, launched);
    return pace;
}

static void late_samples_do_not_move_the_deadlines(void **state)
{
    struct mr_pace pace = started(MR_SECOND, 0.1, false);

    (void)state;
    mr_pace_note_light(&pace, 0, MR_GIB, 0);
    for (int i = 0; i < 99; i++)
        mr_pace_note_light(&pace, pace.next_light + 5 * MS, MR_GIB, 0);
    assert_int_equal(pace.next_light, 4700 * MS);

    assert_int_equal(mr_pace_take_intervals(&pace, 0), 1);
    assert_int_equal(mr_pace_take_intervals(&pace, 999 * MS), 0);
    assert_int_equal(mr_pace_take_intervals(&pace, 3500 * MS), 3);
    assert_int_equal(pace.next_interval, 4 * MR_SECOND);
}

static void a_step_quickens_light_samples_for_a_while(void **state)
{
    struct mr_pace pace = started(MR_SECOND, 0.1, false);

    (void)state;
    mr_pace_note_light(&pace, 0, 100 * MR_MIB, 0);
    mr_pace_note_light(&pace, 50 * MS, 104 * MR_MIB, 0);
    assert_int_equal(pace.light_period, 47 * MS);
    mr_pace_note_light(&pace, 100 * MS, 90 * MR_MIB, 0);
    assert_int_equal(pace.light_period, 11 * MS);
    mr_pace_note_light(&pace, 2100 * MS, 90 * MR_MIB, 0);
    assert_int_equal(pace.light_period, 47 * MS);
}

static void dear_light_samples_keep_to_a_quarter_of_the_budget(void **state)
{
    struct mr_pace pace = started(MR_SECOND, 0.1, false);

    (void)state;
    for (int i = 0; i < 200; i++)
        mr_pace_note_light(&pace, pace.next_light, MR_GIB, 10 * MS);
    assert_in_range(pace.light_period, 399 * MS, 400 * MS);
    assert_true(pace.stretched);
}

/* Light samples, and a walk in each interval that allows one. Returns the number of walks. */
static int run_until(struct mr_pace *pace, int64_t end, int64_t light_cost, int64_t walk_cost)
{
    int walks = 0;

    for (int64_t now; (now = mr_pace_deadline(pace)) < end;) {
        mr_pace_note_light(pace, now, MR_GIB, light_cost);
        if (mr_pace_take_intervals(pace, now) > 0 && mr_pace_begin_heavy(pace, now)) {
            mr_pace_charge_heavy(pace, now, walk_cost);
            walks++;
        }
    }
    return walks;
}

static void idle_time_saves_no_more_than_a_second_of_budget(void **state)
{
    struct mr_pace pace = started(100 * MS, 0.01, false);

    (void)state;
    run_until(&pace, 100 * MR_SECOND, 0, 0);
    assert_in_range(run_until(&pace, 130 * MR_SECOND, 0, 30 * MS), 10, 11);
}

static void the_budget_covers_light_samples_and_the_first_walk(void **state)
{
    struct mr_pace pace = started(MR_SECOND, 0.1, false);

    (void)state;
    run_until(&pace, MR_SECOND, 10 * MS, MR_SECOND);
    run_until(&pace, 40 * MR_SECOND, 10 * MS, 300 * MS);
    for (int64_t end = 40 * MR_SECOND; end <= 100 * MR_SECOND; end += MR_SECOND) {
        run_until(&pace, end, 10 * MS, 300 * MS);
        assert_in_range(pace.spent, end / 100 * 8, end / 10);
    }
}

static void a_dear_first_walk_delays_no_cheap_one(void **state)
{
    struct mr_pace pace = started(MR_SECOND, 0.1, false);

    (void)state;
    run_until(&pace, MR_SECOND, 0, MR_SECOND);
    assert_int_equal(run_until(&pace, 11 * MR_SECOND, 0, 20 * MS), 10);
}

/* Light samples with that drift, from `now` on. Returns how long it takes to get an extra walk. */
static int64_t time_to_extra(struct mr_pace *pace, int64_t now, double drift)
{
    int64_t waited = 0;

    mr_pace_note_drift(pace, now, 0);
    do {
        waited += 10 * MS;
        mr_pace_note_drift(pace, now + waited, drift);
    } while (!mr_pace_take_extra(pace, now + waited) && waited < 5 * MR_SECOND);
    assert_true(mr_pace_begin_heavy(pace, now + waited) || waited == 5 * MR_SECOND);
    return waited;
}

static void a_larger_step_is_walked_sooner(void **state)
{
    struct mr_pace pace = started(MR_SECOND, 0.1, false);

    (void)state;
    assert_in_range(time_to_extra(&pace, 10 * MR_SECOND, 0.5), 100 * MS, 110 * MS);
    assert_in_range(time_to_extra(&pace, 20 * MR_SECOND, 0.1), 500 * MS, 510 * MS);
    assert_int_equal(time_to_extra(&pace, 30 * MR_SECOND, 0.04), 5 * MR_SECOND);
}

static void the_end_of_a_step_is_walked_if_the_middle_was(void **state)
{
    struct mr_pace pace = started(MR_SECOND, 0.1, false);
    const int64_t now = 10 * MR_SECOND;

    (void)state;
    mr_pace_note_drift(&pace, now - 50 * MS, 0);
    mr_pace_note_drift(&pace, now + 50 * MS, 0.9);
    assert_true(mr_pace_take_extra(&pace, now + 50 * MS) && mr_pace_begin_heavy(&pace, now));
    mr_pace_note_drift(&pace, now + 60 * MS, 0.03);
    assert_false(mr_pace_take_extra(&pace, now + 60 * MS));
    mr_pace_note_drift(&pace, now + 70 * MS, 0.03);
    assert_true(mr_pace_take_extra(&pace, now + 70 * MS) && mr_pace_begin_heavy(&pace, now));
    assert_int_equal(time_to_extra(&pace, now + 80 * MS, 0.03), 5 * MR_SECOND);
}

static void an_extra_walk_waits_for_the_budget(void **state)
{
    struct mr_pace pace = started(MR_SECOND, 0.01, false);

    (void)state;
    mr_pace_charge_heavy(&pace, 100 * MR_SECOND, 30 * MS);
    assert_in_range(time_to_extra(&pace, 100 * MR_SECOND, 1), 1990 * MS, 2010 * MS);
}

static void a_growing_command_gets_extra_walks_at_doubling_times_whatever_the_budget(void **state)
{
    struct mr_pace pace = started(MR_SECOND, 0.0001, true);
    int extras = 0;

    (void)state;
    for (int64_t now = 0; now < 2 * MR_SECOND; now += 11 * MS) {
        mr_pace_note_light(&pace, now, MR_MIB, MS / 10);
        mr_pace_note_drift(&pace, now, 0.5);
        if (mr_pace_take_extra(&pace, now) && mr_pace_begin_heavy(&pace, now))
            extras++;
    }
    assert_int_equal(extras, 6); /* after 16, 32, 64, 128, 256 and 512 ms */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(late_samples_do_not_move_the_deadlines),
        cmocka_unit_test(a_step_quickens_light_samples_for_a_while),
        cmocka_unit_test(dear_light_samples_keep_to_a_quarter_of_the_budget),
        cmocka_unit_test(idle_time_saves_no_more_than_a_second_of_budget),
        cmocka_unit_test(the_budget_covers_light_samples_and_the_first_walk),
        cmocka_unit_test(a_dear_first_walk_delays_no_cheap_one),
        cmocka_unit_test(a_larger_step_is_walked_sooner),
        cmocka_unit_test(the_end_of_a_step_is_walked_if_the_middle_was),
        cmocka_unit_test(an_extra_walk_waits_for_the_budget),
        cmocka_unit_test(a_growing_command_gets_extra_walks_at_doubling_times_whatever_the_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
