#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "analyze/curve/curves.h"
#include "base/clock.h"
#include "base/units.h"

static void add(struct mr_reclaim *reclaim, int64_t second, struct mr_round round)
{
    mr_reclaim_add_round(reclaim, second * MR_SECOND, &round);
}

static struct mr_disclaim_report report_at(const struct mr_reclaim *reclaim, int64_t second)
{
    struct mr_disclaim_report disclaim;
    struct mr_trim_report trim;

    mr_reclaim_report(reclaim, second * MR_SECOND, &disclaim, &trim);
    return disclaim;
}

static void a_mean_leaves_out_the_time_that_was_not_measured(void **state)
{
    struct mr_reclaim reclaim = {0};

    (void)state;
    add(&reclaim, 1, (struct mr_round){.out = 600});
    add(&reclaim, 2, (struct mr_round){.out = MR_ABSENT});
    assert_int_equal(report_at(&reclaim, 9).last[MR_OUT], MR_ABSENT);
    add(&reclaim, 9, (struct mr_round){.out = 300});
    assert_int_equal(report_at(&reclaim, 10).mean[MR_OUT], 300);
}

static void what_no_round_measured_is_absent_even_at_the_last_moment(void **state)
{
    struct mr_reclaim reclaim = {0};

    (void)state;
    add(&reclaim, 5,
        (struct mr_round){.out = 100, .in_zram = MR_ABSENT, .major_faults = MR_ABSENT});
    for (int64_t end = 5; end <= 10; end += 5) {
        const struct mr_disclaim_report report = report_at(&reclaim, end);

        assert_int_equal(report.mean[MR_OUT], end == 5 ? 0 : 50);
        assert_int_equal(report.mean[MR_IN_ZRAM], MR_ABSENT);
        assert_int_equal(report.mean[MR_REALLY_FREE], MR_ABSENT);
        assert_int_equal(report.major_faults, MR_ABSENT);
    }
}

static void a_target_that_has_gone_keeps_the_sizes_of_its_last_round(void **state)
{
    struct mr_reclaim reclaim = {0};

    (void)state;
    add(&reclaim, 1, (struct mr_round){.out = 100});
    add(&reclaim, 2, (struct mr_round){.last = true, .out = MR_ABSENT, .major_faults = 4});

    const struct mr_disclaim_report report = report_at(&reclaim, 2);
    assert_true(report.rounds == 1 && report.major_faults == 4 && report.last[MR_OUT] == 100);
}

static void a_new_phase_starts_with_what_is_out_and_no_sums(void **state)
{
    struct mr_reclaim reclaim = {0};

    (void)state;
    add(&reclaim, 1, (struct mr_round){.paged_out = {100}, .out = 100});
    mr_reclaim_begin_phase(&reclaim, 4 * MR_SECOND);
    for (int64_t end = 4; end <= 5; end++) {
        const struct mr_disclaim_report report = report_at(&reclaim, end);

        assert_true(report.rounds == 0 && report.total.paged_out == 0);
        assert_int_equal(report.mean[MR_OUT], 100);
    }
}

static void sizes_do_not_wrap(void **state)
{
    struct mr_reclaim reclaim = {0};

    (void)state;
    for (int i = 0; i < 5; i++)
        add(&reclaim, i,
            (struct mr_round){.paged_out = {UINT64_C(1) << 62}, .out = 8, .in_swap_cache = 12});
    assert_int_equal(report_at(&reclaim, 5).total.paged_out, INT64_MAX);
    assert_int_equal(report_at(&reclaim, 5).last[MR_REALLY_FREE], 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mean_leaves_out_the_time_that_was_not_measured),
        cmocka_unit_test(what_no_round_measured_is_absent_even_at_the_last_moment),
        cmocka_unit_test(a_target_that_has_gone_keeps_the_sizes_of_its_last_round),
        cmocka_unit_test(a_new_phase_starts_with_what_is_out_and_no_sums),
        cmocka_unit_test(sizes_do_not_wrap),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
