/* Counting malloc's free chunks, in sound and in damaged bins. */
#include "classify/fake_target.h"

#define LIBC (FAKE_BASE + 64 * MR_GIB)
#define PARAMS (LIBC + FAKE_PAGE)
#define ARENA (PARAMS + 256)
#define HEAP FAKE_BASE
#define HEAP_SIZE (4 * MR_MIB)
#define TOP_SIZE (16 * FAKE_PAGE)
#define TOP (HEAP + HEAP_SIZE - TOP_SIZE)
#define BIG (HEAP + MR_MIB)
#define BIG_SIZE (10 * FAKE_PAGE)
#define FAST (HEAP + 2 * MR_MIB)
#define ALL_FREE (TOP_SIZE + BIG_SIZE + 1024)

static uint64_t top_field; /* the address of `top` */

/* Makes the unsorted bin a list of `count` chunks, `stride` apart. */
static void list_chunks(struct fake_target *target, uint64_t first, uint64_t size, uint64_t count,
                        uint64_t stride)
{
    uint64_t previous = top_field;

    for (uint64_t chunk = first; chunk < first + count * stride; chunk += stride) {
        fake_write_word(target, previous + 16, chunk);
        fake_write_word(target, chunk + 8, size | 1);
        fake_write_word(target, chunk + 24, previous);
        fake_write_word(target, chunk + size, size);
        previous = chunk;
    }
    fake_write_word(target, previous + 16, top_field);
    fake_write_word(target, top_field + 24, previous);
}

static void link_fast(struct fake_target *target, uint64_t chunk, uint64_t next, bool masked)
{
    fake_write_word(target, chunk + 8, 32 | 1);
    fake_write_word(target, chunk + 16, masked ? next ^ ((chunk + 16) >> 12) : next);
}

static void set_top(struct fake_target *target, uint64_t top)
{
    fake_write_word(target, top_field, top);
    fake_write_word(target, top + 8, (HEAP + HEAP_SIZE - top) | 1);
}

/* One arena with a top, a big chunk and, if its head has room for fastbins, 1 KiB in those. */
static void build(struct fake_target *target, uint64_t head_size, bool masked)
{
    const uint64_t data[FAKE_DATA_BYTES / 8] = {128 * MR_KIB, 128 * MR_KIB, 128 * MR_KIB,
                                                8, [8] = 65536};

    fake_library(target, LIBC, "/fake/libc.so.6", data, 0);
    fake_write_word(target, PARAMS + 96, HEAP);
    fake_map(target, HEAP, HEAP_SIZE, FAKE_RW, "[heap]");
    fake_touch(target, HEAP, HEAP_SIZE);

    top_field = ARENA + head_size;
    for (uint64_t bin = top_field; bin < top_field + UINT64_C(127) * 16; bin += 16) {
        fake_write_word(target, bin + 16, bin);
        fake_write_word(target, bin + 24, bin);
    }
    fake_write_word(target, top_field + 2064, ARENA);
    fake_write_word(target, top_field + 2088, HEAP_SIZE);
    set_top(target, TOP);
    list_chunks(target, BIG, BIG_SIZE, 1, MR_MIB);
    if (head_size < 80)
        return;
    fake_write_word(target, top_field - 80, FAST);
    for (uint64_t at = 0; at < 1024; at += 32)
        link_fast(target, FAST + at, at + 32 < 1024 ? FAST + at + 32 : 0, masked);
}

static void assert_complete(struct fake_target *target, uint64_t unused)
{
    fake_classify(target, true);
    assert_true(target->layout.malloc.complete);
    assert_int_equal(target->layout.malloc.free, unused);
    assert_int_equal(target->layout.malloc.in_use, HEAP_SIZE - unused);
    assert_int_equal(target->layout.malloc.trimmable, (15 + 9) * FAKE_PAGE);
}

static uint64_t sample_free(struct fake_target *target)
{
    fake_classify(target, false);
    const struct mr_counter *counter = mr_counter_find(&target->layout.counters, "malloc_free");
    assert_non_null(counter);
    return counter->bytes;
}

static void assert_incomplete(struct fake_target *target)
{
    fake_classify(target, true);
    assert_false(target->layout.malloc.complete);
    assert_true(fake_has_warning(target, "malloc_incomplete"));
    assert_int_equal(target->layout.malloc.in_use, MR_ABSENT);
    assert_in_range(target->reads, 1, 2000);
    assert_int_equal(sample_free(target), MR_ABSENT);
}

static void fastbins_with_safe_linking(void **state)
{
    build(*state, 96, true);
    assert_complete(*state, ALL_FREE);
}

static void fastbins_before_safe_linking(void **state)
{
    build(*state, 88, false);
    assert_complete(*state, ALL_FREE);
}

static void no_fastbins(void **state)
{
    build(*state, 8, true);
    assert_complete(*state, TOP_SIZE + BIG_SIZE);
}

static void unknown_layout(void **state)
{
    build(*state, 48, true);
    assert_incomplete(*state);
}

static void cycle_in_a_fastbin(void **state)
{
    build(*state, 96, true);
    link_fast(*state, FAST + 992, FAST + 64, true);
    assert_incomplete(*state);
}

static void cycle_in_a_bin(void **state)
{
    build(*state, 96, true);
    fake_write_word(*state, BIG + 16, BIG);
    assert_incomplete(*state);
}

static void wild_links_and_sizes(void **state)
{
    const uint64_t wild[] = {0, 1, 4096, HEAP + 8, UINT64_MAX - 15, UINT64_MAX};

    build(*state, 96, true);
    for (size_t i = 0; i < sizeof(wild) / sizeof(*wild); i++) {
        list_chunks(*state, BIG, BIG_SIZE, 1, MR_MIB);
        fake_write_word(*state, BIG + 16, wild[i]);
        assert_incomplete(*state);
        list_chunks(*state, BIG, BIG_SIZE, 1, MR_MIB);
        fake_write_word(*state, BIG + 8, wild[i]);
        assert_incomplete(*state);
    }
}

static void ring_that_does_not_close(void **state)
{
    build(*state, 96, true);
    fake_write_word(*state, top_field + 2064, HEAP);
    assert_incomplete(*state);
}

static void chunk_in_swap(void **state)
{
    build(*state, 96, true);
    fake_swap_out(*state, BIG, FAKE_PAGE);
    assert_incomplete(*state);
}

static void held_lock_is_waited_for(void **state)
{
    struct fake_target *target = *state;

    build(target, 96, true);
    assert_complete(target, ALL_FREE);
    const size_t reads = target->reads;

    fake_write_word(target, ARENA, 1);
    fake_classify(target, true);
    assert_false(target->layout.malloc.complete);
    assert_int_equal(target->layout.malloc.free, ALL_FREE);
    assert_true(target->reads > reads);
}

static void recording_limits_its_reads(void **state)
{
    struct fake_target *target = *state;
    size_t reads = 0;
    size_t figures = 0;

    build(target, 8, true);
    list_chunks(target, HEAP, 1024, 1000, 2048);
    assert_int_equal(sample_free(target), TOP_SIZE + 1000 * MR_KIB);

    /* Growth at the top needs no walk. */
    set_top(target, TOP + FAKE_PAGE);
    assert_int_equal(sample_free(target), TOP_SIZE - FAKE_PAGE + 1000 * MR_KIB);
    assert_in_range(target->reads, 1, 16);

    for (uint64_t count = 1001; count <= 1100; count++) {
        list_chunks(target, HEAP, 1024, count, 2048);
        const uint64_t unused = sample_free(target);

        reads += target->reads;
        figures += unused != MR_ABSENT;
        assert_true(unused == MR_ABSENT || unused == TOP_SIZE - FAKE_PAGE + count * MR_KIB);
    }
    assert_in_range(figures, 8, 15);
    assert_in_range(reads, 1, 100 * 150);
}

static void recording_keeps_up_with_a_growing_process(void **state)
{
    struct fake_target *target = *state;
    const uint64_t step = 600 * FAKE_PAGE;

    build(target, 8, true);
    fake_map(target, HEAP + MR_GIB, 8 * step, FAKE_RW, "");
    for (uint64_t i = 0; i < 8; i++) {
        fake_touch(target, HEAP + MR_GIB + i * step, step);
        list_chunks(target, HEAP, 1024, 500 + i, 2048);
        assert_int_equal(sample_free(target), TOP_SIZE + (500 + i) * MR_KIB);
    }
}

static void recording_rechecks_an_arena_that_looks_unchanged(void **state)
{
    struct fake_target *target = *state;

    build(target, 8, true);
    list_chunks(target, HEAP, 1024, 3, 2048);
    assert_int_equal(sample_free(target), TOP_SIZE + 3 * MR_KIB);
    list_chunks(target, HEAP, 1024, 2, 4096);
    for (int i = 0; i < 15; i++)
        sample_free(target);
    assert_int_equal(sample_free(target), TOP_SIZE + 2 * MR_KIB);
}

static void exhaustive_sample_counts_more_chunks_than_an_ordinary_one(void **state)
{
    struct fake_target *target = *state;
    const uint64_t count = 40000, chunks = HEAP + MR_GIB;

    build(target, 8, true);
    fake_map(target, chunks, 40 * MR_MIB, FAKE_RW, "");
    list_chunks(target, chunks, 32, count, 1024);
    target->exhaustive = true;
    assert_int_equal(sample_free(target), TOP_SIZE + count * 32);

    /* It leaves the debt of an ordinary sample. The next walk stops at the ordinary limit. */
    target->exhaustive = false;
    list_chunks(target, chunks, 32, count - 1, 1024);
    size_t most_reads = 0;
    for (int i = 0; i < 280; i++) {
        assert_int_equal(sample_free(target), MR_ABSENT);
        most_reads = MR_MAX(most_reads, target->reads);
    }
    assert_in_range(most_reads, 32768, 33000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FAKE_TEST(fastbins_with_safe_linking),
        FAKE_TEST(fastbins_before_safe_linking),
        FAKE_TEST(no_fastbins),
        FAKE_TEST(unknown_layout),
        FAKE_TEST(cycle_in_a_fastbin),
        FAKE_TEST(cycle_in_a_bin),
        FAKE_TEST(wild_links_and_sizes),
        FAKE_TEST(ring_that_does_not_close),
        FAKE_TEST(chunk_in_swap),
        FAKE_TEST(held_lock_is_waited_for),
        FAKE_TEST(recording_limits_its_reads),
        FAKE_TEST(recording_keeps_up_with_a_growing_process),
        FAKE_TEST(recording_rechecks_an_arena_that_looks_unchanged),
        cmocka_unit_test_setup_teardown(exhaustive_sample_counts_more_chunks_than_an_ordinary_one,
                                        fake_setup, fake_teardown),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
