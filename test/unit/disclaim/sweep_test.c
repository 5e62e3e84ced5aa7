#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <sys/mman.h>

#include "base/clock.h"
#include "disclaim/periodic/slice.h"
#include "disclaim/periodic/sweep.h"

static const struct mr_mapping walked = {
    .start = 0x10000, .end = 0x20000, .name = "", .flags = MR_MAP_READ | MR_MAP_WRITE};

static bool may_take(struct mr_mapping old, struct mr_mapping now)
{
    const struct mr_pick pick = {{0x14000, 0x18000}, &old, MR_UNKNOWN};

    return mr_sweep_finds_unchanged(&(struct mr_space){.items = &now, .count = 1}, &pick);
}

static void a_mapping_that_differs_in_any_way_is_left_alone(void **state)
{
    struct mr_mapping changed[] = {walked, walked, walked, walked, walked, walked, walked, walked};

    (void)state;
    assert_true(may_take(walked, walked));
    changed[0].start = 0x11000;
    changed[1].end = 0x30000;
    changed[2].start = 0x19000;
    changed[3].flags |= MR_MAP_SHARED;
    changed[4].flags |= MR_MAP_EXEC;
    changed[5].inode = 7;
    changed[6].offset = 0x1000;
    changed[7].name = "[anon:heap]";
    for (size_t i = 0; i < MR_COUNT_OF(changed); i++)
        assert_false(may_take(walked, changed[i]));
}

static void the_brk_heap_may_grow_and_not_shrink_past_the_pages(void **state)
{
    struct mr_mapping old = walked, now = walked;

    (void)state;
    old.name = now.name = "[heap]";
    now.end = 0x30000;
    assert_true(may_take(old, now));
    now.end = 0x16000;
    assert_false(may_take(old, now));
}

/* Sweeps one new page of our own, by a walk that ends just now and saw `name` there. */
static enum mr_page_state sweep_page_seen_as(const char *name)
{
    MR_CLEANUP(mr_process_close) struct mr_process self = MR_PROCESS_NONE;
    const size_t size = (size_t)sysconf(_SC_PAGESIZE);
    char *guarded = mmap(NULL, 3 * size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const uint64_t page = (uintptr_t)guarded + size;
    struct mr_mapping mapping = walked;
    struct mr_pick pick = {{page, page + size}, &mapping, MR_UNKNOWN};
    struct mr_swept_space space = {.process = &self, .history.page_size = size};
    struct mr_round_limits limits = {.bytes.rate = 1};
    struct mr_round round = {0};

    assert_int_equal(mprotect(guarded + size, size, PROT_READ | PROT_WRITE), 0);
    guarded[size] = 1;
    mapping.start = page;
    mapping.end = page + size;
    mapping.rss = size;
    mapping.name = name;
    assert_int_equal(mr_process_open(&self, getpid(), NULL), 0);
    assert_int_equal(mr_pagemap_open(&space.pagemap, &self), 0);

    struct mr_sweep sweep = {
        .space = &space,
        .walk_time = mr_clock_now(),
        .options = &(struct mr_disclaim_options){.rate = MR_GIB, .split_huge = true},
        .limits = &limits,
        .layout = &(struct mr_layout){0},
        .devices = &(struct mr_devices){.swap.major_fault = 1},
    };
    assert_int_equal(mr_sweep(&sweep, &(struct mr_picks){.items = &pick, .count = 1}, &round), 0);

    const enum mr_page_state state = mr_history_get(&space.history, page).state;

    mr_history_free(&space.history);
    mr_pagemap_close(&space.pagemap);
    munmap(guarded, 3 * size);
    return state;
}

/* The sweep's conditions have no swap, so a page that it tries is skipped. */
static void a_mapping_that_was_replaced_during_the_walk_is_not_tried(void **state)
{
    (void)state;
    assert_int_equal(sweep_page_seen_as(""), MR_PAGE_STATE_SKIPPED);
    assert_int_equal(sweep_page_seen_as("[anon:cache]"), MR_PAGE_STATE_IN);
}

static void a_round_ends_when_it_lacks_bytes_or_cpu_time_or_is_interrupted(void **state)
{
    struct mr_cpu_account account = {.balance = 3600 * MR_SECOND};
    struct mr_round_limits limits = {
        .bytes = {.rate = 1e-9, .time = mr_clock_now()}, .cpu = &account, .end = INT64_MAX};

    (void)state;
    assert_true(mr_round_limits_await(&limits, MR_SECOND));
    limits.end = mr_clock_now() + MR_MILLISECOND;
    assert_false(mr_round_limits_await(&limits, 7200 * MR_SECOND));

    limits.end = mr_clock_now() + 1000 * MR_SECOND;
    limits.bytes.tokens = -2000;
    assert_false(mr_round_limits_await(&limits, 0));
    limits.bytes.tokens = 0;
    limits.interrupted = true;
    assert_false(mr_round_limits_await(&limits, 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mapping_that_differs_in_any_way_is_left_alone),
        cmocka_unit_test(the_brk_heap_may_grow_and_not_shrink_past_the_pages),
        cmocka_unit_test(a_mapping_that_was_replaced_during_the_walk_is_not_tried),
        cmocka_unit_test(a_round_ends_when_it_lacks_bytes_or_cpu_time_or_is_interrupted),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
