#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "analyze/chart/chart.h"
#include "base/clock.h"
#include "base/containers.h"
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

/* RSS is 10 until the light sample at 9 s, and 110 from then on. Only the two ends were walked. */
static void layers_rise_when_the_light_samples_did(void **state)
{
    MR_CLEANUP(mr_chart_builder_free) struct mr_chart_builder builder = {0};
    const struct mr_event join = {.kind = MR_EVENT_JOIN, .join = {.pid = 1, .name = "a"}};
    double area = 0;

    (void)state;
    assert_int_equal(mr_chart_builder_add_event(&builder, &join), 0);
    for (int64_t second = 0; second <= 10; second++) {
        const struct mr_reading reading = {.rss = second < 9 ? 10 : 110};
        struct mr_heavy heavy = mr_heavy_absent();
        struct mr_event event = {
            .kind = MR_EVENT_LIGHT, .time = second * MR_SECOND, .light = {&reading, 1}};

        assert_int_equal(mr_chart_builder_add_event(&builder, &event), 0);
        heavy.classified = true;
        heavy.metrics[MR_RSS] = heavy.categories[MR_HEAP].rss = reading.rss;
        event.kind = MR_EVENT_HEAVY;
        event.heavy = &heavy;
        if (second % 10 == 0)
            assert_int_equal(mr_chart_builder_add_event(&builder, &event), 0);
    }
    for (size_t i = 1; i < builder.chart.stack.count; i++) {
        const struct mr_chart_sample *to = &builder.chart.stack.items[i], *from = to - 1;

        area += mr_clock_seconds(to->time - from->time) *
                (from->categories[MR_HEAP] + to->categories[MR_HEAP]) / 2;
    }
    assert_float_equal(area, 8 * 10 + 60 + 110, 0.01);
}

static void merges_many_rounds_evenly_and_keeps_their_sums(void **state)
{
    MR_CLEANUP(mr_chart_free) struct mr_chart chart = {0};
    uint64_t count = 0, held = 0, paged_out = 0;
    int64_t end = -1;

    (void)state;
    for (int64_t i = 0; i < 86400; i++) {
        const struct mr_traffic traffic = {.paged_out = 3};

        assert_int_equal(mr_chart_add_bar(&chart.rounds, i * MR_SECOND, i % 10 == 0, traffic), 0);
    }
    assert_in_range(chart.rounds.count, MR_CHART_BARS_MAX / 2, MR_CHART_BARS_MAX);
    MR_FOR_EACH(bar, &chart.rounds) {
        assert_true(bar->time > end && bar->end - bar->time < chart.rounds.step);
        end = bar->end;
        count += bar->count;
        held += bar->idle;
        paged_out += bar->traffic.paged_out;
    }
    assert_true(count == 86400 && held == 8640 && paged_out == 3 * count);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keeps_extremes_and_gaps_within_its_bound),
        cmocka_unit_test(layers_rise_when_the_light_samples_did),
        cmocka_unit_test(merges_many_rounds_evenly_and_keeps_their_sums),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
