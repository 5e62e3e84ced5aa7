#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "analyze/analysis.h"
#include "base/clock.h"
#include "base/units.h"

static struct mr_analysis *analysis;
static struct mr_report report;

static void send_event(int64_t ms, struct mr_event event)
{
    struct mr_sink sink = mr_analysis_sink(analysis);

    event.time = ms * MR_MILLISECOND;
    assert_int_equal(sink.take(sink.context, &event), 0);
}

static void join(int64_t ms, uint32_t slot, pid_t pid)
{
    send_event(ms, (struct mr_event){.kind = MR_EVENT_JOIN, .join = {slot, pid, "subject"}});
}

static void light(int64_t ms, uint32_t slot, uint64_t mib)
{
    struct mr_reading reading = {slot, mib * MR_MIB, 0};

    send_event(ms, (struct mr_event){.kind = MR_EVENT_LIGHT, .light = {&reading, 1}});
}

static void leave(int64_t ms, uint32_t slot)
{
    send_event(ms, (struct mr_event){.kind = MR_EVENT_LEAVE, .leave = slot});
    send_event(ms, (struct mr_event){.kind = MR_EVENT_LIGHT});
}

/* 10 MiB of it are libraries, and the rest is heap. */
static void heavy(int64_t ms, uint64_t mib)
{
    struct mr_heavy sample = {.classified = true, .runtime = MR_RUNTIME_HOTSPOT};

    sample.metrics[MR_RSS] = mib * MR_MIB;
    sample.categories[MR_LIBRARIES].rss = 10 * MR_MIB;
    sample.categories[MR_HEAP].rss = (mib - 10) * MR_MIB;
    send_event(ms, (struct mr_event){.kind = MR_EVENT_HEAVY, .heavy = &sample});
}

static const struct mr_stats *finish(int64_t ms)
{
    send_event(ms, (struct mr_event){.kind = MR_EVENT_END});
    assert_int_equal(mr_analysis_report(analysis, &report), 0);
    return &report.footprint.metrics[MR_RSS];
}

static int set_up(void **state)
{
    (void)state;
    assert_int_equal(mr_analysis_new(&analysis), 0);
    send_event(0,
               (struct mr_event){.kind = MR_EVENT_START, .start = &(struct mr_start){.pid = 100}});
    join(0, 0, 100);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    mr_analysis_freep(&analysis);
    mr_report_free(&report);
    return 0;
}

static void an_exit_is_no_sample_of_zero(void **state)
{
    (void)state;
    light(10, 0, 100);
    leave(1000, 0);

    const struct mr_stats *rss = finish(1000);
    assert_int_equal(rss->mean, 100 * MR_MIB);
    assert_int_equal(rss->last, 100 * MR_MIB);
    assert_true(report.processes.items[0].rss.area == rss->area);
    assert_true(report.footprint.metrics[MR_SWAP].measured);
    assert_false(report.footprint.metrics[MR_PSS].measured);
    assert_false(report.footprint.classified);
    assert_int_equal(report.warnings.count, 0);
}

/* A straight line between the heavy samples would send_event the heap 290 MiB. */
static void categories_follow_the_light_curve(void **state)
{
    (void)state;
    light(0, 0, 100);
    heavy(0, 100);
    light(750, 0, 100);
    light(750, 0, 500);
    heavy(1000, 500);

    assert_int_equal(finish(1000)->mean, 200 * MR_MIB);
    assert_int_equal(report.footprint.categories[MR_HEAP].rss.mean, 190 * MR_MIB);
    assert_int_equal(report.footprint.categories[MR_LIBRARIES].rss.mean, 10 * MR_MIB);
    assert_false(report.footprint.categories[MR_CODE_CACHE].present);
    assert_int_equal(report.target.runtime, MR_RUNTIME_HOTSPOT);
}

static void a_tree_sums_its_samples_but_not_its_high_water_marks(void **state)
{
    (void)state;
    light(0, 0, 100);
    join(1000, 1, 101);
    light(1000, 1, 50);
    send_event(1500, (struct mr_event){.kind = MR_EVENT_PEAK, .peak = {0, 400 * MR_MIB}});
    send_event(1500, (struct mr_event){.kind = MR_EVENT_PEAK, .peak = {1, 300 * MR_MIB}});
    light(2000, 0, 100);
    leave(2000, 1);

    const struct mr_stats *rss = finish(4000);
    assert_int_equal(rss->peak, 400 * MR_MIB);
    assert_int_equal(rss->p95, 150 * MR_MIB);
    assert_int_equal(rss->last, 100 * MR_MIB);
    assert_int_equal(report.most_processes, 2);
    assert_int_equal(report.processes.items[1].pid, 101);
    assert_int_equal(report.processes.items[1].rss.peak, 300 * MR_MIB);
    assert_true(report.processes.items[1].rss.area == 50.0 * MR_MIB);
}

static void the_largest_processes_that_left_are_kept(void **state)
{
    const int64_t children = 3001; /* a prime, so the sizes below are 1 to 3001, shuffled */

    (void)state;
    light(0, 0, 100000);
    for (int64_t i = 0; i < children; i++) {
        join(i + 1, 1, (pid_t)(1000 + i));
        light(i + 1, 1, (uint64_t)(i * 1234 % children) + 1);
        leave(i + 2, 1);
    }
    finish(children + 1);
    assert_int_equal(report.processes_seen, children + 1);
    assert_int_equal(report.processes.count, MR_DEPARTED_MAX + 1);
    for (size_t i = 0; i < MR_DEPARTED_MAX; i++)
        assert_int_equal(report.processes.items[i + 1].rss.peak, ((size_t)children - i) * MR_MIB);
}

static void gaps_and_a_missing_end_are_warned_of(void **state)
{
    struct mr_heavy failed = {.metrics = {MR_ABSENT, MR_ABSENT, MR_ABSENT, MR_ABSENT, MR_ABSENT}};

    (void)state;
    heavy(0, 100);
    send_event(1000, (struct mr_event){.kind = MR_EVENT_HEAVY, .heavy = &failed});
    heavy(2000, 100);
    assert_int_equal(mr_analysis_progress(analysis, &report), 0);
    assert_int_equal(report.warnings.count, 1);

    assert_int_equal(mr_analysis_report(analysis, &report), 0);
    assert_int_equal(report.footprint.categories[MR_HEAP].rss.mean, 90 * MR_MIB);
    assert_int_equal(report.recorder.heavy_samples, 2);
    assert_false(report.complete);
    assert_int_equal(report.outcome, MR_OUTCOME_ERROR);
    assert_string_equal(report.warnings.items[0].code, "gaps");
    assert_string_equal(report.warnings.items[1].code, "cut_off");
}

static void phase(int64_t ms, const char *name)
{
    send_event(ms, (struct mr_event){.kind = MR_EVENT_PHASE, .phase = name});
}

static const struct mr_stats *phase_rss(size_t index)
{
    assert_true(index < report.phases.count);
    return &report.phases.items[index].footprint.metrics[MR_RSS];
}

static void a_phase_has_its_own_peaks(void **state)
{
    (void)state;
    light(0, 0, 100);
    send_event(500, (struct mr_event){.kind = MR_EVENT_PEAK, .peak = {0, 300 * MR_MIB}});
    light(1000, 0, 20);
    phase(1000, "idle");
    phase(2000, "spike");
    send_event(2500, (struct mr_event){.kind = MR_EVENT_PEAK, .peak = {0, 400 * MR_MIB}});

    assert_int_equal(finish(4000)->peak, 400 * MR_MIB);
    assert_string_equal(report.phases.items[0].name, "startup");
    assert_int_equal(phase_rss(0)->mean, 60 * MR_MIB);
    assert_int_equal(phase_rss(0)->peak, 300 * MR_MIB);
    assert_int_equal(phase_rss(1)->mean, 20 * MR_MIB);
    assert_int_equal(phase_rss(1)->peak, 20 * MR_MIB);
    assert_int_equal(phase_rss(2)->peak, 400 * MR_MIB);
    assert_int_equal(report.phases.items[2].start, 2 * MR_SECOND);
    assert_int_equal(report.phases.items[2].duration, 2 * MR_SECOND);
}

static void names_are_unique_and_phases_bounded(void **state)
{
    char accents[81] = "";

    (void)state;
    for (size_t i = 0; i < 40; i++)
        memcpy(accents + 2 * i, "é", sizeof("é"));
    light(1, 0, 10);
    phase(2, "startup");
    phase(3, "load-2");
    phase(4, accents);
    phase(5, accents);
    for (int i = 0; i < MR_PHASES_MAX; i++)
        phase(10 + i, "load");
    finish(1000);

    const struct mr_phase *phases = report.phases.items;

    assert_int_equal(phases[0].start, 0);
    assert_int_equal(strlen(phases[2].name), 62);
    assert_string_equal(phases[3].name + 58, "é-2");
    assert_string_equal(phases[4].name, "load");
    assert_string_equal(phases[5].name, "load-3");
    assert_int_equal(report.phases.count, MR_PHASES_MAX);
    assert_int_equal(phases[MR_PHASES_MAX - 1].start + phases[MR_PHASES_MAX - 1].duration,
                     MR_SECOND);
    assert_string_equal(report.warnings.items[0].code, "too_many_phases");
}

static void the_first_response_has_the_latest_sizes(void **state)
{
    (void)state;
    light(10, 0, 49);
    heavy(20, 50);
    send_event(20, (struct mr_event){.kind = MR_EVENT_READY});
    heavy(30, 90);
    finish(40);
    assert_int_equal(report.first_response.time, 20 * MR_MILLISECOND);
    assert_int_equal(report.first_response.metrics[MR_RSS], 50 * MR_MIB);
    assert_int_equal(report.first_response.categories[MR_HEAP], 40 * MR_MIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(an_exit_is_no_sample_of_zero, set_up, tear_down),
        cmocka_unit_test_setup_teardown(categories_follow_the_light_curve, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_tree_sums_its_samples_but_not_its_high_water_marks,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_largest_processes_that_left_are_kept, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(gaps_and_a_missing_end_are_warned_of, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_phase_has_its_own_peaks, set_up, tear_down),
        cmocka_unit_test_setup_teardown(names_are_unique_and_phases_bounded, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_first_response_has_the_latest_sizes, set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
