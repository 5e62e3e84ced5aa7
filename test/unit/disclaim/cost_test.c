#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "disclaim/periodic/cost.h"

#define PERIOD (5 * MR_SECOND)

static int64_t time_of(struct mr_refaults refaults)
{
    return mr_refault_time(&refaults,
                           &(struct mr_fault_times){.minor = 1, .swap = 100, .file = 10000});
}

static void refaults_from_the_swap_cache_cost_time_without_any_major_fault(void **state)
{
    (void)state;
    assert_int_equal(time_of((struct mr_refaults){.from_swap_cache = 70, .minor_faults = 500}), 70);
}

static void faults_on_other_pages_and_pages_without_a_fault_are_free(void **state)
{
    (void)state;
    assert_int_equal(time_of((struct mr_refaults){.major_faults = 900, .minor_faults = 900}), 0);
    assert_int_equal(time_of((struct mr_refaults){.from_swap = 3, .major_faults = 900}), 300);
    assert_int_equal(time_of((struct mr_refaults){.from_files = 16, .major_faults = 1}), 10000);
    assert_int_equal(
        time_of((struct mr_refaults){.from_swap = 8, .major_faults = 1, .minor_faults = 900}), 107);
    assert_int_equal(
        time_of((struct mr_refaults){.from_swap = 5, .from_files = 2, .major_faults = 3}), 20100);
}

/* A digit a round: the percent of it that the process stalled. In the result, 'H' is held. */
static void assert_holds(const char *stalls, const char *expected)
{
    struct mr_cost_limit limit;
    char held[64] = "";

    mr_cost_limit_start(&limit, 0.01, PERIOD, 0);
    for (size_t i = 0; stalls[i]; i++) {
        /* A little more, so that no round ends exactly at the limit. */
        mr_cost_limit_pay(&limit, (int64_t)(i + 1) * PERIOD, (stalls[i] - '0') * (PERIOD / 99), 0);
        held[i] = mr_cost_limit_allowance(&limit, false) == 0 ? 'H' : '.';
    }
    assert_string_equal(held, expected);
}

static void a_change_of_load_holds_it_within_two_rounds_until_the_share_is_met(void **state)
{
    (void)state;
    assert_holds("0000000000500000", "..........HHHH..");
    assert_holds("0002222000000", "...HHHHHHH...");
    assert_holds("0101010101", "..........");
}

static void one_long_stall_holds_it_for_ten_minutes_at_most(void **state)
{
    struct mr_cost_limit limit;

    (void)state;
    mr_cost_limit_start(&limit, 0.01, PERIOD, 0);
    mr_cost_limit_pay(&limit, 0, 3600 * MR_SECOND, 0);
    mr_cost_limit_pay(&limit, 599 * MR_SECOND, 0, 0);
    assert_int_equal(mr_cost_limit_allowance(&limit, false), 0);
    mr_cost_limit_pay(&limit, 601 * MR_SECOND, 0, 0);
    assert_true(mr_cost_limit_allowance(&limit, false) > 0);
}

static void an_idle_process_may_owe_a_minute_and_no_more(void **state)
{
    struct mr_cost_limit limit;

    (void)state;
    mr_cost_limit_start(&limit, 0.01, PERIOD, 0);
    mr_cost_limit_pay(&limit, 0, 600 * MR_MILLISECOND, 0);
    assert_int_equal(mr_cost_limit_allowance(&limit, false), 0);
    assert_true(mr_cost_limit_allowance(&limit, true) > 0);
    mr_cost_limit_pay(&limit, 0, 100 * MR_MILLISECOND, 0);
    assert_int_equal(mr_cost_limit_allowance(&limit, true), 0);
}

static void a_sweep_risks_more_after_one_that_found_cold_pages(void **state)
{
    const uint64_t refaulted[] = {0, 500, 5000};
    const int64_t allowances[] = {400, 100, 50};
    struct mr_cost_limit limit;

    (void)state;
    mr_cost_limit_start(&limit, 0.01, PERIOD, 0);
    assert_int_equal(mr_cost_limit_allowance(&limit, false), 50 * MR_MILLISECOND);
    for (int i = 0; i < 3; i++) {
        limit.taken = 1000;
        mr_cost_limit_pay(&limit, (i + 1) * PERIOD, 0, refaulted[i]);
        assert_int_equal(mr_cost_limit_allowance(&limit, false), allowances[i] * MR_MILLISECOND);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(refaults_from_the_swap_cache_cost_time_without_any_major_fault),
        cmocka_unit_test(faults_on_other_pages_and_pages_without_a_fault_are_free),
        cmocka_unit_test(a_change_of_load_holds_it_within_two_rounds_until_the_share_is_met),
        cmocka_unit_test(one_long_stall_holds_it_for_ten_minutes_at_most),
        cmocka_unit_test(an_idle_process_may_owe_a_minute_and_no_more),
        cmocka_unit_test(a_sweep_risks_more_after_one_that_found_cold_pages),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
