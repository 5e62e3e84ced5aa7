#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/clock.h"
#include "disclaim/periodic/policy.h"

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
        cmocka_unit_test(a_round_ends_when_it_lacks_bytes_or_cpu_time_or_is_interrupted),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
