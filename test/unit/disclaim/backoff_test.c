#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "disclaim/periodic/backoff.h"

#define BIT(category) (UINT32_C(1) << (category))

static const struct mr_layout native = {.runtime = MR_RUNTIME_NATIVE};
static const struct mr_layout v8 = {.runtime = MR_RUNTIME_V8};

/* A letter a round: '!' has many major faults, and becomes 'H' if it is held. */
static void assert_holds(const char *faults, bool swept, const char *expected)
{
    struct mr_backoff backoff = {0};
    char held[64] = "";

    for (size_t i = 0; faults[i]; i++) {
        held[i] = mr_backoff_holds(&backoff, faults[i] == '!' ? 500 : 50) ? 'H' : '.';
        mr_backoff_learn(&backoff, &(struct mr_round){0}, swept);
    }
    assert_string_equal(held, expected);
}

static void faults_while_learning_and_single_bursts_are_excused(void **state)
{
    (void)state;
    assert_holds("!!!!!.!!.", true, ".........");
    assert_holds("!!!!!!!!!!!!!!!!!!!!", false, "..................HH");
}

static void a_hold_doubles_while_faults_stay_high(void **state)
{
    (void)state;
    assert_holds("...!!!....", true, ".....HH...");
    assert_holds("...!!!!!......", true, ".....HHHHHH...");
}

static void the_heap_goes_only_by_name(void **state)
{
    const struct mr_backoff fresh = {0};
    const struct mr_disclaim_options all = {.all = true};
    const struct mr_disclaim_options named = {.automatic = true, .categories = BIT(MR_HEAP)};

    (void)state;
    assert_int_equal(mr_backoff_categories(&fresh, &all, &native) &
                         (BIT(MR_HEAP) | BIT(MR_UNKNOWN)),
                     BIT(MR_UNKNOWN));
    assert_int_equal(mr_backoff_categories(&fresh, &all, &v8) & (BIT(MR_HEAP) | BIT(MR_UNKNOWN)),
                     0);
    assert_int_equal(mr_backoff_categories(&fresh, &named, &v8) &
                         (BIT(MR_HEAP) | BIT(MR_GC_DATA) | BIT(MR_JIT_DATA)),
                     BIT(MR_HEAP) | BIT(MR_JIT_DATA));
}

static void unknown_stays_where_it_may_be_a_heap(void **state)
{
    static const struct mr_layout go = {.runtime = MR_RUNTIME_NATIVE, .reserved[MR_HEAP] = MR_GIB};
    static const struct mr_layout ruby = {.runtime = MR_RUNTIME_NATIVE,
                                          .unrecognised[MR_HEAP] = true};
    const struct mr_backoff fresh = {0};
    const struct mr_disclaim_options all = {.all = true}, automatic = {.automatic = true};
    const struct mr_disclaim_options named = {.automatic = true, .categories = BIT(MR_UNKNOWN)};

    (void)state;
    assert_false(mr_backoff_categories(&fresh, &automatic, &native) & BIT(MR_UNKNOWN));
    assert_false(mr_backoff_categories(&fresh, &all, &go) & BIT(MR_UNKNOWN));
    assert_false(mr_backoff_categories(&fresh, &all, &ruby) & BIT(MR_UNKNOWN));
    assert_true(mr_backoff_categories(&fresh, &named, &ruby) & BIT(MR_UNKNOWN));
}

static void auto_drops_what_came_back_once_all_has_had_its_turn(void **state)
{
    const struct mr_disclaim_options options = {.automatic = true};
    const uint32_t both = BIT(MR_JIT_DATA) | BIT(MR_LIBRARIES);
    const struct mr_round round = {
        .paged_out = {[MR_JIT_DATA] = 10 * MR_MIB, [MR_LIBRARIES] = 10 * MR_MIB},
        .refaulted = {[MR_JIT_DATA] = 10 * MR_MIB, [MR_LIBRARIES] = 5 * MR_MIB},
    };
    struct mr_backoff backoff = {0};

    (void)state;
    mr_backoff_learn(&backoff, &round, false);
    assert_int_equal(mr_backoff_categories(&backoff, &options, &v8) & both, both);
    mr_backoff_learn(&backoff, &round, true);
    assert_int_equal(mr_backoff_categories(&backoff, &options, &v8) & both, BIT(MR_LIBRARIES));
    for (int i = 0; i < 256; i++)
        assert_false(mr_backoff_holds(&backoff, 0));
    assert_int_equal(mr_backoff_categories(&backoff, &options, &v8) & both, both);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(faults_while_learning_and_single_bursts_are_excused),
        cmocka_unit_test(a_hold_doubles_while_faults_stay_high),
        cmocka_unit_test(the_heap_goes_only_by_name),
        cmocka_unit_test(unknown_stays_where_it_may_be_a_heap),
        cmocka_unit_test(auto_drops_what_came_back_once_all_has_had_its_turn),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
