#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "analyze/chart/chart.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/macros.h"

static void keeps_extremes_and_gaps_within_its_bound(void **state)
{
    MR_CLEANUP(mr_chart_free) struct mr_chart chart = {.duration = 200000 * MR_SECOND};
    double lowest = INFINITY, highest = 0;
    int64_t before = -1;
    size_t gaps = 0;

    (void)state;
    for (int64_t i = 0; i < 200000; i++) {
        struct mr_chart_sample sample = {.time = i * MR_SECOND, .total = (double)(100 + i % 7)};

        if (i % 5 == 0) /* every step has a gap, which fills the list fastest */
            sample.total = NAN;
        if (i == 1234)
            sample.total = 900;
        if (i == 150001)
            sample.total = 1;
        assert_int_equal(mr_chart_add_sample(&chart.line, &sample), 0);
        assert_true(chart.line.count <= MR_CHART_SAMPLES_MAX);
    }
    assert_int_equal(mr_chart_close(&chart), 0);
    MR_FOR_EACH(sample, &chart.line) {
        assert_true(sample->time > before);
        before = sample->time;
        lowest = fmin(lowest, sample->total);
        highest = fmax(highest, sample->total);
        gaps += isnan(sample->total) ? 1 : 0;
    }
    assert_true(lowest == 1 && highest == 900);
    assert_true(gaps >= MR_CHART_SAMPLES_MAX / 8);
}

static void merges_many_marks_and_loses_none(void **state)
{
    MR_CLEANUP(mr_chart_free) struct mr_chart chart = {0};
    int64_t before = -1;
    size_t count = 0;

    (void)state;
    for (int64_t i = 1; i <= 20000; i++)
        assert_int_equal(mr_chart_add_mark(&chart.marks, i * 5 * MR_SECOND, "round"), 0);
    assert_int_equal(mr_chart_add_mark(&chart.marks, MR_SECOND, "early"), 0);
    assert_true(chart.marks.count <= MR_CHART_MARKS_MAX);
    assert_string_equal(chart.marks.items[0].label, "early");
    MR_FOR_EACH(mark, &chart.marks) {
        assert_true(mark->time > before);
        before = mark->time;
        count += mark->count;
    }
    assert_int_equal(count, 20001);
}

static void merges_many_rounds_evenly_and_keeps_their_sums(void **state)
{
    MR_CLEANUP(mr_chart_free) struct mr_chart chart = {0};
    uint64_t count = 0, held = 0, paged_out = 0;
    int64_t end = -1;

    (void)state;
    for (int64_t i = 0; i <= 86400; i++) {
        const struct mr_round round = {.held = i % 10 == 0, .last = i == 86400, .paged_out = {3}};

        assert_int_equal(mr_chart_lane_add_round(&chart.rounds, i * MR_SECOND, &round), 0);
    }
    assert_in_range(chart.rounds.count, MR_CHART_TICKS_MAX / 2, MR_CHART_TICKS_MAX);
    MR_FOR_EACH(tick, &chart.rounds) {
        assert_true(tick->time > end && tick->end - tick->time < chart.rounds.step);
        end = tick->end;
        count += tick->count;
        held += tick->idle;
        paged_out += tick->traffic.paged_out;
    }
    assert_true(count == 86400 && held == 8640 && paged_out == 3 * count);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keeps_extremes_and_gaps_within_its_bound),
        cmocka_unit_test(merges_many_marks_and_loses_none),
        cmocka_unit_test(merges_many_rounds_evenly_and_keeps_their_sums),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
