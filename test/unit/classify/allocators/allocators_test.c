#include "base/macros.h"
#include "classify/fake_target.h"

#define LIBRARY UINT64_C(0x550000000000)
#define DATA (LIBRARY + FAKE_PAGE)
#define BSS (DATA + FAKE_PAGE)
#define BSS_SIZE (3 * MR_MIB)
#define TABLES FAKE_BASE /* 64 MiB for an allocator's structures */
#define BLOCKS (FAKE_BASE + MR_GIB)
#define WILD UINT64_C(0x123456789000)
#define SECRET UINT64_C(0x5ec2e75ec2e75ec2)

#define PUT(target, address, ...) \
    fake_write(target, address, (const uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}))

static void map_process(struct fake_target *target, const char *path)
{
    fake_library(target, LIBRARY, path, NULL, BSS_SIZE);
    fake_map(target, BSS, BSS_SIZE, FAKE_RW, "");
    fake_map(target, TABLES, 64 * MR_MIB, FAKE_RW, "");
    fake_map(target, BLOCKS, 128 * MR_MIB, FAKE_RW, "");
}

static void check(const struct fake_target *target, uint64_t start, uint64_t size,
                  enum mr_category category)
{
    const struct mr_range *range = fake_range_at(target, start);

    assert_int_equal(range->category, category);
    assert_int_equal(range->start, start);
    assert_int_equal(range->end, start + size);
}

/* Enters a run of pages at both its ends. The leaf is at TABLES, and the root at BSS. */
static void put_run(struct fake_target *target, unsigned shift, uint64_t start, uint64_t size,
                    uint64_t entry)
{
    const uint64_t pages = UINT64_C(1) << (48 - shift + 1) / 2;

    PUT(target, BSS + (start >> shift) / pages * 8, TABLES);
    PUT(target, TABLES + (start >> shift) % pages * 8, entry);
    PUT(target, TABLES + ((start + size - 1) >> shift) % pages * 8, entry);
}

static void put_jemalloc(struct fake_target *target, uint64_t page_size)
{
    const unsigned shift = (unsigned)__builtin_ctzll(page_size);
    const uint64_t extent = TABLES + 4 * MR_MIB;

    map_process(target, "/lib/libjemalloc.so.2");
    PUT(target, extent, 0, BLOCKS + 64, MR_MIB + 7);
    put_run(target, shift, BLOCKS, MR_MIB, extent | UINT64_C(40) << 48 | 2);
    put_run(target, shift, BLOCKS + 4 * MR_MIB, MR_MIB, extent + 128);
}

static void jemalloc_leaves_what_lies_between_extents(void **state)
{
    struct fake_target *target = *state;

    put_jemalloc(target, FAKE_PAGE);
    PUT(target, BSS + 8, WILD, TABLES + 63 * MR_MIB, UINT64_MAX);
    fake_classify(target, true);
    check(target, BLOCKS, MR_MIB, MR_MALLOC_ARENAS);
    check(target, BLOCKS + MR_MIB, 3 * MR_MIB, MR_UNKNOWN);
    check(target, BLOCKS + 4 * MR_MIB, MR_MIB, MR_MALLOC_ARENAS);
    assert_string_equal(target->layout.malloc.allocator, "jemalloc");
}

#ifdef __aarch64__
static void jemalloc_may_be_built_for_larger_pages(void **state)
{
    struct fake_target *target = *state;

    put_jemalloc(target, 64 * MR_KIB);
    fake_classify(target, true);
    check(target, BLOCKS, MR_MIB, MR_MALLOC_ARENAS);
    check(target, BLOCKS + 4 * MR_MIB, MR_MIB, MR_MALLOC_ARENAS);
}

static void go_may_have_an_arena_above_47_bits(void **state)
{
    struct fake_target *target = *state;
    const uint64_t arena = UINT64_C(0xffff00000000);
    const uint64_t record = TABLES + 40 * MR_MIB;
    const uint64_t span = TABLES + 48 * MR_MIB;

    map_process(target, "/bin/program");
    fake_map(target, arena, 64 * MR_MIB, FAKE_RW, "");
    PUT(target, BSS + MR_MIB, TABLES);
    PUT(target, TABLES + arena / (64 * MR_MIB) * 8, record);
    PUT(target, record, span);
    PUT(target, span, 0, 0, 0, arena, 1);
    fake_classify(target, true);
    check(target, arena, 64 * MR_MIB, MR_HEAP);
}
#endif

static void steady_sample_reads_nothing(void **state)
{
    struct fake_target *target = *state;
    size_t fewest = SIZE_MAX;

    map_process(target, "/bin/program");
    PUT(target, TABLES + 4 * MR_MIB, BLOCKS >> 13, 128);
    put_run(target, 13, BLOCKS, MR_MIB, TABLES + 4 * MR_MIB);
    for (int i = 0; i < 8; i++) {
        fake_classify(target, false);
        fewest = MR_MIN(fewest, target->reads);
    }
    assert_int_equal(fewest, 0);
    check(target, BLOCKS, MR_MIB, MR_MALLOC_ARENAS);
}

static void ranges_outlive_tables_that_go_to_swap(void **state)
{
    struct fake_target *target = *state;

    put_jemalloc(target, FAKE_PAGE);
    fake_classify(target, false);
    fake_swap_out(target, TABLES, FAKE_PAGE);
    fake_classify(target, true);
    check(target, BLOCKS, MR_MIB, MR_MALLOC_ARENAS);
    assert_true(fake_has_warning(target, "allocator_incomplete"));
}

static void allocator_that_starts_late_is_found(void **state)
{
    struct fake_target *target = *state;

    map_process(target, "/bin/program");
    fake_classify(target, false);
    assert_null(target->layout.malloc.allocator);
    PUT(target, TABLES + 4 * MR_MIB, BLOCKS >> 13, 128);
    put_run(target, 13, BLOCKS, MR_MIB, TABLES + 4 * MR_MIB);
    fake_classify(target, false);
    check(target, BLOCKS, MR_MIB, MR_MALLOC_ARENAS);
    assert_string_equal(target->layout.malloc.allocator, "tcmalloc");
}

static void tcmalloc_passes_over_stale_and_wild_spans(void **state)
{
    struct fake_target *target = *state;
    const uint64_t spans = TABLES + 4 * MR_MIB;

    map_process(target, "/bin/program");
    PUT(target, spans, BLOCKS >> 13, 128, (BLOCKS + 2 * MR_MIB) >> 13, UINT64_MAX);
    put_run(target, 13, BLOCKS, MR_MIB, spans);
    put_run(target, 13, BLOCKS + 2 * MR_MIB, MR_MIB, spans + 16);
    put_run(target, 13, BLOCKS + 4 * MR_MIB, MR_MIB, spans);
    put_run(target, 13, BLOCKS + 6 * MR_MIB, MR_MIB, WILD);
    fake_classify(target, true);
    check(target, BLOCKS, MR_MIB, MR_MALLOC_ARENAS);
    check(target, BLOCKS + MR_MIB, 127 * MR_MIB, MR_UNKNOWN);
}

static void mimalloc_segment_needs_its_cookie(void **state)
{
    struct fake_target *target = *state;
    const uint64_t size = 32 * MR_MIB;

    map_process(target, "/bin/program");
    PUT(target, BSS + 8192, BLOCKS + 400, 0, SECRET);
    PUT(target, BLOCKS + 216, BLOCKS ^ SECRET, 512, 1, 0, 512);
    PUT(target, BLOCKS + size + 216, BLOCKS ^ SECRET, 512, 1, 0, 512); /* a copy */
    PUT(target, BLOCKS + 2 * size + 216, (BLOCKS + 2 * size) ^ SECRET, 1 << 30, 1, 1, 512);
    fake_classify(target, true);
    check(target, BLOCKS, size, MR_MALLOC_ARENAS);
    check(target, BLOCKS + size, 3 * size, MR_UNKNOWN);
}

/* As in a free-threaded Python, where no variable near the key points into a header. */
static void mimalloc_is_found_by_a_pointer_to_an_early_block(void **state)
{
    struct fake_target *target = *state;

    map_process(target, "/bin/program");
    PUT(target, BSS + 8192 - 8, SECRET);
    PUT(target, BSS + 8192 + 1608, BLOCKS + 88 * MR_KIB);
    PUT(target, BLOCKS + 216, BLOCKS ^ SECRET, 512, 1, 0, 512);
    fake_classify(target, true);
    check(target, BLOCKS, 32 * MR_MIB, MR_MALLOC_ARENAS);
}

static void mimalloc_arena_must_point_back(void **state)
{
    struct fake_target *target = *state;
    const uint64_t size = 32 * MR_MIB;

    map_process(target, "/bin/program");
    PUT(target, BSS, UINT64_MAX, BLOCKS, BLOCKS + size, WILD);
    PUT(target, BLOCKS, BLOCKS, size, 4, BSS);
    PUT(target, BLOCKS + size, BLOCKS, 2 * size, 4, WILD);
    fake_classify(target, true);
    check(target, BLOCKS, size, MR_MALLOC_ARENAS);
    check(target, BLOCKS + size, 3 * size, MR_UNKNOWN);
}

static void musl_survives_a_ring_and_wild_groups(void **state)
{
    struct fake_target *target = *state;
    const uint64_t second = TABLES + FAKE_PAGE;
    const uint64_t large = (1020 * MR_KIB + FAKE_PAGE - 1) / FAKE_PAGE * FAKE_PAGE;

    map_process(target, "/bin/program");
    PUT(target, BSS, SECRET, 1, 0, 0, 0, 0, 0, TABLES, second);
    PUT(target, TABLES, SECRET, second, 101, 0, 0, BLOCKS, 0, 2 * FAKE_PAGE | 5 << 6);
    PUT(target, second, SECRET, TABLES, 101, 0, 0, BLOCKS + MR_MIB, 0, 255 << 12 | 63 << 6, 0, 0,
        WILD, 0, 1 << 12, 0, 0, BLOCKS + 8 * MR_MIB, 0, UINT64_MAX);
    fake_classify(target, true);
    check(target, BLOCKS, 2 * FAKE_PAGE, MR_MALLOC_ARENAS);
    check(target, TABLES, 2 * FAKE_PAGE, MR_MALLOC_ARENAS);
    check(target, BLOCKS + MR_MIB, large, MR_MALLOC_LARGE);
    check(target, BLOCKS + MR_MIB + large, 127 * MR_MIB - large, MR_UNKNOWN);
    assert_in_range(target->reads, 1, 200);
}

static void pymalloc_arena_must_know_its_index(void **state)
{
    struct fake_target *target = *state;
    const uint64_t addresses[] = {BLOCKS, 0, WILD, BLOCKS + 2 * MR_MIB, BLOCKS + 4 * MR_MIB};
    const uint64_t offsets = (uint64_t)(16384 - 32) << 32;

    map_process(target, "/bin/python3");
    PUT(target, BSS, TABLES);
    for (size_t i = 0; i < MR_COUNT_OF(addresses); i++)
        PUT(target, TABLES + 48 * i, addresses[i], addresses[i] + 16384, UINT64_C(64) << 32);
    PUT(target, addresses[0] + 32, 0, offsets);
    PUT(target, addresses[3] + 32, 9, offsets);
    PUT(target, addresses[4] + 32, 4, offsets);
    fake_classify(target, true);
    check(target, BLOCKS, MR_MIB, MR_MALLOC_ARENAS);
    check(target, BLOCKS + MR_MIB, 3 * MR_MIB, MR_UNKNOWN);
    check(target, addresses[4], MR_MIB, MR_MALLOC_ARENAS);
}

static void go_takes_no_list_that_is_a_ring(void **state)
{
    struct fake_target *target = *state;
    const uint64_t entry = TABLES + BLOCKS / (64 * MR_MIB) * 8;
    const uint64_t record = TABLES + 40 * MR_MIB;
    const uint64_t chunk = TABLES + 48 * MR_MIB;

    map_process(target, "/bin/program");
    PUT(target, BSS, chunk);
    PUT(target, BSS + MR_MIB, TABLES);
    PUT(target, entry, record, 0, WILD);
    PUT(target, record + 8, chunk + 64);
    PUT(target, chunk + 64, 0, 0, 0, BLOCKS + 8192, 1);
    fake_classify(target, true);
    check(target, BLOCKS, 64 * MR_MIB, MR_HEAP);
    check(target, BLOCKS + 64 * MR_MIB, 64 * MR_MIB, MR_UNKNOWN);
    check(target, chunk, 256 * MR_KIB, MR_RUNTIME_OTHER);

    PUT(target, chunk, chunk);
    fake_classify(target, true);
    assert_int_equal(fake_range_at(target, chunk)->category, MR_UNKNOWN);
    assert_in_range(target->reads, 1, 200);
}

#define ARRAY (BSS + 2 * MR_MIB + 64 * MR_KIB)
#define ARRAY_LENGTH 2000

/* Puts an array of pointers to blocks in the bss. Returns the reads that it adds to a snapshot. */
static size_t reads_for_array(struct fake_target *target, uint64_t first_block, uint64_t block_size,
                              uint64_t element_size)
{
    fake_touch(target, ARRAY, ARRAY_LENGTH * element_size);
    fake_classify(target, true);
    fake_classify(target, true);
    const size_t before = target->reads;

    for (uint64_t i = 0; i < ARRAY_LENGTH; i++)
        PUT(target, ARRAY + i * element_size, first_block + i * block_size);
    fake_classify(target, true);
    return target->reads - MR_MIN(before, target->reads);
}

static void put_mimalloc(struct fake_target *target)
{
    map_process(target, "/bin/program");
    PUT(target, BSS + 8192, BLOCKS + 400, 0, SECRET);
    for (uint64_t segment = BLOCKS; segment < BLOCKS + 128 * MR_MIB; segment += 32 * MR_MIB)
        PUT(target, segment + 216, segment ^ SECRET, 512, 1, 0, 512);
}

static void pointers_to_blocks_beside_a_segment_header_are_not_followed(void **state)
{
    struct fake_target *target = *state;

    map_process(target, "/bin/program");
    PUT(target, BLOCKS + 216, BLOCKS ^ SECRET, 512, 1, 0, 512);
    assert_in_range(reads_for_array(target, BLOCKS + 64 * MR_KIB, 32, 8), 0, ARRAY_LENGTH / 10);
}

static void pointers_to_whole_pages_of_malloc_are_not_followed(void **state)
{
    struct fake_target *target = *state;

    put_mimalloc(target);
    assert_in_range(reads_for_array(target, BLOCKS + MR_MIB, FAKE_PAGE, 8), 0, ARRAY_LENGTH / 10);
    check(target, BLOCKS, 128 * MR_MIB, MR_MALLOC_ARENAS);
}

static void pointers_in_a_sparse_array_are_not_followed(void **state)
{
    struct fake_target *target = *state;

    map_process(target, "/bin/program");
    fake_touch(target, BLOCKS + MR_MIB, MR_MIB);
    assert_in_range(reads_for_array(target, BLOCKS + MR_MIB + 16, 64, 128), 0, ARRAY_LENGTH / 10);
}

/* Other variables may follow the root at once, as they do its last entries on arm64. */
static void root_entry_needs_zeros_on_one_side_only(void **state)
{
    struct fake_target *target = *state;
    const uint64_t pages = UINT64_C(1) << 18;

    map_process(target, "/bin/program");
    PUT(target, TABLES + 4 * MR_MIB, BLOCKS >> 13, 128);
    put_run(target, 13, BLOCKS, MR_MIB, TABLES + 4 * MR_MIB);
    PUT(target, BSS + (BLOCKS >> 13) / pages * 8 + 8, WILD);
    fake_classify(target, true);
    check(target, BLOCKS, MR_MIB, MR_MALLOC_ARENAS);
}

/* Words that look like what the allocators hold, and mean nothing. */
static void noise_is_no_allocator(void **state)
{
    struct fake_target *target = *state;
    const uint64_t places[] = {BSS, TABLES, BLOCKS};
    uint64_t seed = 1;

    map_process(target, "/bin/python3");
    for (uint64_t i = 0; i < 6000; i++) {
        seed = seed * UINT64_C(6364136223846793005) + 1;
        const uint64_t place = places[(seed >> 40) % 3];
        const uint64_t values[] = {0, seed, seed >> 57, place + (seed >> 62) * FAKE_PAGE,
                                   place + (seed >> 53) * 8};

        PUT(target, places[i % 3] + i / 3 * 8, values[(seed >> 20) % MR_COUNT_OF(values)]);
    }
    fake_classify(target, true);
    check(target, TABLES, 64 * MR_MIB, MR_UNKNOWN);
    check(target, BLOCKS, 128 * MR_MIB, MR_UNKNOWN);
    assert_null(target->layout.malloc.allocator);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FAKE_TEST(jemalloc_leaves_what_lies_between_extents),
#ifdef __aarch64__
        FAKE_TEST(jemalloc_may_be_built_for_larger_pages),
        FAKE_TEST(go_may_have_an_arena_above_47_bits),
#endif
        FAKE_TEST(steady_sample_reads_nothing),
        FAKE_TEST(ranges_outlive_tables_that_go_to_swap),
        FAKE_TEST(allocator_that_starts_late_is_found),
        FAKE_TEST(tcmalloc_passes_over_stale_and_wild_spans),
        FAKE_TEST(mimalloc_segment_needs_its_cookie),
        FAKE_TEST(mimalloc_is_found_by_a_pointer_to_an_early_block),
        FAKE_TEST(mimalloc_arena_must_point_back),
        FAKE_TEST(musl_survives_a_ring_and_wild_groups),
        FAKE_TEST(pymalloc_arena_must_know_its_index),
        FAKE_TEST(go_takes_no_list_that_is_a_ring),
        FAKE_TEST(pointers_to_blocks_beside_a_segment_header_are_not_followed),
        FAKE_TEST(pointers_to_whole_pages_of_malloc_are_not_followed),
        FAKE_TEST(pointers_in_a_sparse_array_are_not_followed),
        FAKE_TEST(root_entry_needs_zeros_on_one_side_only),
        FAKE_TEST(noise_is_no_allocator),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
