#include <string.h>

#include "base/containers.h"
#include "classify/fake_target.h"
#include "output/format.h"
#include "sample/snapshot.h"

static const struct mr_style style = {.columns = 120};

/* Each range follows the last, and is all resident. */
static void add(struct mr_layout *layout, enum mr_category category, const char *label,
                uint64_t mib)
{
    static const struct mr_mapping writable = {.flags = FAKE_RW};
    const size_t count = layout->ranges.count;
    const uint64_t start = count ? layout->ranges.items[count - 1].end : 0;
    struct mr_range *range = MR_PUSH(&layout->ranges);

    assert_non_null(range);
    *range = (struct mr_range){
        .start = start,
        .end = start + mib * MR_MIB,
        .category = category,
        .evidence = MR_EVIDENCE_HEADER,
        .label = label,
        .mapping = &writable,
        .usage.rss = mib * MR_MIB,
    };
    mr_usage_add(&layout->categories[category], &range->usage);
}

static void categories_open_into_parts_and_counters(void **state)
{
    MR_CLEANUP(mr_snapshot_free) struct mr_snapshot snapshot = {0};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer out = {0};
    struct mr_layout *layout = &snapshot.layout;

    (void)state;
    add(layout, MR_HEAP, "Java heap", 64);
    add(layout, MR_THREAD_STACKS, "worker-9", 2);
    add(layout, MR_THREAD_STACKS, "worker-10", 3);
    add(layout, MR_THREAD_STACKS, "timer-1", 1);
    add(layout, MR_MAPPED_FILES, "/data/only", 2);
    mr_counter_add(&layout->counters, "heap_used", MR_HEAP, 20 * MR_MIB);
    mr_output_snapshot_text(&out, &style, &snapshot, NULL, NULL);
    assert_null(strstr(out.data, "Java heap"));
    assert_non_null(strstr(out.data, "\n  counters: heap_used 20.0 MiB\nthread_stacks"));
    assert_non_null(strstr(out.data, "\n  worker (2) "));
    assert_non_null(strstr(out.data, "\n  timer-1 "));
    assert_non_null(strstr(out.data, "\n  /data/only "));
}

static void families_are_short_and_call_sites_are_whole(void **state)
{
    static const char site[] = "runtime/compiler/env/J9SegmentAllocator.cpp:1234";
    MR_CLEANUP(mr_snapshot_free) struct mr_snapshot snapshot = {0};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer out = {0};
    struct mr_layout *layout = &snapshot.layout;

    (void)state;
    add(layout, MR_JIT_DATA, "", 8);
    mr_counter_add(&layout->counters, "used", MR_JIT_DATA, MR_MIB);
    mr_counter_add(&layout->counters, "openj9.jit", MR_JIT_DATA, 5 * MR_MIB);
    mr_counter_add(&layout->counters, "openj9.jit.other", MR_JIT_DATA, 3 * MR_MIB);
    mr_counter_add(&layout->counters, "openj9.jit.cache", MR_JIT_DATA, 2 * MR_MIB);
    layout->sites[layout->site_count++] = (struct mr_site){site, MR_MIB, 1};
    mr_output_snapshot_text(&out, &style, &snapshot, NULL, NULL);
    assert_non_null(
        strstr(out.data, "counters: used 1.0 MiB; openj9: jit 3.0 MiB, cache 2.0 MiB\n"));
    assert_non_null(strstr(out.data, site));
}

static void a_large_unknown_and_its_cause_come_before_the_figures(void **state)
{
    MR_CLEANUP(mr_snapshot_free) struct mr_snapshot snapshot = {.target.pid = 1};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer out = {0};
    const char *const order[] = {"82% of the RSS is unknown", "the cause", "rss 100.0 MiB",
                                 "heap: not measured", "another matter"};

    (void)state;
    add(&snapshot.layout, MR_UNKNOWN, "", 82);
    add(&snapshot.layout, MR_LIBRARIES, "", 18);
    snapshot.totals.metrics[MR_RSS] = 100 * MR_MIB;
    snapshot.layout.unrecognised[MR_HEAP] = true;
    mr_warnings_add(&snapshot.layout.warnings, "rule_unused", "another matter");
    mr_warnings_add(&snapshot.layout.warnings, "ruby_unrecognised", "the cause");
    mr_snapshot_warn_of_unknown(&snapshot);
    mr_output_snapshot_text(&out, &style, &snapshot, NULL, NULL);

    const char *rest = out.data;
    for (size_t i = 0; i < MR_COUNT_OF(order); i++) {
        rest = strstr(rest, order[i]);
        assert_non_null(rest);
    }
}

static void a_category_that_one_process_lacks_is_the_sum_of_the_others(void **state)
{
    MR_CLEANUP(mr_snapshot_free) struct mr_snapshot tree = {0};

    (void)state;
    assert_true(MR_EXTEND(&tree.processes, 2));

    struct mr_layout *known = &tree.processes.items[0].snapshot.layout;
    struct mr_layout *blind = &tree.processes.items[1].snapshot.layout;
    add(known, MR_HEAP, "", 8);
    known->reserved[MR_HEAP] = 8 * MR_MIB;
    add(blind, MR_UNKNOWN, "", 2);
    blind->unrecognised[MR_HEAP] = blind->unrecognised[MR_CODE_CACHE] = true;
    mr_warnings_add(&blind->warnings, "v8_unrecognised", "heap is not measured");

    assert_int_equal(mr_snapshot_sum(&tree), 0);
    assert_false(tree.layout.unrecognised[MR_HEAP]);
    assert_int_equal(tree.layout.categories[MR_HEAP].rss, 8 * MR_MIB);
    assert_true(tree.layout.unrecognised[MR_CODE_CACHE]);
    assert_non_null(strstr(tree.layout.warnings.items[0].message, "in 1 of 2 processes"));
}

static void neighbours_that_are_alike_share_a_line(void **state)
{
    MR_CLEANUP(mr_layout_free) struct mr_layout layout = {0};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer out = {0};

    (void)state;
    add(&layout, MR_HEAP, "old space", 1);
    add(&layout, MR_HEAP, "old space", 2);
    add(&layout, MR_HEAP, "new space", 1);
    mr_output_ranges_text(&out, &style, &layout.ranges);
    assert_int_equal(mr_style_count_lines(&out), 3);
    assert_non_null(strstr(out.data, "\n000000000000-000000300000    3.0 MiB  heap"));
}

static void malloc_has_one_line_of_figures(void **state)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer out = {0};
    const struct mr_snapshot snapshot = {
        .layout = {
            .categories = {[MR_MALLOC_ARENAS].rss = 2 * MR_MIB, [MR_HEAP].rss = 190 * MR_MIB},
            .malloc = {"glibc", MR_MIB, MR_MIB, MR_MIB, true}}};

    (void)state;
    mr_output_snapshot_text(&out, &style, &snapshot, NULL, NULL);
    assert_string_equal(strstr(out.data, "\nmalloc"),
                        "\nmalloc glibc, in use 1.0 MiB, free 1.0 MiB, trimmable 1.0 MiB\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(categories_open_into_parts_and_counters),
        cmocka_unit_test(families_are_short_and_call_sites_are_whole),
        cmocka_unit_test(a_large_unknown_and_its_cause_come_before_the_figures),
        cmocka_unit_test(a_category_that_one_process_lacks_is_the_sum_of_the_others),
        cmocka_unit_test(neighbours_that_are_alike_share_a_line),
        cmocka_unit_test(malloc_has_one_line_of_figures),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
