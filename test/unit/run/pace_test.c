#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/units.h"
#include "run/pace.h"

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

static void walks_keep_to_the_budget_after_the_first_interval(void **state)
{
    struct mr_pace pace = started(100 * MS, 0.01, false);
    int walks = 0;

    (void)state;
    mr_pace_charge_heavy(&pace, 0, MR_SECOND);
    for (int64_t now = 100 * MS; now <= 30 * MR_SECOND; now += 100 * MS) {
        if (mr_pace_begin_heavy(&pace, now)) {
            mr_pace_charge_heavy(&pace, now, 30 * MS);
            walks++;
        }
    }
    assert_in_range(walks, 10, 11);
}

static void a_growing_command_gets_extra_walks_at_doubling_times(void **state)
{
    struct mr_pace pace = started(MR_SECOND, 0.1, true);
    uint64_t rss = MR_MIB;
    int extras = 0;

    (void)state;
    for (int64_t now = 0; now < 2 * MR_SECOND; now += 11 * MS, rss += rss / 8) {
        mr_pace_note_light(&pace, now, rss, 0);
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
        cmocka_unit_test(walks_keep_to_the_budget_after_the_first_interval),
        cmocka_unit_test(a_growing_command_gets_extra_walks_at_doubling_times),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
