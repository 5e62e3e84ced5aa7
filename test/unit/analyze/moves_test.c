/* Where a series moved, on seeded noise of half a percent, with a threshold of 5%. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <math.h>
#include <stdlib.h>

#include "analyze/compare/moves.h"

#define STEPS 40
#define TRIALS 1000
#define NOISE 0.5
#define THRESHOLD 5

static unsigned short seed[3] = {4, 5, 6};

static double draw_normal(void)
{
    return sqrt(-2 * log(1 - erand48(seed))) * cos(2 * M_PI * erand48(seed));
}

/*
 * The series rises by `rise` at each index from `first` to `last`. Returns in how many trials just
 * that was found, with its start within `slack`.
 */
static int count_found(size_t first, size_t last, double rise, size_t slack, double known_noise)
{
    int found = 0;

    for (int trial = 0; trial < TRIALS; trial++) {
        struct mr_moves moves = {0};
        double values[STEPS], level = 100;

        for (size_t i = 0; i < STEPS; i++) {
            level += i >= first && i <= last ? rise : 0;
            values[i] = level + NOISE * draw_normal();
        }
        assert_int_equal(mr_moves_find(&moves, values, STEPS, known_noise, THRESHOLD), 0);
        if (rise == 0)
            found += moves.count == 0;
        else if (moves.count == 1)
            found += moves.items->first + slack >= first && moves.items->first <= first + slack;
        free(moves.items);
    }
    print_message("%d of %d\n", found, TRIALS);
    return found;
}

static void noise_alone_has_no_move(void **state)
{
    (void)state;
    assert_in_range(count_found(0, 0, 0, 0, NOISE), 985, TRIALS);
}

static void noise_is_estimated_from_the_series_if_each_step_has_one_run(void **state)
{
    (void)state;
    assert_in_range(count_found(0, 0, 0, 0, NAN), 900, TRIALS);
}

static void a_jump_below_the_threshold_is_found_at_its_step(void **state)
{
    (void)state;
    assert_in_range(count_found(17, 17, 3, 0, NOISE), 950, TRIALS);
}

static void a_creep_is_one_move_that_begins_near_its_first_step(void **state)
{
    (void)state;
    assert_in_range(count_found(10, STEPS, 1, 1, NOISE), 950, TRIALS);
}

static void a_series_without_values_has_no_move(void **state)
{
    struct mr_moves moves = {0};

    (void)state;
    assert_int_equal(mr_moves_find(&moves, (double[]){NAN, NAN, NAN}, 3, NAN, 0), 0);
    assert_int_equal(mr_moves_find(&moves, (double[]){7, 7, 7}, 3, 0, 0), 0);
    assert_int_equal(moves.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(noise_alone_has_no_move),
        cmocka_unit_test(noise_is_estimated_from_the_series_if_each_step_has_one_run),
        cmocka_unit_test(a_jump_below_the_threshold_is_found_at_its_step),
        cmocka_unit_test(a_creep_is_one_move_that_begins_near_its_first_step),
        cmocka_unit_test(a_series_without_values_has_no_move),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
