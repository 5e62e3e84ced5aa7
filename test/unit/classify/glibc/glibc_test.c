#include "classify/fake_target.h"

#define LIBC (FAKE_BASE + 64 * MR_GIB)
#define PARAMS (LIBC + FAKE_PAGE)
#define HEAP (64 * MR_MIB)
#define BLOCK (33 * FAKE_PAGE)
#define UNIT (256 * FAKE_PAGE) /* 1 MiB, where pages are 4 KiB */

/* Offsets in `mp_`: glibc 2.36 and 2.31. */
struct release {
    size_t n_mmaps, mmapped_mem;
};
static const struct release recent = {60, 80};
static const struct release old = {40, 56};

static void load_libc(struct fake_target *target, struct release release)
{
    union {
        uint64_t words[FAKE_DATA_BYTES / 8];
        int32_t integers[FAKE_DATA_BYTES / 4];
    } data = {.words = {128 * MR_KIB, 128 * MR_KIB, 128 * MR_KIB, 8}};

    data.integers[release.n_mmaps / 4 + 1] = 65536;
    fake_library(target, LIBC, "/fake/libc.so.6", &data, 0);
}

static void set_totals(struct fake_target *target, struct release release, int32_t blocks)
{
    fake_write(target, PARAMS + release.n_mmaps, &blocks, sizeof(blocks));
    fake_write_word(target, PARAMS + release.mmapped_mem, (uint64_t)blocks * BLOCK);
}

static void put_block(struct fake_target *target, uint64_t address)
{
    fake_write_word(target, address + 8, BLOCK | 2);
}

static uint64_t blocks_found(const struct fake_target *target)
{
    return target->layout.reserved[MR_MALLOC_LARGE] / BLOCK;
}

/* 16 units of some other use, resident, into which blocks are then put. */
static void start_with_stranger(struct fake_target *target, struct release release)
{
    load_libc(target, release);
    fake_map(target, FAKE_BASE, 16 * UNIT, FAKE_RW, "");
    fake_touch(target, FAKE_BASE, 16 * UNIT);
}

static void check_search_stops_at_totals(struct fake_target *target, struct release release)
{
    start_with_stranger(target, release);
    put_block(target, FAKE_BASE);
    put_block(target, FAKE_BASE + UNIT);
    put_block(target, FAKE_BASE + UNIT + BLOCK);
    put_block(target, FAKE_BASE + 8 * UNIT); /* only looks like one */
    set_totals(target, release, 3);
    fake_classify(target, true);
    assert_int_equal(fake_rss(target, MR_MALLOC_LARGE), 3 * BLOCK);
    assert_int_equal(fake_range_at(target, FAKE_BASE + 8 * UNIT)->category, MR_UNKNOWN);

    fake_classify(target, false);
    assert_int_equal(blocks_found(target), 3);
    assert_in_range(target->reads, 3, 10);
}

static void search_stops_at_totals(void **state)
{
    check_search_stops_at_totals(*state, recent);
}

static void search_stops_at_totals_of_an_old_glibc(void **state)
{
    check_search_stops_at_totals(*state, old);
}

static void recording_searches_a_little_at_a_time(void **state)
{
    struct fake_target *target = *state;
    int samples = 0;

    start_with_stranger(target, recent);
    put_block(target, FAKE_BASE);
    set_totals(target, recent, 1);
    fake_classify(target, false);

    put_block(target, FAKE_BASE + 12 * UNIT);
    set_totals(target, recent, 2);
    for (; blocks_found(target) < 2 && samples < 20; samples++) {
        fake_classify(target, false);
        assert_in_range(target->reads, 1, 600);
    }
    assert_in_range(samples, 2, 8);

    /* One at the top of the foreign mapping is found at once. */
    put_block(target, FAKE_BASE + 16 * UNIT - BLOCK);
    set_totals(target, recent, 3);
    fake_classify(target, false);
    assert_int_equal(blocks_found(target), 3);
    assert_in_range(target->reads, 1, 20);

    /* So is one above a foreign mapping of a round size. */
    put_block(target, FAKE_BASE + BLOCK + 8 * UNIT);
    set_totals(target, recent, 4);
    fake_classify(target, false);
    assert_int_equal(blocks_found(target), 4);
    assert_in_range(target->reads, 1, 30);
}

static void block_is_kept_in_swap_and_dropped_when_freed(void **state)
{
    struct fake_target *target = *state;

    start_with_stranger(target, recent);
    put_block(target, FAKE_BASE + UNIT);
    put_block(target, FAKE_BASE + 2 * UNIT);
    set_totals(target, recent, 2);
    fake_classify(target, false);

    fake_swap_out(target, FAKE_BASE + UNIT, BLOCK);
    fake_write_word(target, FAKE_BASE + 2 * UNIT + 8, 0);
    set_totals(target, recent, 1);
    fake_classify(target, false);
    assert_int_equal(target->layout.categories[MR_MALLOC_LARGE].swap, BLOCK);
    assert_int_equal(blocks_found(target), 1);
}

static void paged_out_totals_start_a_search_only_after_a_change(void **state)
{
    struct fake_target *target = *state;

    start_with_stranger(target, recent);
    put_block(target, FAKE_BASE + UNIT);
    set_totals(target, recent, 1);
    fake_classify(target, false);

    fake_swap_out(target, PARAMS, FAKE_PAGE);
    fake_classify(target, false);
    assert_int_equal(blocks_found(target), 1);
    assert_in_range(target->reads, 1, 10);

    fake_map(target, FAKE_BASE - UNIT, UNIT, FAKE_RW, "");
    put_block(target, FAKE_BASE - BLOCK);
    fake_classify(target, false);
    assert_int_equal(blocks_found(target), 2);
}

static void many_blocks_are_checked_in_turn(void **state)
{
    struct fake_target *target = *state;
    const int32_t count = 4000;

    load_libc(target, recent);
    fake_map(target, FAKE_BASE, (uint64_t)count * BLOCK, FAKE_RW, "");
    for (int32_t i = 0; i < count; i++)
        put_block(target, FAKE_BASE + (uint64_t)i * BLOCK);
    set_totals(target, recent, count);
    fake_classify(target, false);
    fake_classify(target, false);
    assert_int_equal(blocks_found(target), count);
    assert_in_range(target->reads, 1, 100);
    assert_int_equal(target->walked_bytes, 0);

    fake_write_word(target, FAKE_BASE + 1001 * BLOCK + 8, 0);
    set_totals(target, recent, count - 1);
    for (int i = 0; i < 16; i++)
        fake_classify(target, false);
    assert_int_equal(blocks_found(target), count - 1);
}

static void block_must_fit_its_mapping(void **state)
{
    struct fake_target *target = *state;

    load_libc(target, recent);
    fake_map(target, FAKE_BASE, BLOCK - FAKE_PAGE, FAKE_RW, "");
    put_block(target, FAKE_BASE);
    fake_write_word(target, FAKE_BASE + FAKE_PAGE + 8, -FAKE_PAGE | 2);
    set_totals(target, recent, 1);
    fake_classify(target, true);
    assert_int_equal(target->layout.reserved[MR_MALLOC_LARGE], 0);
}

static void map_heap(struct fake_target *target, uint64_t start, uint64_t size, unsigned flags)
{
    fake_map(target, start, size, FAKE_RW | flags, "");
    fake_map(target, start + size, HEAP - size % HEAP, MR_MAP_NORESERVE, "");
}

static void heaps_by_header_and_else_by_shape(void **state)
{
    struct fake_target *target = *state;
    const uint64_t first[] = {FAKE_BASE + 0x30, 0, HEAP, HEAP};
    const uint64_t second[] = {FAKE_BASE + 0x30, FAKE_BASE, MR_MIB, MR_MIB};

    load_libc(target, recent);
    map_heap(target, FAKE_BASE, HEAP + MR_MIB, MR_MAP_NORESERVE);
    fake_write(target, FAKE_BASE, first, sizeof(first));
    fake_write(target, FAKE_BASE + HEAP, second, sizeof(second));
    map_heap(target, FAKE_BASE + MR_GIB, MR_MIB, MR_MAP_NORESERVE); /* has no header */
    map_heap(target, FAKE_BASE + 2 * MR_GIB, MR_MIB, 0);            /* as metaspace has it */
    fake_classify(target, true);
    assert_int_equal(target->layout.reserved[MR_MALLOC_ARENAS], 2 * HEAP);
    assert_int_equal(fake_range_at(target, FAKE_BASE + HEAP)->evidence, MR_EVIDENCE_HEADER);

    target->saved = true;
    fake_classify(target, true);
    assert_int_equal(target->layout.reserved[MR_MALLOC_ARENAS], 3 * HEAP);
    assert_int_equal(fake_range_at(target, FAKE_BASE)->evidence, MR_EVIDENCE_SHAPE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FAKE_TEST(search_stops_at_totals),
        FAKE_TEST(search_stops_at_totals_of_an_old_glibc),
        FAKE_TEST(recording_searches_a_little_at_a_time),
        FAKE_TEST(block_is_kept_in_swap_and_dropped_when_freed),
        FAKE_TEST(paged_out_totals_start_a_search_only_after_a_change),
        FAKE_TEST(many_blocks_are_checked_in_turn),
        FAKE_TEST(block_must_fit_its_mapping),
        FAKE_TEST(heaps_by_header_and_else_by_shape),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
