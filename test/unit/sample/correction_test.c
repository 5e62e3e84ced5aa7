#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/units.h"
#include "sample/correction.h"

/* Sizes are in MiB. */
static struct mr_status counters(uint64_t rss, uint64_t anonymous, unsigned threads)
{
    return (struct mr_status){
        .rss = rss * MR_MIB, .rss_anon = anonymous * MR_MIB, .threads = threads};
}

/* The counters are the same before and after the walk. */
static void walk(struct mr_rss_correction *correction, struct mr_status shown, uint64_t faults,
                 uint64_t rss, uint64_t anonymous)
{
    const struct mr_walk_window window = {shown, shown, 0, faults};

    mr_rss_correction_update(correction, &window, rss * MR_MIB, anonymous * MR_MIB);
}

static uint64_t corrected(const struct mr_rss_correction *correction, struct mr_status shown)
{
    return mr_rss_correct(correction, &shown) / MR_MIB;
}

static void a_quiet_walk_measures_the_error(void **state)
{
    struct mr_rss_correction correction = {0};

    (void)state;
    walk(&correction, counters(34, 32, 200), 0, 48, 46);
    assert_int_equal(corrected(&correction, counters(34, 32, 200)), 48);
    assert_int_equal(corrected(&correction, counters(24, 22, 200)), 38);
    assert_int_equal(corrected(&correction, counters(34, 32, 100)), 41);
    assert_int_equal(corrected(&correction, counters(40, 38, 200)), 48);
}

static void memory_that_comes_and_goes_during_a_walk_is_no_error(void **state)
{
    struct mr_rss_correction correction = {0};

    (void)state;
    walk(&correction, counters(100, 48, 1), 1000, 144, 48);
    assert_int_equal(corrected(&correction, counters(50, 48, 1)), 50);
    walk(&correction, counters(100, 48, 1), 1000, 50, 48);
    assert_int_equal(corrected(&correction, counters(50, 48, 1)), 50);
}

static void a_busy_walk_keeps_the_error_of_the_threads_that_remain(void **state)
{
    struct mr_rss_correction correction = {0};

    (void)state;
    walk(&correction, counters(34, 32, 200), 0, 48, 46);
    walk(&correction, counters(86, 84, 200), 1000, 100, 98);
    assert_int_equal(corrected(&correction, counters(76, 74, 200)), 90);
    walk(&correction, counters(93, 91, 100), 1000, 100, 98);
    assert_int_equal(corrected(&correction, counters(83, 81, 100)), 90);
}

static void a_mapping_that_is_being_unmapped_is_no_error(void **state)
{
    const struct mr_walk_window falling = {counters(130, 48, 1), counters(85, 48, 1), 0, 0};
    struct mr_rss_correction correction = {0};

    (void)state;
    mr_rss_correction_update(&correction, &falling, 50 * MR_MIB, 48 * MR_MIB);
    assert_int_equal(corrected(&correction, counters(50, 48, 1)), 50);
    walk(&correction, counters(1 << 20, 48, 1), 0, 50, 48);
    assert_int_equal(corrected(&correction, counters(50, 48, 1)), 50);
}

static void a_counter_that_is_a_little_high_is_corrected(void **state)
{
    struct mr_status shown = counters(50, 48, 1);
    struct mr_rss_correction correction = {0};

    (void)state;
    shown.rss += 100 * MR_KIB;
    walk(&correction, shown, 0, 50, 48);
    assert_int_equal(mr_rss_correct(&correction, &shown), 50 * MR_MIB);
}

static void an_error_in_the_pages_of_files_is_not_anonymous(void **state)
{
    struct mr_rss_correction correction = {0};

    (void)state;
    walk(&correction, counters(49, 48, 1), 0, 52, 48);
    assert_int_equal(corrected(&correction, counters(49, 48, 1)), 52);
    assert_int_equal(correction.counted_anonymous, correction.walked_anonymous);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_quiet_walk_measures_the_error),
        cmocka_unit_test(memory_that_comes_and_goes_during_a_walk_is_no_error),
        cmocka_unit_test(a_busy_walk_keeps_the_error_of_the_threads_that_remain),
        cmocka_unit_test(a_mapping_that_is_being_unmapped_is_no_error),
        cmocka_unit_test(a_counter_that_is_a_little_high_is_corrected),
        cmocka_unit_test(an_error_in_the_pages_of_files_is_not_anonymous),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
