/* In random runs, the figures of the phases must add up to those of the run. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "analyze/analysis.h"
#include "base/containers.h"
#include "random_run.h"

static size_t phases_seen;

static double area_at(const struct mr_footprint *footprint, size_t offset)
{
    const struct mr_stats *stats = (const void *)((const char *)footprint + offset);

    return stats->measured ? stats->area : 0;
}

/* `whole` is one of the run's figures. A bend in a line is placed to the nanosecond. */
static void assert_adds_up(const struct mr_report *report, const struct mr_stats *whole)
{
    const size_t offset = (size_t)((const char *)whole - (const char *)&report->footprint);
    const double area = area_at(&report->footprint, offset);
    double sum = 0;

    MR_FOR_EACH(phase, &report->phases)
        sum += area_at(&phase->footprint, offset);
    if (fabs(sum - area) > 1e-9 * area + 1e-7 * (double)whole->peak)
        fail_msg("the phases have %.17g byte-seconds, and the run has %.17g", sum, area);
}

static void check_areas(const struct mr_report *report, bool gaps)
{
    const struct mr_footprint *footprint = &report->footprint;

    /* These two have a second source, on which a phase falls back when the first has failed. */
    for (int i = 0; i < MR_METRIC_COUNT; i++)
        if (!gaps || (i != MR_RSS && i != MR_SWAP))
            assert_adds_up(report, &footprint->metrics[i]);
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        assert_adds_up(report, &footprint->categories[i].rss);
        assert_adds_up(report, &footprint->categories[i].pss);
        assert_adds_up(report, &footprint->categories[i].swap);
    }
}

static void check_counts(const struct mr_report *report)
{
    struct mr_traffic traffic = {0};
    uint64_t rounds = 0, trims = 0, peak = 0;
    int64_t time = 0;

    MR_FOR_EACH(phase, &report->phases) {
        assert_int_equal(phase->start, time);
        time += phase->duration;
        rounds += phase->disclaim.rounds;
        trims += phase->trim.count;
        peak = MR_MAX(peak, phase->footprint.metrics[MR_RSS].peak);
        mr_traffic_add(&traffic, &phase->disclaim.total);
    }
    assert_int_equal(time, report->duration);
    assert_int_equal(rounds, report->disclaim.rounds);
    assert_int_equal(trims, report->trim.count);
    assert_int_equal(peak, report->footprint.metrics[MR_RSS].peak);
    assert_memory_equal(&traffic, &report->disclaim.total, sizeof(traffic));
}

static void try_run(struct chance *chance)
{
    MR_CLEANUP(mr_analysis_freep) struct mr_analysis *analysis = NULL;
    MR_CLEANUP(mr_report_free) struct mr_report report = {0};
    struct random_run options = {.gaps = chance_one_in(chance, 2)};

    options.steps = (unsigned)chance_below(chance, 400);
    assert_int_equal(mr_analysis_new(&analysis), 0);
    random_run_send(options, chance, mr_analysis_sink(analysis));
    assert_int_equal(mr_analysis_report(analysis, &report), 0);
    phases_seen += report.phases.count;
    if (report.phases.count > 0) {
        check_areas(&report, options.gaps);
        check_counts(&report);
    }
}

static void the_phases_add_up_to_the_run(void **state)
{
    (void)state;
    chance_try(300, try_run);
    assert_true(phases_seen > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {CHANCE_TEST(the_phases_add_up_to_the_run)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
