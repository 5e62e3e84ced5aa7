#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/clock.h"
#include "disclaim/periodic/policy.h"

#define BIT(category) (UINT32_C(1) << (category))
#define PAGE UINT64_C(4096)

static const struct mr_layout native = {.runtime = MR_RUNTIME_NATIVE};
static const struct mr_layout v8 = {.runtime = MR_RUNTIME_V8};
static const struct mr_policy busy, idle = {.is_idle = true};
static const struct mr_disclaim_options all = {.all = true}, automatic = {.automatic = true};

/* A letter a round: '!' is a fifth of a core and '.' a thousandth. In the result, 'I' is idle. */
static void assert_idle(const char *load, int64_t period, const char *expected)
{
    struct mr_policy policy = {0};
    char idleness[64] = "";
    int64_t cpu = 0;

    for (size_t i = 0; load[i]; i++) {
        const bool was_idle = policy.is_idle;

        cpu += period / (load[i] == '!' ? 5 : 1000);
        const bool became_idle = mr_policy_begin_round(&policy, (int64_t)(i + 1) * period, cpu);

        assert_int_equal(became_idle, policy.is_idle && !was_idle);
        idleness[i] = policy.is_idle ? 'I' : '.';
    }
    assert_string_equal(idleness, expected);
}

static void a_process_is_idle_after_ten_quiet_seconds_and_busy_after_one_round(void **state)
{
    (void)state;
    assert_idle("!!...!!.!..", 5 * MR_SECOND, "...II.....I");
    assert_idle("...!..", 5 * MR_SECOND, "..I.II");
    assert_idle("............!", MR_SECOND, "..........II.");
    assert_idle("..!.", 60 * MR_SECOND, ".I.I");
}

static void auto_takes_only_the_old_generation_of_a_busy_process(void **state)
{
    const struct mr_disclaim_options named = {.categories = BIT(MR_HEAP)};

    (void)state;
    assert_int_equal(mr_policy_of_category(&busy, &automatic, &v8, MR_HEAP), MR_SKIP_NONE);
    assert_int_equal(mr_policy_of_category(&busy, &all, &v8, MR_HEAP), MR_SKIP_NOT_SELECTED);
    assert_int_equal(mr_policy_of_category(&busy, &automatic, &v8, MR_GC_DATA), MR_SKIP_COLLECTOR);
    assert_int_equal(mr_policy_of_category(&idle, &automatic, &v8, MR_GC_DATA), MR_SKIP_NONE);
    assert_int_equal(mr_policy_of_generation(&busy, &automatic, MR_GENERATION_OLD), MR_SKIP_NONE);
    assert_int_equal(mr_policy_of_generation(&busy, &automatic, MR_GENERATION_YOUNG),
                     MR_SKIP_YOUNG_HEAP);
    assert_int_equal(mr_policy_of_generation(&busy, &automatic, MR_GENERATION_UNKNOWN),
                     MR_SKIP_COLLECTOR);
    assert_int_equal(mr_policy_of_generation(&idle, &automatic, MR_GENERATION_YOUNG), MR_SKIP_NONE);
    assert_int_equal(mr_policy_of_generation(&busy, &named, MR_GENERATION_YOUNG), MR_SKIP_NONE);
}

static bool takes_unknown(const struct mr_disclaim_options *options, const struct mr_layout *layout)
{
    return mr_policy_of_category(&idle, options, layout, MR_UNKNOWN) == MR_SKIP_NONE;
}

static void auto_splits_the_huge_pages_of_an_idle_runtime_only(void **state)
{
    const struct mr_disclaim_options splitting = {.all = true, .split_huge = true};

    (void)state;
    assert_true(mr_policy_splits_huge(&idle, &automatic, &v8));
    assert_false(mr_policy_splits_huge(&busy, &automatic, &v8));
    assert_false(mr_policy_splits_huge(&idle, &automatic, &native));
    assert_false(mr_policy_splits_huge(&idle, &all, &v8));
    assert_true(mr_policy_splits_huge(&busy, &splitting, &native));
}

static void unknown_stays_where_it_may_be_a_heap(void **state)
{
    static const struct mr_layout go = {.runtime = MR_RUNTIME_NATIVE, .reserved[MR_HEAP] = MR_GIB};
    static const struct mr_layout ruby = {.runtime = MR_RUNTIME_NATIVE,
                                          .unrecognised[MR_HEAP] = true};
    const struct mr_disclaim_options named = {.automatic = true, .categories = BIT(MR_UNKNOWN)};

    (void)state;
    assert_true(takes_unknown(&all, &native));
    assert_false(takes_unknown(&automatic, &native));
    assert_false(takes_unknown(&all, &v8));
    assert_false(takes_unknown(&all, &go));
    assert_false(takes_unknown(&all, &ruby));
    assert_true(takes_unknown(&named, &ruby));
}

static void auto_drops_what_came_back_once_all_has_had_its_turn(void **state)
{
    const struct mr_round round = {
        .paged_out = {[MR_JIT_DATA] = 10 * MR_MIB, [MR_LIBRARIES] = 10 * MR_MIB},
        .refaulted = {[MR_JIT_DATA] = 10 * MR_MIB, [MR_LIBRARIES] = 5 * MR_MIB},
    };
    struct mr_policy policy = {0};

    (void)state;
    mr_policy_end_round(&policy, &round, false);
    assert_int_equal(mr_policy_of_category(&policy, &automatic, &v8, MR_JIT_DATA), MR_SKIP_NONE);
    mr_policy_end_round(&policy, &round, true);
    assert_int_equal(mr_policy_of_category(&policy, &automatic, &v8, MR_JIT_DATA), MR_SKIP_IN_USE);
    assert_int_equal(mr_policy_of_category(&policy, &automatic, &v8, MR_LIBRARIES), MR_SKIP_NONE);

    struct mr_policy rested = policy;

    for (int64_t i = 1; i <= 256; i++)
        assert_false(mr_policy_begin_round(&policy, i * MR_SECOND, i * MR_SECOND));
    assert_int_equal(mr_policy_of_category(&policy, &automatic, &v8, MR_JIT_DATA), MR_SKIP_NONE);

    assert_false(mr_policy_begin_round(&rested, 0, 0));
    assert_true(mr_policy_begin_round(&rested, 20 * MR_SECOND, 0));
    assert_int_equal(mr_policy_of_category(&rested, &automatic, &v8, MR_JIT_DATA), MR_SKIP_NONE);
}

static void a_page_that_two_generations_share_is_of_neither(void **state)
{
    struct mr_span old[] = {{2 * PAGE, 4 * PAGE + 8}, {9 * PAGE + 8, 9 * PAGE + 16}};
    struct mr_span young[] = {{4 * PAGE + 8, 7 * PAGE}, {10 * PAGE, 20 * PAGE}};
    const struct mr_layout layout = {.old_generation = {.items = old, .count = 2},
                                     .young_generation = {.items = young, .count = 2}};
    char found[16] = "";

    (void)state;
    for (struct mr_span span = {0, 12 * PAGE}; span.start < span.end; span.end = 12 * PAGE) {
        const enum mr_generation generation = mr_generation_at(&layout, PAGE, &span);

        assert_true(span.end > span.start);
        for (; span.start < span.end; span.start += PAGE)
            found[span.start / PAGE] = "-yo"[generation];
    }
    assert_string_equal(found, "--oo-yy---yy");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_process_is_idle_after_ten_quiet_seconds_and_busy_after_one_round),
        cmocka_unit_test(auto_takes_only_the_old_generation_of_a_busy_process),
        cmocka_unit_test(auto_splits_the_huge_pages_of_an_idle_runtime_only),
        cmocka_unit_test(unknown_stays_where_it_may_be_a_heap),
        cmocka_unit_test(auto_drops_what_came_back_once_all_has_had_its_turn),
        cmocka_unit_test(a_page_that_two_generations_share_is_of_neither),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
