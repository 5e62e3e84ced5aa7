#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/units.h"
#include "model/snapshot.h"

static uint64_t anon_swap_of(struct mr_mapping mapping)
{
    struct mr_totals totals;

    mr_totals_of_space(&totals, &(struct mr_space){.items = &mapping, .count = 1});
    return totals.metrics[MR_ANON_SWAP];
}

static void anonymous_pages_shared_by_fork_count_by_their_share(void **state)
{
    (void)state;
    assert_int_equal(anon_swap_of((struct mr_mapping){.rss = 8 * MR_MIB,
                                                      .anonymous = 8 * MR_MIB,
                                                      .pss = 2 * MR_MIB,
                                                      .flags = MR_MAP_SHARES_ANON,
                                                      .swap = 4 * MR_MIB,
                                                      .swap_pss = MR_MIB}),
                     3 * MR_MIB);
}

static void a_files_private_copies_count_and_its_pages_do_not(void **state)
{
    (void)state;
    assert_int_equal(
        anon_swap_of((struct mr_mapping){
            .rss = 8 * MR_MIB, .anonymous = 2 * MR_MIB, .pss = 5 * MR_MIB, .uss = 2 * MR_MIB}),
        2 * MR_MIB);
}

static void shared_copies_among_a_files_pages_need_the_rollup(void **state)
{
    (void)state;
    assert_true(anon_swap_of((struct mr_mapping){.rss = 8 * MR_MIB,
                                                 .anonymous = 4 * MR_MIB,
                                                 .pss = 4 * MR_MIB,
                                                 .flags = MR_MAP_SHARES_ANON}) == MR_ABSENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(anonymous_pages_shared_by_fork_count_by_their_share),
        cmocka_unit_test(a_files_private_copies_count_and_its_pages_do_not),
        cmocka_unit_test(shared_copies_among_a_files_pages_need_the_rollup),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
