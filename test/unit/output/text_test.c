#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/units.h"
#include "output/format.h"

static const struct mr_style ascii = {.columns = 80};
static const struct mr_style unicode = {.columns = 80, .unicode = true};

static struct mr_stats flat(uint64_t bytes)
{
    return (struct mr_stats){
        .measured = true, .coverage = 1, .mean = bytes, .peak = bytes, .last = bytes};
}

/* Every metric and every category; category i has i + 1 MiB of PSS. */
static struct mr_report *crowded_report(void)
{
    static char program[] = "/bin/server";
    static char argument[] = "--a-long-option=\033[2J\nwith-controls-and-more-than-a-line-can-hold";
    static char *command[] = {program, argument, NULL};
    static struct mr_report report;
    const struct mr_timeline timeline = {MR_SECOND, 2, {1, 2}};

    report = (struct mr_report){.target = {.pid = 42, .command = command}, .most_processes = 3};
    report.footprint.classified = true;
    for (size_t i = 0; i < MR_METRIC_COUNT; i++) {
        report.footprint.metrics[i] = flat(1023 * MR_MIB);
        report.footprint.timelines[i] = timeline;
    }
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++)
        report.footprint.categories[i] = (struct mr_category_report){.present = true,
                                                                     .rss = flat((i + 1) * MR_GIB),
                                                                     .pss = flat((i + 1) * MR_MIB),
                                                                     .pss_timeline = timeline};
    return &report;
}

static void a_crowded_report_fits_the_screen_and_loses_no_byte(void **state)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer out = {0};
    struct mr_report *report = crowded_report();

    (void)state;
    for (size_t i = 0; i < MR_METRIC_COUNT; i++)
        if (mr_metrics[i].hidden_if_zero)
            report->footprint.metrics[i] = flat(i == MR_LOCKED ? 4 * MR_KIB : 0);
    mr_output_report_text(&out, &ascii, report);
    assert_int_equal(mr_style_count_lines(&out), MR_SCREEN_LINES);
    assert_non_null(strstr(out.data, "category\nunknown          14.0 MiB"));
    assert_non_null(strstr(out.data, "\n7 smaller        28.0 MiB          -"));
}

static void no_line_is_wider_than_the_terminal_or_holds_a_control(void **state)
{
    (void)state;
    for (int columns = 25; columns <= 130; columns++) {
        MR_CLEANUP(mr_buffer_free) struct mr_buffer out = {0};

        mr_output_report_text(&out, &(struct mr_style){.columns = columns}, crowded_report());
        for (char *rest = out.data; rest;) {
            const char *line = strsep(&rest, "\n");

            assert_in_range(strlen(line), 0, (size_t)columns);
            for (; *line; line++)
                assert_in_range(*line, ' ', '~');
        }
    }
}

static void a_cell_is_cut_between_characters_by_their_width(void **state)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer out = {0};

    (void)state;
    mr_style_cell(&out, &unicode, MR_INK_PLAIN, -6, "日本語です");
    mr_style_cell(&out, &unicode, MR_INK_PLAIN, 6, "café");
    assert_string_equal(out.data, "日本…   café");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_crowded_report_fits_the_screen_and_loses_no_byte),
        cmocka_unit_test(no_line_is_wider_than_the_terminal_or_holds_a_control),
        cmocka_unit_test(a_cell_is_cut_between_characters_by_their_width),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
