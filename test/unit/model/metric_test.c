#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/units.h"
#include "model/figure.h"

/* A mistake in a new row fails here, before it reaches a file that users keep. */
static void every_row_is_complete_and_has_a_name_of_its_own(void **state)
{
    static const char *const keys_of_a_heavy_line[] = {
        "type",     "us",      "extra",      "estimated", "unreadable",
        "unwalked", "runtime", "categories", "counters",  "processes"};

    (void)state;
    for (int i = 0; i < MR_METRIC_COUNT; i++) {
        const struct mr_metric_info *metric = &mr_metrics[i];
        const struct mr_figure figure = {.index = i, .statistic = MR_GROWTH};
        struct mr_figure parsed;

        assert_true(metric->name && metric->key && metric->help && metric->help[0]);
        assert_int_equal(strspn(metric->name, "abcdefghijklmnopqrstuvwxyz0123456789_"),
                         strlen(metric->name));
        assert_int_equal(mr_category_find(metric->name), -ENOENT);
        for (size_t key = 0; key < MR_COUNT_OF(keys_of_a_heavy_line); key++)
            assert_string_not_equal(metric->name, keys_of_a_heavy_line[key]);
        assert_int_equal(metric->in_light_samples, i == MR_RSS || i == MR_SWAP);
        assert_int_equal(mr_figure_parse(&parsed, mr_figure_name(&figure).text, NULL), 0);
        assert_true(mr_figure_equals(&parsed, &figure));
    }
}

static void a_process_that_was_not_walked_adds_only_what_its_status_gives(void **state)
{
    uint64_t sum[MR_METRIC_COUNT] = {0}, process[MR_METRIC_COUNT];

    (void)state;
    mr_metrics_clear(process);
    process[MR_RSS] = process[MR_PSS] = process[MR_UNMAPPED_SHMEM] = MR_KIB;
    mr_metrics_add(sum, process, true);
    process[MR_PSS] = MR_ABSENT;
    mr_metrics_add(sum, process, false);
    assert_int_equal(sum[MR_RSS], 2 * MR_KIB);
    assert_int_equal(sum[MR_PSS], MR_KIB);
    assert_int_equal(sum[MR_USS], MR_ABSENT);
    assert_int_equal(sum[MR_UNMAPPED_SHMEM], MR_ABSENT);
}

static void a_mistyped_figure_gets_a_suggestion(void **state)
{
    static const char *const cases[][2] = {
        {"anon_swp.peak", "'anon_swap'?"}, {"load:haep.mean", "'heap'?"}, {"rss.peek", "'peak'?"}};
    struct mr_figure figure;
    struct mr_error error;

    (void)state;
    for (size_t i = 0; i < MR_COUNT_OF(cases); i++) {
        assert_int_equal(mr_figure_parse(&figure, cases[i][0], &error), -EINVAL);
        assert_non_null(strstr(error.message, cases[i][1]));
    }
    assert_int_equal(mr_figure_parse(&figure, "rss", &error), -EINVAL);
    assert_null(strstr(error.message, "did you mean"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_row_is_complete_and_has_a_name_of_its_own),
        cmocka_unit_test(a_process_that_was_not_walked_adds_only_what_its_status_gives),
        cmocka_unit_test(a_mistyped_figure_gets_a_suggestion),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
