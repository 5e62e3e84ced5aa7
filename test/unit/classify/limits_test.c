/* The classifiers' work must not grow with memory that is not their concern. */
#include "base/macros.h"
#include "classify/fake_target.h"

#define LIBRARY UINT64_C(0x550000000000)
#define BSS (LIBRARY + 2 * FAKE_PAGE)
#define IS_MMAPPED 2

static void put_block(struct fake_target *target, uint64_t address, uint64_t size)
{
    fake_write_word(target, address + sizeof(uint64_t), size | IS_MMAPPED);
}

static void load(struct fake_target *target, const char *path)
{
    fake_library(target, LIBRARY, path, NULL, MR_MIB);
    fake_map(target, BSS, MR_MIB, FAKE_RW, "");
}

/* Its file cannot be opened, so there are no totals to end a search for blocks. */
static void load_unreadable_libc(struct fake_target *target)
{
    fake_map(target, LIBRARY, FAKE_PAGE, FAKE_RX, "/missing/libc.so.6");
}

static void a_table_of_aligned_blocks_is_not_walked_for_each(void **state)
{
    struct fake_target *target = *state;
    const uint64_t blocks = 100;

    load(target, "/bin/program");
    fake_map(target, FAKE_BASE, 128 * MR_MIB, FAKE_RW, "");
    for (uint64_t i = 0; i < blocks; i++) {
        fake_write_word(target, BSS + i * sizeof(uint64_t), FAKE_BASE + i * FAKE_PAGE);
        fake_write_word(target, FAKE_BASE + i * FAKE_PAGE, 1);
    }
    fake_classify(target, true);
    assert_in_range(target->walked_bytes, 1, blocks * MR_MIB / 4);
}

static void a_small_range_beside_vast_ones_stays_exact(void **state)
{
    struct fake_target *target = *state;
    const uint64_t vast = 64 * MR_GIB;
    const uint64_t second = FAKE_BASE + MR_MIB;

    load_unreadable_libc(target);
    fake_map(target, FAKE_BASE, MR_MIB + 3 * vast, FAKE_RW, "");
    put_block(target, FAKE_BASE, MR_MIB);
    put_block(target, second, vast);
    fake_touch(target, FAKE_BASE, 5 * FAKE_PAGE);
    fake_touch(target, second + vast, 8 * FAKE_PAGE);

    fake_classify(target, true);
    assert_int_equal(fake_rss(target, MR_MALLOC_LARGE), 6 * FAKE_PAGE);
    assert_false(fake_has_warning(target, "too_sparse"));

    target->access.reads_holes = true;
    fake_classify(target, true);
    assert_in_range(target->walked_bytes, 1, 3 * MR_GIB);
    assert_true(fake_has_warning(target, "too_sparse"));
    assert_int_equal(fake_range_at(target, FAKE_BASE)->usage.rss, 5 * FAKE_PAGE);
    assert_false(fake_range_at(target, FAKE_BASE)->estimated);
    assert_true(fake_range_at(target, second)->estimated);
}

static void blocks_are_found_at_a_round_distance_and_at_the_ends_of_a_reservation(void **state)
{
    struct fake_target *target = *state;
    const uint64_t size = 256 * MR_GIB;
    const uint64_t offsets[] = {3 * MR_MIB, 64 * MR_GIB, size - 3 * MR_MIB};

    load_unreadable_libc(target);
    fake_map(target, FAKE_BASE, size, FAKE_RW, "");
    for (size_t i = 0; i < MR_COUNT_OF(offsets); i++)
        put_block(target, FAKE_BASE + offsets[i], MR_MIB);
    target->access.reads_holes = true;
    fake_classify(target, true);
    for (size_t i = 0; i < MR_COUNT_OF(offsets); i++)
        assert_int_equal(fake_range_at(target, FAKE_BASE + offsets[i])->category, MR_MALLOC_LARGE);
    assert_in_range(target->walked_bytes, 1, 5 * MR_GIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FAKE_TEST(a_table_of_aligned_blocks_is_not_walked_for_each),
        FAKE_TEST(a_small_range_beside_vast_ones_stays_exact),
        FAKE_TEST(blocks_are_found_at_a_round_distance_and_at_the_ends_of_a_reservation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
