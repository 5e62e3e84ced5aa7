/* Each layout that glibc has had since 2.31, and layouts that it has not had. */
#include "base/macros.h"
#include "classify/fake_target.h"

#define LIBC (FAKE_BASE + 64 * MR_GIB)
#define PARAMS (LIBC + FAKE_PAGE)
#define MAIN_ARENA (PARAMS + 256)
#define BREAK UINT64_C(0x550000000000)
#define HEAPS (FAKE_BASE + MR_GIB)
#define BLOCKS (FAKE_BASE + 2 * MR_GIB)
#define HEAP (64 * MR_MIB)
#define BLOCK (33 * FAKE_PAGE)
#define TOP_SIZE (2 * FAKE_PAGE)
#define HUGE_PAGE (2 * MR_MIB)

struct release {
    size_t n_mmaps, mmapped_mem; /* offsets in `mp_` */
    size_t arena_head, heap_header;
    uint64_t omitted; /* from a mapped block's size */
    unsigned heap_flags;
};

static const struct release v2_31 = {40, 56, 96, 32, 0, MR_MAP_NORESERVE};
static const struct release v2_36 = {60, 80, 96, 48, 0, MR_MAP_NORESERVE};
static const struct release v2_41 = {60, 80, 96, 48, 0, 0};
static const struct release v2_43 = {68, 88, 8, 48, 16, 0};

static struct release release;
static struct fake_target *target;

static void put_arena(uint64_t arena, uint64_t end, uint64_t system, uint64_t next)
{
    const uint64_t body = arena + release.arena_head;

    for (uint64_t bin = body; bin < body + UINT64_C(127) * 16; bin += 16) {
        fake_write_word(target, bin + 16, bin);
        fake_write_word(target, bin + 24, bin);
    }
    fake_write_word(target, body, end - TOP_SIZE);
    fake_write_word(target, end - TOP_SIZE + 8, TOP_SIZE | 1);
    fake_write_word(target, body + 2064, next);
    fake_write_word(target, body + 2088, system);
}

static void load_libc(void **state, struct release chosen)
{
    union {
        uint64_t words[FAKE_DATA_BYTES / 8];
        int32_t integers[FAKE_DATA_BYTES / 4];
    } data = {.words = {128 * MR_KIB, 128 * MR_KIB, 128 * MR_KIB, 8}};

    target = *state;
    release = chosen;
    data.integers[release.n_mmaps / 4 + 1] = 65536;
    fake_library(target, LIBC, "/fake/libc.so.6", &data, 0);
    fake_write(target, PARAMS, &data, sizeof(data));
}

static void set_main_start(uint64_t address)
{
    fake_write_word(target, PARAMS + release.mmapped_mem + 16, address);
}

static void set_hugetlb(void)
{
    fake_write_word(target, PARAMS + release.n_mmaps - 12, HUGE_PAGE);
}

static void set_totals(int32_t blocks, uint64_t bytes)
{
    fake_write(target, PARAMS + release.n_mmaps, &blocks, sizeof(blocks));
    fake_write_word(target, PARAMS + release.mmapped_mem, bytes);
}

/* A main arena of 1 MiB in the break. */
static void start(void **state, struct release chosen)
{
    load_libc(state, chosen);
    fake_map(target, BREAK, MR_MIB, FAKE_RW, "[heap]");
    set_main_start(BREAK);
    put_arena(MAIN_ARENA, BREAK + MR_MIB, MR_MIB, MAIN_ARENA);
}

/* Two blocks, with memory of the program's own between them. */
static void add_blocks(void)
{
    fake_map(target, BLOCKS, 4 * BLOCK, FAKE_RW, "");
    fake_touch(target, BLOCKS, 4 * BLOCK);
    fake_write_word(target, BLOCKS + 8, (BLOCK - release.omitted) | 2);
    fake_write_word(target, BLOCKS + 2 * BLOCK + 8, (BLOCK - release.omitted) | 2);
    set_totals(2, 2 * BLOCK);
}

/* A full heap and one of 2 MiB. `below` bytes of memory with the same flags merge with them. */
static void add_thread_arena(uint64_t heap_size, uint64_t below)
{
    const uint64_t arena = HEAPS + release.heap_header;
    const uint64_t open = 2 * MR_MIB + FAKE_PAGE;
    const uint64_t first[] = {arena, 0, heap_size, heap_size};
    const uint64_t second[] = {arena, HEAPS, open, open};
    const uint64_t end = HEAPS + heap_size + open;

    fake_map(target, HEAPS - below, below + heap_size + open, FAKE_RW | release.heap_flags, "");
    fake_map(target, end, heap_size - open, release.heap_flags, "");
    fake_write(target, HEAPS, first, sizeof(first));
    fake_write(target, HEAPS + heap_size, second, sizeof(second));
    put_arena(arena, end, heap_size + open, MAIN_ARENA);
    fake_write_word(target, MAIN_ARENA + release.arena_head + 2064, arena);
}

static void check_release(void **state, struct release chosen)
{
    start(state, chosen);
    add_blocks();
    add_thread_arena(HEAP, 0);
    for (int thorough = 0; thorough <= 1; thorough++) {
        fake_classify(target, thorough);
        assert_int_equal(target->layout.warnings.count, 0);
        assert_int_equal(target->layout.reserved[MR_MALLOC_ARENAS], MR_MIB + 2 * HEAP);
        assert_int_equal(fake_rss(target, MR_MALLOC_LARGE), 2 * BLOCK);
        assert_int_equal(target->layout.malloc.free, 2 * TOP_SIZE);
        assert_int_equal(target->layout.malloc.in_use,
                         HEAP + 3 * MR_MIB + FAKE_PAGE - 2 * TOP_SIZE + 2 * BLOCK);
    }
    assert_string_equal(fake_range_at(target, BREAK)->label, "main arena");
    assert_string_equal(fake_range_at(target, HEAPS)->label, "thread arena");

    /* A shape does not tell whose arena it is. */
    target->saved = true;
    fake_classify(target, true);
    assert_int_equal(target->layout.reserved[MR_MALLOC_ARENAS], MR_MIB + 2 * HEAP);
    assert_string_equal(fake_range_at(target, BREAK)->label, "[heap]");
    assert_string_equal(fake_range_at(target, HEAPS)->label, "");
}

static void glibc_2_31(void **state)
{
    check_release(state, v2_31);
}

static void glibc_2_36(void **state)
{
    check_release(state, v2_36);
}

static void glibc_2_41(void **state)
{
    check_release(state, v2_41);
}

static void glibc_2_43(void **state)
{
    check_release(state, v2_43);
}

static void heap_that_merged_with_other_memory(void **state)
{
    start(state, v2_41);
    add_thread_arena(HEAP, 16 * MR_GIB + FAKE_PAGE);
    fake_classify(target, true);
    assert_int_equal(target->layout.reserved[MR_MALLOC_ARENAS], MR_MIB + 2 * HEAP);

    target->saved = true;
    fake_classify(target, true);
    assert_int_equal(target->layout.reserved[MR_MALLOC_ARENAS], MR_MIB + HEAP);
}

static void arenas_of_go_and_named_mappings_are_no_heaps(void **state)
{
    load_libc(state, v2_41);
    fake_map(target, HEAPS, 4 * MR_MIB, FAKE_RW, "");
    fake_map(target, HEAPS + 4 * MR_MIB, HEAP - 4 * MR_MIB, 0, "");
    fake_map(target, BLOCKS, MR_MIB, FAKE_RW | MR_MAP_NORESERVE, "[anon:pool]");
    fake_map(target, BLOCKS + MR_MIB, HEAP - MR_MIB, MR_MAP_NORESERVE, "");
    target->saved = true;
    fake_classify(target, true);
    assert_int_equal(target->layout.reserved[MR_MALLOC_ARENAS], 0);
}

static uint64_t sample_in_use(void)
{
    fake_classify(target, false);
    return fake_counter(target, "malloc_in_use");
}

static void malloc_that_has_no_arena_yet(void **state)
{
    load_libc(state, v2_43);
    assert_int_equal(sample_in_use(), 0);

    /* This may be the heap of an allocator that stands in for glibc's. */
    fake_map(target, HEAPS, 2 * MR_MIB, FAKE_RW, "")->anonymous = 2 * MR_MIB;
    fake_touch(target, HEAPS, 2 * MR_MIB);
    assert_int_equal(sample_in_use(), MR_ABSENT);

    add_blocks();
    assert_int_equal(sample_in_use(), 2 * BLOCK);
    assert_int_equal(target->layout.malloc.free, 0);
}

static void total_that_realloc_has_inflated(void **state)
{
    start(state, v2_43);
    add_blocks();
    set_totals(2, 2 * BLOCK + UINT64_C(100001) * 16);
    fake_classify(target, false);
    fake_classify(target, false);
    assert_int_equal(target->layout.malloc.in_use, MR_MIB - TOP_SIZE + 2 * BLOCK);
    assert_in_range(target->reads, 1, 16);

    set_totals(0, UINT64_C(100001) * 16);
    fake_classify(target, false);
    assert_int_equal(target->layout.malloc.in_use, MR_MIB - TOP_SIZE);
}

static void aligned_block_that_realloc_has_grown(void **state)
{
    const uint64_t second_header[] = {48, (2 * BLOCK - 48 - v2_43.omitted) | 2};

    start(state, v2_43);
    add_blocks();
    fake_write(target, BLOCKS + 48, second_header, sizeof(second_header));
    set_totals(2, 3 * BLOCK);
    fake_classify(target, true);
    assert_int_equal(fake_rss(target, MR_MALLOC_LARGE), 3 * BLOCK);
}

static void check_hugetlb_heaps(void **state, struct release chosen, uint64_t heap_size)
{
    start(state, chosen);
    set_hugetlb();
    add_thread_arena(heap_size, 0);
    fake_classify(target, true);
    assert_int_equal(target->layout.reserved[MR_MALLOC_ARENAS], MR_MIB + 2 * heap_size);
    assert_int_equal(target->layout.warnings.count, 0);
}

static void heaps_of_four_huge_pages(void **state)
{
    check_hugetlb_heaps(state, v2_36, 4 * HUGE_PAGE);
}

static void heaps_keep_their_size_with_hugetlb_from_2_42(void **state)
{
    check_hugetlb_heaps(state, v2_43, HEAP);
}

/* 1 MiB: a chunk that ends on a page, another, and two fenceposts or else room for the top. */
static void put_segment(uint64_t address, bool has_top)
{
    const uint64_t end = address + MR_MIB;

    fake_write_word(target, address + 8, FAKE_PAGE | 1);
    fake_write_word(target, address + FAKE_PAGE + 8,
                    (MR_MIB - FAKE_PAGE - (has_top ? TOP_SIZE : 32)) | 1);
    if (!has_top) {
        fake_write_word(target, end - 24, 16 | 1);
        fake_write_word(target, end - 8, 16 | 1);
    }
}

static void leave_the_break(uint64_t first, uint64_t top_end, uint64_t system)
{
    const int32_t noncontiguous = 2;

    set_main_start(first);
    put_arena(MAIN_ARENA, top_end, system, MAIN_ARENA);
    fake_write(target, MAIN_ARENA + 4, &noncontiguous, sizeof(noncontiguous));
}

static void main_arena_outside_the_break(void **state)
{
    const uint64_t foreign = BLOCKS + MR_MIB;
    const uint64_t oldest = BLOCKS + 3 * MR_MIB;

    load_libc(state, v2_36);
    set_hugetlb();
    fake_map(target, BREAK, MR_MIB, FAKE_RW, "[heap]");
    fake_map(target, BLOCKS, 4 * MR_MIB, FAKE_RW, "");
    put_segment(BLOCKS, true);
    fake_write_word(target, foreign + 8, FAKE_PAGE | 1); /* it starts as a segment does */
    put_segment(oldest - MR_MIB, false);
    put_segment(oldest, false);
    leave_the_break(oldest, BLOCKS + MR_MIB, 3 * MR_MIB);

    fake_classify(target, false);
    assert_int_equal(target->layout.reserved[MR_MALLOC_ARENAS], 4 * MR_MIB);
    assert_int_equal(fake_range_at(target, foreign)->category, MR_UNKNOWN);
    assert_string_equal(fake_range_at(target, oldest)->label, "main arena");
    assert_string_equal(fake_range_at(target, BREAK)->label, "[heap]");

    /* A segment is read once, and stays known in swap. */
    fake_swap_out(target, oldest, MR_MIB);
    fake_classify(target, false);
    assert_int_equal(target->layout.categories[MR_MALLOC_ARENAS].swap, MR_MIB);
    assert_in_range(target->reads, 1, 16);
}

static void main_arena_that_outgrew_the_break(void **state)
{
    start(state, v2_31);
    fake_map(target, BLOCKS, 2 * MR_MIB, FAKE_RW, "");
    put_segment(BLOCKS + MR_MIB, true);
    leave_the_break(BREAK, BLOCKS + 2 * MR_MIB, 2 * MR_MIB);
    fake_classify(target, true);
    assert_int_equal(target->layout.reserved[MR_MALLOC_ARENAS], 2 * MR_MIB);
    assert_string_equal(fake_range_at(target, BLOCKS + MR_MIB)->label, "main arena");
}

static void block_in_hugetlb_pages_is_not_searched_for(void **state)
{
    start(state, v2_36);
    set_hugetlb();
    fake_map(target, HEAPS, HUGE_PAGE, FAKE_RW | MR_MAP_HUGETLB, "/anon_hugepage");
    fake_map(target, BLOCKS, 2 * HUGE_PAGE, FAKE_RW, "");
    fake_touch(target, BLOCKS, 2 * HUGE_PAGE);
    set_totals(1, HUGE_PAGE);
    fake_classify(target, false);
    fake_classify(target, false);
    assert_in_range(target->reads, 1, 16);
    fake_classify(target, true);
    assert_int_equal(target->layout.warnings.count, 0);
}

static void break_goes_down_by_whole_huge_pages(void **state)
{
    start(state, v2_43);
    fake_touch(target, BREAK, MR_MIB);
    fake_classify(target, true);
    assert_int_equal(target->layout.malloc.trimmable, FAKE_PAGE);

    fake_write_word(target, PARAMS + release.n_mmaps - 20, HUGE_PAGE);
    fake_classify(target, true);
    assert_int_equal(target->layout.malloc.trimmable, 0);
}

static void assert_unrecognised(bool arenas, bool large)
{
    assert_int_equal(target->layout.unrecognised[MR_MALLOC_ARENAS], arenas);
    assert_int_equal(target->layout.unrecognised[MR_MALLOC_LARGE], large);
    assert_int_equal(fake_has_warning(target, "malloc_unrecognised"), arenas || large);
}

static void unknown_parameters(void **state)
{
    target = *state;
    fake_library(target, LIBC, "/fake/libc.so.6", NULL, 0);
    fake_map(target, BREAK, MR_MIB, FAKE_RW, "[heap]");
    fake_touch(target, BREAK, MR_MIB);
    fake_classify(target, true);
    assert_unrecognised(true, true);
    assert_int_equal(fake_rss(target, MR_UNKNOWN), MR_MIB);
}

static void unknown_block_header(void **state)
{
    struct release future = v2_43;

    future.omitted = 32;
    start(state, future);
    add_blocks();
    fake_classify(target, false);
    assert_unrecognised(false, false);
    fake_classify(target, false);
    fake_classify(target, false);
    assert_unrecognised(false, true);
    fake_classify(target, true);
    assert_unrecognised(false, true);
}

static int (*plain_read)(void *context, uint64_t address, void *bytes, size_t length);

/* The block is freed once the search for it has begun. */
static int read_and_free(void *context, uint64_t address, void *bytes, size_t length)
{
    if (address == BLOCKS)
        set_totals(0, 0);
    return plain_read(context, address, bytes, length);
}

static void block_that_comes_and_goes_is_not_an_unknown_layout(void **state)
{
    start(state, v2_43);
    fake_map(target, BLOCKS, 4 * BLOCK, FAKE_RW, "");
    fake_touch(target, BLOCKS, 4 * BLOCK);
    set_totals(1, BLOCK);
    plain_read = target->access.read;
    target->access.read = read_and_free;
    fake_classify(target, true);
    assert_unrecognised(false, false);
}

static void blocks_in_swap_are_not_an_unknown_layout(void **state)
{
    start(state, v2_43);
    add_blocks();
    fake_swap_out(target, BLOCKS, 3 * BLOCK);
    fake_classify(target, true);
    assert_unrecognised(false, false);
}

static void unknown_heap_header(void **state)
{
    struct release future = v2_43;

    future.heap_header = 128;
    start(state, future);
    add_blocks();
    add_thread_arena(HEAP, 0);
    fake_classify(target, true);
    assert_unrecognised(true, false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FAKE_TEST(glibc_2_31),
        FAKE_TEST(glibc_2_36),
        FAKE_TEST(glibc_2_41),
        FAKE_TEST(glibc_2_43),
        FAKE_TEST(heap_that_merged_with_other_memory),
        FAKE_TEST(arenas_of_go_and_named_mappings_are_no_heaps),
        FAKE_TEST(malloc_that_has_no_arena_yet),
        FAKE_TEST(total_that_realloc_has_inflated),
        FAKE_TEST(aligned_block_that_realloc_has_grown),
        FAKE_TEST(heaps_of_four_huge_pages),
        FAKE_TEST(heaps_keep_their_size_with_hugetlb_from_2_42),
        FAKE_TEST(main_arena_outside_the_break),
        FAKE_TEST(main_arena_that_outgrew_the_break),
        FAKE_TEST(block_in_hugetlb_pages_is_not_searched_for),
        FAKE_TEST(break_goes_down_by_whole_huge_pages),
        FAKE_TEST(unknown_parameters),
        FAKE_TEST(unknown_block_header),
        FAKE_TEST(block_that_comes_and_goes_is_not_an_unknown_layout),
        FAKE_TEST(blocks_in_swap_are_not_an_unknown_layout),
        FAKE_TEST(unknown_heap_header),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
