/* A small heap in the format of Node 26, whole and broken. */
#include "classify/fake_target.h"

#include "base/macros.h"

#define CHUNK (256 * MR_KIB)
#define AREA (CHUNK - 16)
#define V8_RW (FAKE_RW | MR_MAP_HAS_VMFLAGS | MR_MAP_DONTFORK)
#define V8_NONE (MR_MAP_HAS_VMFLAGS | MR_MAP_DONTFORK)

#define MALLOC UINT64_C(0x550000000000)
#define HEAP (MALLOC + 128 * MR_KIB)
#define OLD_SPACE (MALLOC + 192 * MR_KIB)
#define NEW_SPACE (OLD_SPACE + 512)
#define DESCRIPTORS (MALLOC + 256 * MR_KIB)
#define CODE (FAKE_BASE + 64 * MR_GIB)

enum {
    NEW_CHUNKS = 2,
    COMMITTED = 24,
    OWNER = 80,
    NEXT = 256,
    PREVIOUS = 264,
    CURRENT = 96,
    USED = 104,
};

static uint64_t chunk_at(uint64_t index)
{
    return FAKE_BASE + 4 * index * CHUNK;
}

static uint64_t descriptor_of(uint64_t index)
{
    return DESCRIPTORS + 512 * index;
}

static void add_space(struct fake_target *target, uint64_t space, uint64_t id, uint64_t first,
                      uint64_t count)
{
    const uint64_t last = first + count - 1;
    const uint64_t words[] = {
        0, HEAP, id, count * CHUNK, 0, descriptor_of(first), descriptor_of(last)};

    fake_write(target, space, words, sizeof(words));
    for (uint64_t i = first; i <= last; i++) {
        const uint64_t start = chunk_at(i);
        const uint64_t page[] = {0,     start,         CHUNK, AREA,       0,    CHUNK,
                                 CHUNK, start + CHUNK, HEAP,  start + 16, space};

        fake_map(target, start, CHUNK, V8_RW, "");
        fake_touch(target, start, CHUNK);
        fake_write_word(target, start + 8, descriptor_of(i));
        fake_write(target, descriptor_of(i), page, sizeof(page));
        fake_write_word(target, descriptor_of(i) + NEXT, i < last ? descriptor_of(i + 1) : 0);
        fake_write_word(target, descriptor_of(i) + PREVIOUS, i > first ? descriptor_of(i - 1) : 0);
    }
}

/* The old space is full. The new space's first chunk is, and its second has 64 KiB. */
static void add_heap(struct fake_target *target, uint64_t old_chunks)
{
    const uint64_t counters[] = {AREA, old_chunks * AREA, old_chunks * AREA, old_chunks * AREA};
    const uint64_t halves[] = {1, descriptor_of(1)};
    const uint64_t top[] = {chunk_at(1) + 16, chunk_at(1) + 16 + 64 * MR_KIB, chunk_at(1) + CHUNK};

    fake_map(target, MALLOC, 4 * MR_MIB, FAKE_RW, "[heap]");
    add_space(target, NEW_SPACE, 1, 0, NEW_CHUNKS);
    add_space(target, OLD_SPACE, 2, NEW_CHUNKS, old_chunks);
    fake_write(target, OLD_SPACE + USED - 24, counters, sizeof(counters));
    fake_write(target, NEW_SPACE + CURRENT - 8, halves, sizeof(halves));
    fake_write(target, HEAP - 50000, top, sizeof(top));
}

static void add_code(struct fake_target *target)
{
    fake_map(target, CODE, 128 * MR_MIB, V8_RW | MR_MAP_EXEC, "");
    fake_touch(target, CODE + CHUNK, 2 * FAKE_PAGE);
}

static uint64_t heap_used(const struct fake_target *target)
{
    const struct mr_counter *counter = mr_counter_find(&target->layout.counters, "heap_used");

    assert_non_null(counter);
    return counter->bytes;
}

static void labels_spaces_and_counts_used_bytes(void **state)
{
    struct fake_target *target = *state;

    add_heap(target, 6);
    fake_classify(target, true);
    assert_int_equal(target->layout.runtime, MR_RUNTIME_V8);
    assert_string_equal(fake_range_at(target, chunk_at(1))->label, "new space");
    assert_string_equal(fake_range_at(target, chunk_at(2))->label, "old space");
    assert_int_equal(fake_rss(target, MR_HEAP), 8 * CHUNK);
    assert_int_equal(heap_used(target), 7 * CHUNK + 64 * MR_KIB);
}

static void guards_may_take_most_of_a_chunk(void **state)
{
    struct fake_target *target = *state;

    add_heap(target, 6);
    fake_write_word(target, OLD_SPACE + USED - 24, CHUNK - 3 * FAKE_PAGE - 48);
    fake_classify(target, true);
    assert_int_equal(heap_used(target), 7 * CHUNK + 64 * MR_KIB);
}

static void an_unknown_format_keeps_its_totals(void **state)
{
    struct fake_target *target = *state;

    add_heap(target, 6);
    add_code(target);
    for (uint64_t i = 0; i < 8; i++)
        fake_write_word(target, chunk_at(i) + 8, i);
    fake_classify(target, true);
    assert_int_equal(fake_rss(target, MR_HEAP), 8 * CHUNK);
    assert_int_equal(fake_rss(target, MR_CODE_CACHE), 2 * FAKE_PAGE);
    assert_int_equal(heap_used(target), MR_ABSENT);
    assert_true(fake_has_warning(target, "v8_unknown_layout"));
}

static void dontfork_alone_is_not_v8(void **state)
{
    struct fake_target *target = *state;

    for (uint64_t i = 0; i < 16; i++) {
        fake_map(target, chunk_at(i), CHUNK, V8_RW, "");
        fake_touch(target, chunk_at(i), CHUNK);
    }
    fake_classify(target, true);
    assert_int_equal(target->layout.runtime, MR_RUNTIME_NATIVE);
    assert_int_equal(fake_rss(target, MR_UNKNOWN), 16 * CHUNK);
}

static void a_foreign_mapping_between_chunks_is_left_alone(void **state)
{
    struct fake_target *target = *state;

    add_heap(target, 6);
    fake_map(target, chunk_at(3) + 2 * CHUNK, CHUNK, FAKE_RW, "");
    fake_classify(target, false);
    assert_int_equal(fake_range_at(target, chunk_at(3) + 2 * CHUNK)->category, MR_UNKNOWN);
}

static void a_mapping_that_was_assumed_to_be_a_chunk_needs_a_header(void **state)
{
    struct fake_target *target = *state;
    const uint64_t foreign = chunk_at(3) + 2 * CHUNK;

    add_heap(target, 6);
    target->space.items[mr_space_seek(&target->space, chunk_at(4))].flags |= MR_MAP_ASSUMED;
    fake_map(target, foreign, CHUNK, V8_RW | MR_MAP_ASSUMED, "");
    fake_classify(target, false);
    assert_int_equal(target->layout.chunks.bytes, CHUNK);
    assert_int_equal(target->layout.chunks.flags & V8_RW, V8_RW);
    assert_false(target->layout.may_be_outdated);

    fake_touch(target, foreign, FAKE_PAGE);
    fake_classify(target, false);
    assert_true(target->layout.may_be_outdated);
}

static void a_chunk_off_its_list_is_pooled(void **state)
{
    struct fake_target *target = *state;

    add_heap(target, 6);
    fake_classify(target, false);
    fake_write_word(target, descriptor_of(7) + PREVIOUS, 0);
    fake_write_word(target, descriptor_of(6) + OWNER, 0);
    fake_write_word(target, OLD_SPACE + COMMITTED, 4 * CHUNK);
    fake_classify(target, false);
    assert_int_equal(fake_rss(target, MR_RUNTIME_OTHER), 2 * CHUNK);
    assert_int_equal(fake_rss(target, MR_HEAP), 6 * CHUNK);
}

static void a_chunk_in_swap_stays_heap(void **state)
{
    struct fake_target *target = *state;

    add_heap(target, 6);
    fake_swap_out(target, chunk_at(7), FAKE_PAGE);
    fake_classify(target, true);
    assert_int_equal(fake_rss(target, MR_HEAP), 8 * CHUNK - FAKE_PAGE);
}

static void a_heap_that_is_all_in_swap_has_no_unknown_format(void **state)
{
    struct fake_target *target = *state;

    add_heap(target, 6);
    add_code(target);
    for (uint64_t i = 0; i < 8; i++)
        fake_swap_out(target, chunk_at(i), FAKE_PAGE);
    fake_classify(target, true);
    assert_int_equal(fake_rss(target, MR_HEAP), 8 * (CHUNK - FAKE_PAGE));
    assert_false(fake_has_warning(target, "v8_unknown_layout"));
}

static void a_cycle_or_a_wild_counter_gives_no_figure(void **state)
{
    struct fake_target *target = *state;

    add_heap(target, 6);
    fake_write_word(target, descriptor_of(0) + NEXT, descriptor_of(0));
    fake_classify(target, false);
    assert_int_equal(heap_used(target), MR_ABSENT);

    fake_write_word(target, descriptor_of(0) + NEXT, descriptor_of(1));
    fake_classify(target, false);
    assert_int_not_equal(heap_used(target), MR_ABSENT);

    fake_write_word(target, OLD_SPACE + USED, MR_GIB);
    fake_classify(target, false);
    assert_int_equal(heap_used(target), MR_ABSENT);
}

static void garbage_in_any_field_loses_no_page(void **state)
{
    struct fake_target *target = *state;
    const uint64_t victims[] = {descriptor_of(1), descriptor_of(3), OLD_SPACE, NEW_SPACE};
    const uint64_t garbage[] = {0, 1, 4096, MR_GIB, OLD_SPACE, chunk_at(5) + 16, UINT64_MAX - 7};

    add_heap(target, 6);
    add_code(target);
    for (size_t i = 0; i < MR_COUNT_OF(victims); i++) {
        for (uint64_t at = victims[i]; at <= victims[i] + PREVIOUS; at += 8) {
            uint64_t good;

            assert_int_equal(target->access.read(target->access.context, at, &good, sizeof(good)),
                             0);
            for (size_t j = 0; j < MR_COUNT_OF(garbage); j++) {
                fake_write_word(target, at, garbage[j]);
                fake_classify(target, j % 2);
                assert_int_equal(fake_rss(target, MR_HEAP) + fake_rss(target, MR_RUNTIME_OTHER),
                                 8 * CHUNK);
            }
            fake_write_word(target, at, good);
        }
    }
}

static void a_steady_sample_reads_few_chunks(void **state)
{
    struct fake_target *target = *state;

    add_heap(target, 1024);
    fake_classify(target, false);
    const size_t first = target->reads;
    fake_classify(target, false);
    assert_true(target->reads < first / 8);
    assert_int_equal(fake_rss(target, MR_HEAP), 1026 * CHUNK);
}

/* A read would mark a cold page as accessed. */
static void old_chunks_are_not_read_again(void **state)
{
    struct fake_target *target = *state;

    add_heap(target, 1024);
    target->generations = true;
    fake_classify(target, false);
    fake_classify(target, false);
    assert_in_range(target->reads, 1, 20);
    assert_int_equal(fake_generation_bytes(&target->layout.old_generation), 1024 * CHUNK);
}

/* The two spaces keep their sizes. */
static void chunks_that_swap_generations_are_seen_at_once(void **state)
{
    struct fake_target *target = *state;

    add_heap(target, 1024);
    target->generations = true;
    fake_classify(target, false);
    fake_write_word(target, descriptor_of(0) + OWNER, OLD_SPACE);
    fake_write_word(target, descriptor_of(500) + OWNER, NEW_SPACE);
    fake_classify(target, false);
    assert_int_equal(target->layout.old_generation.items[0].start, chunk_at(0));
    assert_int_equal(target->layout.young_generation.count, 2);
    assert_int_equal(target->layout.young_generation.items[1].start, chunk_at(500));
}

static void wasm_memory_is_known_by_its_guard(void **state)
{
    struct fake_target *target = *state;
    const uint64_t wasm = FAKE_BASE + 32 * MR_GIB;

    add_heap(target, 6);
    add_code(target);
    fake_map(target, wasm, MR_MIB, V8_RW, "");
    fake_map(target, wasm + MR_MIB, 8 * MR_GIB - MR_MIB, V8_NONE, "");
    fake_touch(target, wasm, MR_MIB);
    target->saved = true;
    fake_classify(target, true);
    assert_string_equal(fake_range_at(target, wasm)->label, "wasm memory");
    assert_int_equal(fake_rss(target, MR_RUNTIME_OTHER), MR_MIB);
    assert_int_equal(fake_rss(target, MR_HEAP), 8 * CHUNK);
}

#define NORESERVE (MR_MAP_HAS_VMFLAGS | MR_MAP_NORESERVE)

static void add_resident(struct fake_target *target, uint64_t start, uint64_t size, unsigned flags)
{
    fake_map(target, start, size, flags, "");
    fake_touch(target, start, size);
}

/* As in Node 16, beside what else has MAP_NORESERVE: glibc's, jemalloc's and mimalloc's memory. */
static void without_dontfork_only_scattered_chunks_are_heap(void **state)
{
    struct fake_target *target = *state;
    const uint64_t low = UINT64_C(0x120000000000), arena = CODE - 64 * MR_MIB;

    for (uint64_t i = 1; i <= 6; i++)
        add_resident(target, low + i * (MR_GIB + CHUNK), CHUNK, FAKE_RW | NORESERVE);
    add_resident(target, low + 64 * MR_GIB, 32 * MR_MIB, FAKE_RW | NORESERVE);
    add_resident(target, FAKE_BASE, 2 * MR_MIB, FAKE_RW | NORESERVE);
    add_resident(target, arena, CHUNK, FAKE_RW | NORESERVE);
    fake_map(target, arena + CHUNK, 64 * MR_MIB - CHUNK, NORESERVE, "");
    target->saved = true;
    fake_classify(target, true);
    assert_int_equal(target->layout.runtime, MR_RUNTIME_NATIVE);

    add_resident(target, CODE, CHUNK, FAKE_RX | NORESERVE);
    fake_classify(target, true);
    assert_int_equal(target->layout.runtime, MR_RUNTIME_V8);
    assert_int_equal(fake_rss(target, MR_HEAP), 6 * CHUNK);
    assert_int_equal(target->layout.estimated[MR_HEAP], 6 * CHUNK);
    assert_int_equal(target->layout.reserved[MR_CODE_CACHE], CHUNK);
}

/* As in Chromium. A buffer in the sandbox may be aligned as a chunk is. */
static void with_pointer_compression_the_heap_is_in_a_cage(void **state)
{
    struct fake_target *target = *state;
    const uint64_t cage = UINT64_C(0x100000000000), buffer = cage + 16 * MR_GIB;

    add_resident(target, cage, CHUNK, MR_MAP_READ | NORESERVE);
    add_resident(target, cage + CHUNK, 8 * CHUNK, FAKE_RW | NORESERVE);
    fake_map(target, cage + 9 * CHUNK, buffer - cage - 9 * CHUNK, NORESERVE, "");
    add_resident(target, buffer, MR_MIB, FAKE_RW | NORESERVE);
    fake_map(target, buffer + MR_MIB, 1024 * MR_GIB, NORESERVE, "");
    add_resident(target, FAKE_BASE, MR_MIB, FAKE_RW | NORESERVE);
    fake_classify(target, true);
    assert_int_equal(target->layout.runtime, MR_RUNTIME_V8);
    assert_int_equal(fake_rss(target, MR_HEAP), 9 * CHUNK);
    assert_int_equal(fake_rss(target, MR_RUNTIME_OTHER), MR_MIB);
    assert_int_equal(fake_rss(target, MR_UNKNOWN), MR_MIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FAKE_TEST(labels_spaces_and_counts_used_bytes),
        FAKE_TEST(guards_may_take_most_of_a_chunk),
        FAKE_TEST(an_unknown_format_keeps_its_totals),
        FAKE_TEST(dontfork_alone_is_not_v8),
        FAKE_TEST(a_foreign_mapping_between_chunks_is_left_alone),
        FAKE_TEST(a_mapping_that_was_assumed_to_be_a_chunk_needs_a_header),
        FAKE_TEST(a_chunk_off_its_list_is_pooled),
        FAKE_TEST(a_chunk_in_swap_stays_heap),
        FAKE_TEST(a_heap_that_is_all_in_swap_has_no_unknown_format),
        FAKE_TEST(a_cycle_or_a_wild_counter_gives_no_figure),
        FAKE_TEST(garbage_in_any_field_loses_no_page),
        FAKE_TEST(a_steady_sample_reads_few_chunks),
        FAKE_TEST(old_chunks_are_not_read_again),
        FAKE_TEST(chunks_that_swap_generations_are_seen_at_once),
        FAKE_TEST(wasm_memory_is_known_by_its_guard),
        FAKE_TEST(without_dontfork_only_scattered_chunks_are_heap),
        FAKE_TEST(with_pointer_compression_the_heap_is_in_a_cage),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
