#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <malloc.h>

#include "base/macros.h"
#include "base/units.h"
#include "disclaim/periodic/history.h"

#define PAGE UINT64_C(4096)
#define BASE UINT64_C(0x7f0000000000)
#define BLOCK (PAGE * MR_HISTORY_BLOCK_PAGES)

static const struct mr_history_page out = {.state = MR_PAGE_STATE_OUT, .category = MR_UNKNOWN};

static unsigned rounds_until_due(struct mr_history *history, uint64_t address)
{
    unsigned rounds = 0;

    for (; rounds < 10000 && !mr_history_is_due(history, address); rounds++)
        assert_int_equal(mr_history_end_round(history), 0);
    return rounds;
}

static void a_hot_page_rests_longer_each_time(void **state)
{
    MR_CLEANUP(mr_history_free) struct mr_history history = {.page_size = PAGE};
    const unsigned rests[] = {8, 64, 512, 512};

    (void)state;
    for (size_t i = 0; i < MR_COUNT_OF(rests); i++) {
        mr_history_set(&history, BASE, out);
        assert_false(mr_history_is_due(&history, BASE));
        mr_history_strike(&history, BASE);
        assert_true(mr_history_is_due(&history, BASE + PAGE));
        assert_true(mr_history_is_due(&history, BASE + BLOCK));
        assert_int_equal(rounds_until_due(&history, BASE), rests[i]);
    }
}

static void heap_that_is_back_within_its_trial_rests_longer(void **state)
{
    MR_CLEANUP(mr_history_free) struct mr_history history = {.page_size = PAGE};

    (void)state;
    for (uint64_t i = 0; i < 2; i++) {
        mr_history_set(
            &history, BASE + i * PAGE,
            (struct mr_history_page){.state = i ? MR_PAGE_STATE_CACHED : MR_PAGE_STATE_OUT,
                                     .category = MR_HEAP});
        mr_history_strike_refault(&history, BASE + i * PAGE);
        assert_int_equal(rounds_until_due(&history, BASE + i * PAGE), i ? 64 : 8);
    }
}

static void a_page_that_is_seldom_read_never_rests_for_long(void **state)
{
    MR_CLEANUP(mr_history_free) struct mr_history history = {.page_size = PAGE};

    (void)state;
    for (int reads = 0; reads < 5; reads++) {
        mr_history_set(&history, BASE, out);
        for (int round = 0; round < 64; round++)
            assert_int_equal(mr_history_end_round(&history), 0);
        mr_history_strike(&history, BASE);
        assert_int_equal(rounds_until_due(&history, BASE), 8);
    }
}

static void clearing_the_strikes_makes_hot_pages_due_and_keeps_the_rest(void **state)
{
    MR_CLEANUP(mr_history_free) struct mr_history history = {.page_size = PAGE};

    (void)state;
    for (uint64_t strikes = 0; strikes < 6; strikes++)
        mr_history_strike(&history, BASE + strikes % 2 * BLOCK);
    mr_history_set(&history, BASE + PAGE, out);
    mr_history_clear_strikes(&history);
    assert_true(mr_history_is_due(&history, BASE) && mr_history_is_due(&history, BASE + BLOCK));
    assert_int_equal(mr_history_get(&history, BASE + PAGE).state, MR_PAGE_STATE_OUT);
}

static void a_page_that_was_passed_over_earns_no_strike(void **state)
{
    MR_CLEANUP(mr_history_free) struct mr_history history = {.page_size = PAGE};

    (void)state;
    for (int i = 0; i < 3; i++) {
        mr_history_set(
            &history, BASE,
            (struct mr_history_page){.state = MR_PAGE_STATE_SKIPPED, .skip = MR_SKIP_REFUSED});
        assert_int_equal(mr_history_get(&history, BASE).state, MR_PAGE_STATE_SKIPPED);
        assert_int_equal(mr_history_get(&history, BASE).skip, MR_SKIP_REFUSED);
        assert_int_equal(rounds_until_due(&history, BASE), 64);
    }
}

/* Block n holds n + 1 kinds of page, and they are written last to first. */
static void every_mix_of_pages_reads_back(void **state)
{
    MR_CLEANUP(mr_history_free) struct mr_history history = {.page_size = PAGE};
    const uint64_t pages = (uint64_t)MR_CATEGORY_COUNT * MR_HISTORY_BLOCK_PAGES;

    (void)state;
    for (uint64_t i = pages; i-- > 0;)
        mr_history_set(&history, BASE + i * PAGE,
                       (struct mr_history_page){
                           .state = MR_PAGE_STATE_OUT,
                           .category = (enum mr_category)(i % (i / MR_HISTORY_BLOCK_PAGES + 1))});
    for (uint64_t i = 0; i < pages; i++) {
        struct mr_history_page page = mr_history_get(&history, BASE + i * PAGE);
        assert_int_equal(page.state, MR_PAGE_STATE_OUT);
        assert_int_equal(page.category, i % (i / MR_HISTORY_BLOCK_PAGES + 1));
    }
}

static void a_forgotten_block_is_dropped(void **state)
{
    MR_CLEANUP(mr_history_free) struct mr_history history = {.page_size = PAGE};

    (void)state;
    mr_history_set(&history, BASE + PAGE, out);
    mr_history_set(&history, BASE + 3 * BLOCK, out);
    assert_int_equal(mr_history_seek(&history, 0), BASE);
    mr_history_forget(&history, BASE + PAGE);
    assert_int_equal(mr_history_end_round(&history), 0);
    assert_int_equal(mr_history_seek(&history, 0), BASE + 3 * BLOCK);
    assert_int_equal(mr_history_seek(&history, BASE + 3 * BLOCK + 1), UINT64_MAX);
}

static size_t malloc_bytes(void)
{
    struct mallinfo2 figures = mallinfo2();

    return figures.uordblks + figures.hblkhd;
}

static void a_mixed_100_gib_takes_under_7_mib(void **state)
{
    const size_t before = malloc_bytes();

    (void)state;
    if (before == 0) {
        print_message("needs glibc's own malloc\n");
        skip(); /* it jumps out, past any cleanup */
    }

    MR_CLEANUP(mr_history_free) struct mr_history history = {.page_size = PAGE};
    for (uint64_t i = 0; i < 100 * MR_GIB / PAGE; i++)
        if (i % 4)
            mr_history_set(&history, BASE + i * PAGE, out);
        else
            mr_history_strike(&history, BASE + i * PAGE);
    assert_int_equal(mr_history_end_round(&history), 0);
    assert_in_range(malloc_bytes() - before, MR_MIB, 7 * MR_MIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hot_page_rests_longer_each_time),
        cmocka_unit_test(heap_that_is_back_within_its_trial_rests_longer),
        cmocka_unit_test(a_page_that_is_seldom_read_never_rests_for_long),
        cmocka_unit_test(clearing_the_strikes_makes_hot_pages_due_and_keeps_the_rest),
        cmocka_unit_test(a_page_that_was_passed_over_earns_no_strike),
        cmocka_unit_test(every_mix_of_pages_reads_back),
        cmocka_unit_test(a_forgotten_block_is_dropped),
        cmocka_unit_test(a_mixed_100_gib_takes_under_7_mib),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
