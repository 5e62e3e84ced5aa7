#include "classify/fake_target.h"

#define BSS (FAKE_BASE + 2 * FAKE_PAGE)

/* Four pages of bss, two of them resident, merged with another mapping's 92, of which 10 are. */
static void load_with_merged_bss(struct fake_target *target)
{
    fake_library(target, FAKE_BASE, "/fake/plugin", NULL, 4 * FAKE_PAGE - 100);
    fake_map(target, BSS, 96 * FAKE_PAGE, FAKE_RW, "");
    fake_touch(target, BSS + 2 * FAKE_PAGE, 12 * FAKE_PAGE);
}

static void bss_is_cut_from_a_merged_mapping(void **state)
{
    struct fake_target *target = *state;

    load_with_merged_bss(target);
    fake_swap_out(target, BSS, FAKE_PAGE);
    fake_swap_out(target, BSS + 20 * FAKE_PAGE, 3 * FAKE_PAGE);
    fake_classify(target, true);

    const struct mr_range *bss = fake_range_at(target, BSS);
    assert_int_equal(bss->end, BSS + 4 * FAKE_PAGE);
    assert_string_equal(bss->label, "/fake/plugin");
    assert_int_equal(bss->evidence, MR_EVIDENCE_HEADER);
    assert_int_equal(bss->usage.rss, 2 * FAKE_PAGE);
    assert_int_equal(bss->usage.pss, FAKE_PAGE);
    assert_int_equal(bss->usage.swap, FAKE_PAGE);
    assert_int_equal(fake_rss(target, MR_UNKNOWN), 10 * FAKE_PAGE);
}

static void steady_sample_opens_nothing_and_skips_the_bulk(void **state)
{
    struct fake_target *target = *state;

    load_with_merged_bss(target);
    fake_classify(target, false);
    fake_classify(target, false);
    assert_int_equal(target->opens, 0);
    assert_int_equal(target->walked_bytes, 4 * FAKE_PAGE);
    assert_int_equal(fake_rss(target, MR_LIBRARIES), 2 * FAKE_PAGE);

    fake_touch(target, BSS, 96 * FAKE_PAGE);
    fake_classify(target, false);
    assert_int_equal(target->walked_bytes, 0);
    assert_int_equal(fake_rss(target, MR_LIBRARIES), 4 * FAKE_PAGE);
}

static void without_page_tables_sizes_decide(void **state)
{
    struct fake_target *target = *state;

    load_with_merged_bss(target);
    target->no_pagemap = true;
    fake_classify(target, true);
    assert_int_equal(fake_range_at(target, BSS)->evidence, MR_EVIDENCE_SHAPE);
    assert_int_equal(fake_rss(target, MR_LIBRARIES), 12 * FAKE_PAGE * 4 / 96);
}

static void saved_smaps_guesses_only_a_small_bss(void **state)
{
    struct fake_target *target = *state;

    fake_library(target, FAKE_BASE, "/fake/plugin", NULL, FAKE_PAGE);
    fake_map(target, BSS, 64 * MR_KIB, FAKE_RW, "");
    fake_library(target, FAKE_BASE + MR_GIB, "/fake/other", NULL, FAKE_PAGE);
    fake_map(target, BSS + MR_GIB, 128 * MR_KIB, FAKE_RW, "");
    target->saved = true;
    fake_classify(target, true);
    assert_int_equal(fake_range_at(target, BSS)->evidence, MR_EVIDENCE_SHAPE);
    assert_int_equal(fake_range_at(target, BSS + MR_GIB)->category, MR_UNKNOWN);
}

static void names_decide_the_rest(void **state)
{
    static const struct {
        const char *name;
        unsigned flags;
        enum mr_category category;
    } cases[] = {
        {"[vdso]", FAKE_RX, MR_LIBRARIES},
        {"/fake/libicudata.so.72", MR_MAP_READ, MR_LIBRARIES},
        {"/fake/not-elf", FAKE_RX, MR_MAPPED_FILES},
        {"/fake/table.db", FAKE_RW | MR_MAP_SHARED, MR_MAPPED_FILES},
        {"/memfd:ring", FAKE_RW | MR_MAP_SHARED, MR_SHARED_MEMORY},
        {"/SYSV00000000", FAKE_RW | MR_MAP_SHARED, MR_SHARED_MEMORY},
        {"/dev/zero", FAKE_RW | MR_MAP_SHARED, MR_SHARED_MEMORY},
        {"/dev/zero", FAKE_RW, MR_UNKNOWN},
        {"[anon:pool]", FAKE_RW, MR_UNKNOWN},
        {"[heap]", FAKE_RW, MR_MALLOC_ARENAS},
        {"[stack]", FAKE_RW, MR_THREAD_STACKS},
    };
    struct fake_target *target = *state;

    fake_file(target, "/fake/not-elf", "text", 4);
    for (size_t i = 0; i < MR_COUNT_OF(cases); i++)
        fake_map(target, FAKE_BASE + i * MR_MIB, FAKE_PAGE, cases[i].flags, cases[i].name);
    fake_map(target, FAKE_BASE + MR_GIB, FAKE_PAGE, FAKE_RW, "/fake/in-ram")->device =
        (uint32_t)target->tmpfs;
    fake_classify(target, true);
    for (size_t i = 0; i < MR_COUNT_OF(cases); i++)
        assert_int_equal(fake_range_at(target, FAKE_BASE + i * MR_MIB)->category,
                         cases[i].category);
    assert_int_equal(fake_range_at(target, FAKE_BASE + MR_GIB)->category, MR_SHARED_MEMORY);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FAKE_TEST(bss_is_cut_from_a_merged_mapping),
        FAKE_TEST(steady_sample_opens_nothing_and_skips_the_bulk),
        FAKE_TEST(without_page_tables_sizes_decide),
        FAKE_TEST(saved_smaps_guesses_only_a_small_bss),
        FAKE_TEST(names_decide_the_rest),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
