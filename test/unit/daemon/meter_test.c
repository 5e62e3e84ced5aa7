#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "analyze/analysis.h"
#include "base/clock.h"
#include "base/units.h"
#include "daemon/metrics/export.h"

#define TARGET "{target=\"api\"}"
#define HEAP "{target=\"api\",category=\"heap\"}"

static struct daemon_meters *meters;
static struct daemon_meter *meter;
static struct mr_analysis *analysis; /* of the last run, to compare with */
static struct mr_buffer text;

static int set_up(void **state)
{
    (void)state;
    return daemon_meters_new(&meters) || daemon_meter_new(&meter, meters, "api", NULL);
}

static int tear_down(void **state)
{
    (void)state;
    daemon_meter_freep(&meter);
    daemon_meters_freep(&meters);
    mr_analysis_freep(&analysis);
    mr_buffer_free(&text);
    return 0;
}

static void give(int64_t ms, struct mr_event event)
{
    const struct mr_sink sinks[] = {daemon_meter_sink(meter), mr_analysis_sink(analysis)};

    event.time = ms * MR_MILLISECOND;
    for (size_t i = 0; i < MR_COUNT_OF(sinks); i++)
        assert_int_equal(sinks[i].take(sinks[i].context, &event), 0);
}

static void join(int64_t ms, uint32_t slot)
{
    give(ms, (struct mr_event){.kind = MR_EVENT_JOIN, .join = {slot, 42, "subject"}});
}

static void start(void)
{
    mr_analysis_freep(&analysis);
    assert_int_equal(mr_analysis_new(&analysis), 0);
    give(0, (struct mr_event){.kind = MR_EVENT_START, .start = &(struct mr_start){.pid = 42}});
    join(0, 0);
}

static void light(int64_t ms, uint32_t slot, uint64_t rss)
{
    give(ms, (struct mr_event){.kind = MR_EVENT_LIGHT,
                               .light = {&(struct mr_reading){slot, rss, 0}, 1}});
}

/* All of it is heap. MR_ABSENT makes a walk that failed. */
static void heavy(int64_t ms, uint64_t rss)
{
    struct mr_heavy sample = {
        .metrics = {[MR_RSS] = rss, rss, rss, rss == MR_ABSENT ? MR_ABSENT : 0, MR_ABSENT},
        .classified = rss != MR_ABSENT,
        .categories[MR_HEAP] = {rss, rss, 0},
    };

    give(ms, (struct mr_event){.kind = MR_EVENT_HEAVY, .heavy = &sample});
}

static void end(int64_t ms)
{
    give(ms, (struct mr_event){.kind = MR_EVENT_END});
}

/* NaN if the series is absent. */
static double scrape(const char *series)
{
    char line[256];

    mr_buffer_clear(&text);
    assert_int_equal(daemon_exposition_write(&text, meters), 0);
    (void)snprintf(line, sizeof(line), "\nmemrecorder_%s ", series);

    const char *found = strstr(text.data, line);
    return found ? strtod(found + strlen(line), NULL) : (double)NAN;
}

#define assert_series(series, value) assert_true(scrape(series) == (value))
#define assert_absent(series) assert_true(isnan(scrape(series)))

static uint64_t draw(uint64_t below)
{
    static uint64_t state = 1;

    state = state * UINT64_C(6364136223846793005) + 1;
    return (state >> 33) % below;
}

static void take_random_step(int64_t ms)
{
    uint32_t slot = (uint32_t)draw(3);
    uint64_t rss = draw(20) == 0 ? MR_ABSENT : (1 + draw(100)) * MR_MIB;
    uint64_t choice = draw(10);

    if (choice == 0)
        join(ms, slot);
    else if (choice == 1 && slot > 0)
        give(ms, (struct mr_event){.kind = MR_EVENT_LEAVE, .leave = slot});
    else if (choice < 4)
        heavy(ms, rss);
    else
        light(ms, slot, rss);
}

static void areas_are_the_sums_of_the_reports_and_never_fall(void **state)
{
    double footprint = 0, heap = 0, before = 0;

    (void)state;
    for (int run = 0; run < 20; run++) {
        struct mr_report report = {0};
        int64_t ms = 0;

        start();
        for (int step = 0; step < 100; step++) {
            take_random_step(ms += (int64_t)draw(500));

            double now = scrape("footprint_byte_seconds_total" TARGET);
            assert_false(now < before);
            before = isnan(now) ? before : now;
        }
        end(ms + 300);
        assert_int_equal(mr_analysis_report(analysis, &report), 0);
        footprint += report.footprint.metrics[MR_RSS].area;
        heap += report.footprint.categories[MR_HEAP].rss.area;
        mr_report_free(&report);
        assert_true(fabs(scrape("footprint_byte_seconds_total" TARGET) / footprint - 1) < 1e-8);
        assert_true(fabs(scrape("resident_byte_seconds_total" HEAP) / heap - 1) < 1e-8);
    }
    assert_series("runs_total" TARGET, 20);
}

static void the_area_is_current_to_the_last_light_sample(void **state)
{
    (void)state;
    start();
    light(0, 0, 1024);
    light(2000, 0, 3072);
    assert_series("footprint_byte_seconds_total" TARGET, 4096);
    give(3000, (struct mr_event){.kind = MR_EVENT_LIGHT});
    assert_series("footprint_byte_seconds_total" TARGET, 7168);
    assert_series("observed_seconds_total" TARGET, 3);
}

static void what_was_not_measured_is_absent(void **state)
{
    (void)state;
    assert_series("target_up" TARGET, 0);
    assert_absent("footprint_byte_seconds_total" TARGET);
    start();
    assert_absent("rss_bytes" TARGET);
    light(0, 0, 4096);
    assert_series("rss_bytes" TARGET, 4096);
    assert_absent("pss_bytes" TARGET);
    assert_absent("heavy_sample_age_seconds" TARGET);

    heavy(100, 4096);
    assert_series("resident_bytes" HEAP, 4096);
    assert_series("swapped_bytes" HEAP, 0);
    assert_absent("anon_swap_bytes" TARGET);
    assert_absent("disclaim_paged_out_bytes_total" HEAP);
    assert_absent("major_faults_total" TARGET);
    assert_absent("trims_total" TARGET);

    heavy(200, MR_ABSENT);
    assert_absent("resident_bytes" HEAP);
    assert_absent("swapped_bytes" HEAP);
    assert_absent("pss_bytes" TARGET);
    assert_series("failed_samples_total" TARGET, 1);

    heavy(300, 0);
    assert_series("resident_bytes" HEAP, 0);
}

static void a_new_run_shows_nothing_of_the_last_but_counters(void **state)
{
    (void)state;
    start();
    join(0, 1);
    light(0, 1, 4096);
    heavy(0, 4096);
    end(1000);
    start();
    assert_series("processes" TARGET, 1);
    assert_absent("rss_bytes" TARGET);
    assert_absent("resident_bytes" HEAP);
    assert_series("resident_byte_seconds_total" HEAP, 4096);
    light(0, 0, 1024);
    assert_series("rss_bytes" TARGET, 1024);
}

static void rounds_and_trims_add_up(void **state)
{
    struct mr_round round = {
        .paged_out[MR_HEAP] = 4096, .refaulted[MR_HEAP] = 1024, .major_faults = 3, .out = 2048};
    const struct mr_event event = {.kind = MR_EVENT_ROUND, .round = &round};

    (void)state;
    start();
    heavy(0, 8192);
    give(1, event);
    round.gentle = round.held = true;
    give(2, event);
    round.last = true;
    give(3, event);
    assert_series("disclaim_rounds_total" TARGET, 2);
    assert_series("disclaim_held_rounds_total" TARGET, 1);
    assert_series("disclaim_paged_out_bytes_total" HEAP, 4096);
    assert_series("disclaim_marked_cold_bytes_total" HEAP, 4096);
    assert_series("disclaim_refaulted_bytes_total" HEAP, 3072);
    assert_series("disclaim_out_bytes" TARGET, 2048);
    assert_series("major_faults_total" TARGET, 9);

    give(4, (struct mr_event){.kind = MR_EVENT_TRIM, .trim = {MR_ABSENT}});
    assert_absent("trim_released_bytes_total" TARGET);
    give(5, (struct mr_event){.kind = MR_EVENT_TRIM, .trim = {4096}});
    assert_series("trims_total" TARGET, 2);
    assert_series("trim_released_bytes_total" TARGET, 4096);
}

static void any_name_makes_a_valid_label(void **state)
{
    struct daemon_meter *odd = NULL;

    (void)state;
    assert_int_equal(daemon_meter_new(&odd, meters, "a\"b\\c\nd\xff", NULL), 0);
    assert_series("target_up{target=\"a\\\"b\\\\c\\nd\xef\xbf\xbd\"}", 0);
    daemon_meter_freep(&odd);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(areas_are_the_sums_of_the_reports_and_never_fall),
        TEST(the_area_is_current_to_the_last_light_sample),
        TEST(what_was_not_measured_is_absent),
        TEST(a_new_run_shows_nothing_of_the_last_but_counters),
        TEST(rounds_and_trims_add_up),
        TEST(any_name_makes_a_valid_label),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
