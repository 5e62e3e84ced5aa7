/* How tune combines variables, and how often seeded noise gets a candidate confirmed. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <math.h>
#include <stdlib.h>

#include "analyze/tune/tuning.h"

#define TRIALS 2000

static unsigned short seed[3] = {7, 8, 9};

static double noisy(double mean, double deviation)
{
    return mean *
           (1 + deviation * sqrt(-2 * log(1 - erand48(seed))) * cos(2 * M_PI * erand48(seed)));
}

/* Returns in how many trials a candidate of half the memory is confirmed, with a limit of 2%. */
static int count_confirmed(double speed, double deviation)
{
    int confirmed = 0;

    for (int i = 0; i < TRIALS; i++) {
        struct mr_tuning tuning = {
            .speed = MR_SPEED_SCORE, .max_slowdown = 0.02, .runs = 5, .max_runs = 20, .count = 1};

        while (tuning.items->state == MR_CANDIDATE_OPEN) {
            const struct mr_pair pair = {{100, noisy(1, deviation)}, {50, noisy(speed, deviation)}};

            assert_int_equal(mr_tuning_confirm(&tuning, tuning.items, pair), 0);
        }
        assert_in_range(tuning.items->confirmation.count, 5, 20);
        confirmed += mr_tuning_recommended(&tuning) != NULL;
        mr_tuning_free(&tuning);
    }
    return confirmed;
}

static void a_candidate_that_is_just_too_slow_passes_in_under_5_percent(void **state)
{
    (void)state;
    assert_in_range(count_confirmed(0.979, 0.01), 0, TRIALS / 20);
    assert_in_range(count_confirmed(0.979, 0.05), 0, TRIALS / 20);
}

static void one_that_costs_nothing_passes_unless_the_runs_are_noisy(void **state)
{
    (void)state;
    assert_in_range(count_confirmed(1, 0.01), TRIALS * 99 / 100, TRIALS);
    assert_in_range(count_confirmed(1, 0.05), 0, TRIALS / 2);
}

static void the_first_remedies_are_also_tried_together(void **state)
{
    struct mr_finding findings[] = {
        {.cause = "a",
         .bytes = 3,
         .variable_count = 2,
         .variables = {{"JAVA_TOOL_OPTIONS", "-Xmx80m", 100, 80, 10},
                       {"JAVA_TOOL_OPTIONS", "-Xmx120m", 60, 120, 10}}},
        {.cause = "b",
         .bytes = 2,
         .variable_count = 1,
         .variables = {{"JAVA_TOOL_OPTIONS", "-Db", 20, 0, 0}}},
        {.cause = "c",
         .bytes = 1,
         .variable_count = 1,
         .variables = {{"MALLOC_ARENA_MAX", "2", 3, 0, 0}}},
        {.cause = "none"},
    };
    const struct mr_report first = {.findings = {findings, 4, 4}};
    struct mr_tuning tuning = {0};
    const struct mr_candidate *together = &tuning.items[4];

    (void)state;
    setenv("JAVA_TOOL_OPTIONS", "-Da", 1);
    setenv("MALLOC_ARENA_MAX", "8", 1);
    assert_int_equal(mr_tuning_begin(&tuning, &first), 0);
    assert_int_equal(tuning.count, 5);
    assert_string_equal(tuning.items[1].environment[0], "JAVA_TOOL_OPTIONS=-Da -Xmx120m");
    assert_string_equal(together->environment[0], "JAVA_TOOL_OPTIONS=-Da -Xmx80m -Db");
    assert_string_equal(together->environment[1], "MALLOC_ARENA_MAX=2");
    assert_null(together->environment[2]);
    assert_int_equal(together->saves, 123);
    assert_int_equal(together->heap_limit, 80);
    mr_tuning_free(&tuning);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_candidate_that_is_just_too_slow_passes_in_under_5_percent),
        cmocka_unit_test(one_that_costs_nothing_passes_unless_the_runs_are_noisy),
        cmocka_unit_test(the_first_remedies_are_also_tried_together),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
