#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/macros.h"
#include "watch/watch_group.h"

#define MS MR_MILLISECOND
#define SECONDS 2000
#define WATCHES_MAX 8

/* Watches with a walk of these costs each second. Gives the share of a core that each one spent. */
static void simulate(double budget, const int64_t costs[], size_t count, double spent[])
{
    const struct mr_sampling sampling = {.interval = MR_SECOND, .cpu_budget = 1};
    struct mr_watch_group group = {.budget = budget};
    struct mr_pace paces[WATCHES_MAX];

    for (size_t i = 0; i < count; i++) {
        mr_pace_start(&paces[i], &sampling, false);
        paces[i].share = &group.share;
        assert_int_equal(mr_watch_group_join(&group, &paces[i]), 0);
    }

    const int64_t origin = mr_clock_now();
    for (int64_t now = 0; now < SECONDS * MR_SECOND; now += MR_SECOND) {
        mr_watch_group_tick(&group, origin + now);
        for (size_t i = 0; i < count; i++)
            if (mr_pace_begin_heavy(&paces[i], now))
                mr_pace_charge_heavy(&paces[i], now, costs[i]);
    }
    for (size_t i = 0; i < count; i++)
        spent[i] = mr_clock_seconds(paces[i].spent) / SECONDS;
    mr_watch_group_free(&group);
}

static void small_targets_get_every_walk_and_huge_ones_split_the_rest(void **state)
{
    const int64_t costs[] = {500 * MS, 1 * MS, 3 * MS, 100 * MS};
    double spent[MR_COUNT_OF(costs)];

    (void)state;
    simulate(0.02, costs, MR_COUNT_OF(costs), spent);
    assert_float_equal(spent[1], 0.001, 1e-6);
    assert_float_equal(spent[2], 0.003, 1e-6);
    assert_float_equal(spent[0], 0.008, 0.0006);
    assert_float_equal(spent[3], 0.008, 0.0006);
}

static void one_target_may_have_what_the_others_leave(void **state)
{
    const int64_t costs[] = {15 * MS, MS / 2, MS / 2, MS / 2, MS / 2, MS / 2, MS / 2, MS / 2};
    double spent[MR_COUNT_OF(costs)];

    (void)state;
    simulate(0.02, costs, MR_COUNT_OF(costs), spent);
    assert_float_equal(spent[0], 0.015, 1e-6);
}

static void a_raised_budget_shortens_a_wait_that_has_begun(void **state)
{
    const struct mr_sampling sampling = {.interval = MR_SECOND};
    double share = 0.0001;
    struct mr_pace pace;

    (void)state;
    mr_pace_start(&pace, &sampling, false);
    pace.share = &share;
    mr_pace_charge_heavy(&pace, MR_SECOND, 100 * MS);
    assert_false(mr_pace_begin_heavy(&pace, 100 * MR_SECOND));
    share = 0.02;
    assert_false(mr_pace_begin_heavy(&pace, 101 * MR_SECOND));
    assert_true(mr_pace_begin_heavy(&pace, 106 * MR_SECOND));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_targets_get_every_walk_and_huge_ones_split_the_rest),
        cmocka_unit_test(one_target_may_have_what_the_others_leave),
        cmocka_unit_test(a_raised_budget_shortens_a_wait_that_has_begun),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
