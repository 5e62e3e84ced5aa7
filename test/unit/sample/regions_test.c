#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/containers.h"
#include "base/units.h"
#include "sample/regions.h"

static struct mr_regions known;
static struct mr_layout layout;
static struct mr_shifts shifts;

/* In MiB. */
static void range(uint64_t start, uint64_t end, const char *label, uint64_t rss, uint64_t swap)
{
    assert_true(MR_RESERVE(&layout.ranges, layout.ranges.count + 1));
    layout.ranges.items[layout.ranges.count++] =
        (struct mr_range){.start = start * MR_MIB,
                          .end = end * MR_MIB,
                          .category = MR_UNKNOWN,
                          .label = label,
                          .usage = {rss * MR_MIB, 0, swap * MR_MIB}};
}

static size_t walk(void)
{
    shifts.count = 0;
    assert_int_equal(mr_regions_update(&known, 7, &layout, &shifts), 0);
    layout.ranges.count = 0;
    return shifts.count;
}

static void assert_shift(size_t index, uint64_t start, uint64_t end, int64_t mib)
{
    assert_int_equal(shifts.items[index].region.start, start * MR_MIB);
    assert_int_equal(shifts.items[index].region.end, end * MR_MIB);
    assert_int_equal(shifts.items[index].bytes, mib * (int64_t)MR_MIB);
}

static int tear_down(void **state)
{
    (void)state;
    mr_regions_free(&known);
    mr_layout_free(&layout);
    return 0;
}

static void splitting_merging_and_swapping_shift_nothing(void **state)
{
    (void)state;
    range(10, 40, "a", 20, 0);
    assert_int_equal(walk(), 0);
    range(10, 20, "a", 2, 0);
    range(21, 40, "b", 10, 8);
    assert_int_equal(walk(), 0);
    range(10, 40, "c", 0, 20);
    assert_int_equal(walk(), 0);
}

static void growth_downwards_and_an_unmapping_are_told(void **state)
{
    (void)state;
    range(10, 20, "a", 10, 0);
    range(30, 40, "b", 4, 0);
    walk();
    range(7, 10, "a", 3, 0);
    range(10, 20, "a", 10, 0);
    assert_int_equal(walk(), 2);
    assert_shift(0, 7, 20, 3);
    assert_shift(1, 30, 40, -4);
    assert_string_equal(shifts.items[1].region.label, "b");
}

static size_t walk_heap(void)
{
    MR_FOR_EACH(item, &layout.ranges)
        item->category = MR_HEAP;
    return walk();
}

static void a_chunk_in_a_hole_of_another_space_grows_its_own(void **state)
{
    (void)state;
    range(10, 40, "heap", 8, 0);
    walk_heap();
    range(10, 40, "old", 8, 0);
    assert_int_equal(walk_heap(), 0);
    range(10, 15, "old", 3, 0);
    range(20, 21, "new", 1, 0);
    range(30, 40, "old", 5, 0);
    assert_int_equal(walk_heap(), 1);
    assert_shift(0, 20, 21, 1);
}

static void small_changes_build_up(void **state)
{
    (void)state;
    for (uint64_t mib = 1000; mib < 1008; mib++) {
        range(0, 2000, "", mib, 0);
        assert_int_equal(walk(), 0);
    }
    range(0, 2000, "", 1008, 0);
    assert_int_equal(walk(), 1);
    assert_shift(0, 0, 2000, 8);
}

static void many_chunks_join_and_a_long_label_is_cut_between_characters(void **state)
{
    char label[201] = "";

    (void)state;
    for (size_t i = 0; i < 200; i++)
        label[i] = "\xc3\xa9"[i % 2];
    range(0, 1, "", 1, 0);
    walk();
    range(0, 1, "", 1, 0);
    for (uint64_t i = 1; i <= 1000; i++)
        range(2 * i, 2 * i + 1, label, 1, 0);
    assert_int_equal(walk(), 4);
    assert_shift(3, 8, 2001, 997);
    assert_int_equal(strlen(shifts.items[3].region.label), 126);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(splitting_merging_and_swapping_shift_nothing, tear_down),
        cmocka_unit_test_teardown(growth_downwards_and_an_unmapping_are_told, tear_down),
        cmocka_unit_test_teardown(a_chunk_in_a_hole_of_another_space_grows_its_own, tear_down),
        cmocka_unit_test_teardown(small_changes_build_up, tear_down),
        cmocka_unit_test_teardown(many_chunks_join_and_a_long_label_is_cut_between_characters,
                                  tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
