#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "analyze/analysis.h"
#include "base/clock.h"
#include "base/units.h"
#include "chance.h"
#include "sample/unwalked.h"

#define LIBRARIES (4 * MR_MIB)
#define STEP (10 * MR_MILLISECOND)

/* One process with some libraries and a heap, sampled into an analysis. */
struct run {
    struct mr_analysis *analysis;
    struct mr_stream stream;
    struct mr_unwalked unwalked;
    struct mr_level level;
};

static void begin(struct run *run)
{
    *run = (struct run){0};
    assert_int_equal(mr_analysis_new(&run->analysis), 0);
    run->stream.sink = mr_analysis_sink(run->analysis);
    mr_stream_send(&run->stream, (struct mr_event){.kind = MR_EVENT_JOIN, .join = {0, 7, "app"}});
}

static void hold(struct run *run, uint64_t heap, int light_samples)
{
    const struct mr_reading reading = {.rss = LIBRARIES + heap};

    for (int i = 0; i < light_samples; i++) {
        run->stream.time += run->level.rss > 0 ? STEP : 0;
        run->level = (struct mr_level){.rss = reading.rss, .anonymous = heap};
        mr_stream_send(&run->stream,
                       (struct mr_event){.kind = MR_EVENT_LIGHT, .light = {&reading, 1}});
        mr_unwalked_add_light(&run->unwalked, run->stream.time, run->level);
    }
}

static void walk(struct run *run)
{
    const uint64_t heap = run->level.anonymous;
    const struct mr_heavy heavy = {
        .metrics = {[MR_RSS] = LIBRARIES + heap, [MR_PSS] = heap, [MR_ANON_SWAP] = heap},
        .classified = true,
        .categories = {[MR_HEAP] = {heap, heap, 0}, [MR_LIBRARIES] = {LIBRARIES, 0, 0}},
    };

    mr_unwalked_send_walk(&run->unwalked, &heavy, run->level, &run->stream);
}

static void end(struct run *run, struct mr_report *report)
{
    mr_unwalked_finish(&run->unwalked, &run->stream);
    mr_stream_send(&run->stream, (struct mr_event){.kind = MR_EVENT_END});
    assert_int_equal(mr_analysis_report(run->analysis, report), 0);
    mr_analysis_freep(&run->analysis);
}

static void assert_within_2_percent(double got, double wanted, double whole)
{
    if (fabs(got - wanted) > 0.02 * whole)
        fail_msg("%.0f is not %.0f, within 2%% of %.0f", got, wanted, whole);
}

static void assert_follows_rss(const struct mr_report *report)
{
    const struct mr_stats *rss = &report->footprint.metrics[MR_RSS];
    const struct mr_stats *anonymous = &report->footprint.metrics[MR_ANON_SWAP];
    double area = 0;

    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        area += report->footprint.categories[i].rss.area;
    assert_within_2_percent(area, rss->area, rss->area);
    assert_within_2_percent((double)(anonymous->mean + LIBRARIES), (double)rss->mean,
                            (double)rss->mean);
    assert_within_2_percent((double)(anonymous->peak + LIBRARIES), (double)rss->peak,
                            (double)rss->peak);
    assert_within_2_percent((double)(anonymous->last + LIBRARIES), (double)rss->last,
                            (double)rss->last);
}

static void memory_after_the_last_walk_is_unknown(void **state)
{
    MR_CLEANUP(mr_report_free) struct mr_report report = {0};
    struct run run;

    (void)state;
    begin(&run);
    hold(&run, MR_MIB, 1);
    walk(&run);
    hold(&run, MR_MIB, 100);
    hold(&run, 301 * MR_MIB, 50);
    end(&run, &report);
    assert_follows_rss(&report);
    assert_int_equal(report.footprint.metrics[MR_ANON_SWAP].peak, 301 * MR_MIB);
    assert_int_equal(report.footprint.categories[MR_UNKNOWN].rss.last, 300 * MR_MIB);
    assert_int_equal(report.footprint.categories[MR_HEAP].rss.peak, MR_MIB);
    assert_true(isnan(mr_report_figure(
        &report, &(struct mr_figure){.subject = MR_SUBJECT_CATEGORY, .index = MR_HEAP})));
    assert_non_null(mr_warnings_find(&report.warnings, "unwalked"));
}

static void a_rise_between_two_walks_goes_to_its_category(void **state)
{
    MR_CLEANUP(mr_report_free) struct mr_report report = {0};
    struct run run;

    (void)state;
    begin(&run);
    hold(&run, MR_MIB, 1);
    walk(&run);
    for (uint64_t heap = MR_MIB; heap <= 100 * MR_MIB; heap += MR_MIB)
        hold(&run, heap, 1);
    walk(&run);
    end(&run, &report);
    assert_follows_rss(&report);
    assert_false(report.footprint.categories[MR_UNKNOWN].present);
}

static void a_fall_that_no_walk_saw_spares_the_small_categories(void **state)
{
    MR_CLEANUP(mr_report_free) struct mr_report report = {0};
    struct run run;

    (void)state;
    begin(&run);
    hold(&run, 100 * MR_MIB, 1);
    walk(&run);
    hold(&run, 10 * MR_MIB, 50);
    end(&run, &report);
    assert_follows_rss(&report);
    assert_int_equal(report.footprint.categories[MR_HEAP].rss.last, 10 * MR_MIB);
    assert_int_equal(report.footprint.categories[MR_LIBRARIES].rss.mean, LIBRARIES);
}

static void a_process_that_exits_takes_its_own_categories_along(void **state)
{
    MR_CLEANUP(mr_report_free) struct mr_report report = {0};
    const struct mr_member member = {
        .categories = {[MR_HEAP].rss = MR_MIB, [MR_LIBRARIES].rss = 3 * MR_MIB}};
    struct run run;

    (void)state;
    begin(&run);
    hold(&run, 100 * MR_MIB, 1);
    walk(&run);
    mr_unwalked_add_exit(&run.unwalked, &member);
    hold(&run, 96 * MR_MIB, 5);
    end(&run, &report);
    assert_int_equal(report.footprint.categories[MR_HEAP].rss.last, 99 * MR_MIB);
    assert_int_equal(report.footprint.categories[MR_LIBRARIES].rss.last, MR_MIB);
}

static void children_that_exit_take_their_copied_pages_along(void **state)
{
    MR_CLEANUP(mr_report_free) struct mr_report report = {0};
    struct run run;

    (void)state;
    begin(&run);
    hold(&run, 500 * MR_MIB, 1);
    walk(&run);
    run.unwalked.walk_level.anonymous = 100 * MR_MIB; /* the rest was shared at the fork */
    hold(&run, 100 * MR_MIB, 5);
    end(&run, &report);
    assert_in_range(report.footprint.metrics[MR_ANON_SWAP].last, 100 * MR_MIB,
                    100 * MR_MIB + LIBRARIES);
}

/* At the walk only a forked child holds 32 MiB. Returns the peak after its parent maps as much. */
static uint64_t peak_of_handover(bool child_exits_first)
{
    MR_CLEANUP(mr_report_free) struct mr_report report = {0};
    const struct mr_member child = {.was_forked = true};
    struct run run;

    begin(&run);
    hold(&run, 32 * MR_MIB, 1);
    walk(&run);
    run.unwalked.walk_level.forked = 1;
    run.unwalked.walk_level.anonymous = run.unwalked.high.anonymous = 0;
    if (child_exits_first)
        mr_unwalked_add_exit(&run.unwalked, &child);
    run.stream.time += STEP;
    mr_unwalked_add_light(&run.unwalked, run.stream.time,
                          (struct mr_level){.rss = 128 * MR_MIB, .anonymous = 32 * MR_MIB});
    if (!child_exits_first)
        mr_unwalked_add_exit(&run.unwalked, &child);
    hold(&run, 32 * MR_MIB, 5);
    end(&run, &report);
    return report.footprint.metrics[MR_ANON_SWAP].peak;
}

static void inherited_pages_count_until_the_last_forked_process_exits(void **state)
{
    (void)state;
    assert_int_equal(peak_of_handover(true), 32 * MR_MIB);
    assert_int_equal(peak_of_handover(false), 64 * MR_MIB);
}

static void try_any_run(struct chance *chance)
{
    MR_CLEANUP(mr_report_free) struct mr_report report = {0};
    const uint64_t sizes_a_walk = 1 + chance_below(chance, 10);
    struct run run;

    begin(&run);
    hold(&run, MR_MIB, 1);
    hold(&run, MR_MIB + chance_below(chance, 100) * MR_MIB, (int)chance_below(chance, 60));
    walk(&run);
    for (int i = 0; i < 40; i++) {
        const uint64_t heap = chance_magnitude(chance, 20) * MR_KIB;

        hold(&run, heap, 1 + (int)chance_below(chance, 60));
        if (chance_one_in(chance, sizes_a_walk))
            walk(&run);
    }
    end(&run, &report);
    assert_follows_rss(&report);
}

static void any_sizes_and_any_walks_agree_with_rss(void **state)
{
    (void)state;
    chance_try(300, try_any_run);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(memory_after_the_last_walk_is_unknown),
        cmocka_unit_test(a_rise_between_two_walks_goes_to_its_category),
        cmocka_unit_test(a_fall_that_no_walk_saw_spares_the_small_categories),
        cmocka_unit_test(children_that_exit_take_their_copied_pages_along),
        cmocka_unit_test(a_process_that_exits_takes_its_own_categories_along),
        cmocka_unit_test(inherited_pages_count_until_the_last_forked_process_exits),
        CHANCE_TEST(any_sizes_and_any_walks_agree_with_rss),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
