/* The limits that every classifier's walks rely on. */
#include "classify/target/read.h"

#include "classify/fake_target.h"

/* Nodes are numbered from 1. The last one leads to `last_leads_to`. */
static struct mr_list_walk walk_list(struct mr_list_walk list, uint64_t length,
                                     uint64_t last_leads_to)
{
    for (uint64_t node = 1; mr_list_walk_next(&list, node);)
        node = node < length ? node + 1 : last_leads_to;
    return list;
}

static void a_list_ends_at_null_or_at_its_limit(void **state)
{
    (void)state;
    struct mr_list_walk list = walk_list((struct mr_list_walk){.limit = 5}, 5, 0);
    assert_true(list.count == 5 && !list.broken && !list.closed);

    list = walk_list((struct mr_list_walk){.limit = 5}, 6, 0);
    assert_true(list.count == 5 && list.broken);
}

static void any_cycle_is_noticed_within_three_rounds(void **state)
{
    (void)state;
    for (uint64_t length = 1; length <= 40; length++) {
        for (uint64_t back_to = 1; back_to <= length; back_to++) {
            const struct mr_list_walk list =
                walk_list((struct mr_list_walk){.limit = 1000}, length, back_to);

            assert_true(list.broken && !list.closed);
            assert_in_range(list.count, length, 3 * length);
        }
    }
}

static void a_ring_closes_only_at_its_first_node(void **state)
{
    const struct mr_list_walk empty = {.limit = 1000, .is_ring = true};

    (void)state;
    for (uint64_t leads_to = 0; leads_to <= 2; leads_to++) {
        const struct mr_list_walk ring = walk_list(empty, 7, leads_to);

        assert_int_equal(ring.closed, leads_to == 1);
        assert_int_equal(ring.broken, leads_to == 2);
    }
    assert_int_equal(walk_list(empty, 7, 1).count, 7);
}

static void no_read_reaches_the_target_past_the_limit(void **state)
{
    struct fake_target *target = *state;
    struct mr_classify_ctx ctx = {
        .space = &target->space, .target = &target->access, .readable = true};
    uint64_t word;

    fake_map(target, FAKE_BASE, FAKE_PAGE, FAKE_RW, "");
    mr_limit_reads(&ctx, 2);
    assert_true(mr_read_word(&ctx, FAKE_BASE, &word));
    assert_false(mr_read_word(&ctx, 8, &word));
    assert_int_equal(mr_read_resident(&ctx, FAKE_BASE, &word, sizeof(word)), -E2BIG);
    assert_int_equal(target->reads, 2);

    mr_limit_reads(&ctx, MR_NO_LIMIT);
    assert_true(mr_read_word(&ctx, FAKE_BASE, &word));
}

static void a_long_walk_waits_until_its_reads_are_paid_for(void **state)
{
    struct mr_classify_ctx ctx = {0};
    struct mr_long_walk walk = {0};
    char samples[13] = "";

    (void)state;
    for (size_t i = 0; i + 1 < sizeof(samples); i++) {
        ctx.thorough = i == 11;
        samples[i] = mr_long_walk_begin(&ctx, &walk) ? 'w' : '.';
        if (samples[i] == 'w') {
            ctx.reads += 150; /* three samples earn that */
            mr_long_walk_end(&ctx, &walk);
        }
    }
    assert_string_equal(samples, "wwww..w..w.w");
}

static void a_run_of_mappings_ends_at_a_hole_or_at_another_kind(void **state)
{
    struct fake_target *target = *state;
    const uint64_t page = FAKE_PAGE, base = FAKE_BASE;
    const struct mr_span runs[] = {{base, base + 2 * page},
                                   {base + 3 * page, base + 4 * page},
                                   {base + 5 * page, base + 6 * page}};
    struct mr_span run = {0};

    fake_map(target, base, page, FAKE_RW, "");
    fake_map(target, base + page, page, 0, "");
    fake_map(target, base + 2 * page, page, FAKE_RW, "/file");
    fake_map(target, base + 3 * page, page, FAKE_RW, "");
    fake_map(target, base + 5 * page, page, FAKE_RW, "");
    for (size_t i = 0; i < MR_COUNT_OF(runs); i++) {
        assert_true(mr_space_next_run(&target->space, &run, 0, mr_mapping_is_anonymous));
        assert_memory_equal(&run, &runs[i], sizeof(run));
        assert_true(mr_space_covers(&target->space, run, mr_mapping_is_anonymous));
        assert_false(mr_space_covers(&target->space, (struct mr_span){run.start, run.end + 1},
                                     mr_mapping_is_anonymous));
    }
    assert_false(mr_space_next_run(&target->space, &run, 0, mr_mapping_is_anonymous));
}

/* A node is a value and a link. Returns the sum of the values, or 0 if the walk fails. */
static uint64_t sum_list(struct fake_target *target, struct mr_vm_history *history, uint64_t node)
{
    static const struct mr_vm_field value = {.found = true};
    struct mr_classify_ctx ctx = {.space = &target->space,
                                  .target = &target->access,
                                  .readable = true,
                                  .read_limit = MR_NO_LIMIT};
    struct mr_vm_reader reader = {.ctx = &ctx, .fields = &value, .history = history};
    struct mr_vm_object object = {.length = 16};
    uint64_t sum = 0;

    for (; node != 0; node = mr_vm_word_at(&reader, node + 8)) {
        mr_vm_read_object(&reader, node, &object);
        sum += mr_vm_object_field(&reader, &object, 0, 0, 8);
    }
    mr_vm_history_end(history, !reader.failed);
    return reader.failed ? 0 : sum;
}

static void a_word_in_swap_is_as_it_was_last_read(void **state)
{
    MR_CLEANUP(mr_vm_history_free) struct mr_vm_history history = {0};
    struct fake_target *target = *state;
    uint64_t nodes[4];

    fake_map(target, FAKE_BASE, 4 * FAKE_PAGE, FAKE_RW, "");
    for (size_t i = 0; i < MR_COUNT_OF(nodes); i++) {
        nodes[i] = FAKE_BASE + i * FAKE_PAGE;
        fake_write(target, nodes[i], (uint64_t[]){1 << i, i > 0 ? nodes[i - 1] : 0}, 16);
    }
    assert_int_equal(sum_list(target, &history, nodes[2]), 7);

    /* Changes on both sides of the node in swap are seen, in any number of walks. */
    fake_swap_out(target, nodes[1], 1);
    fake_write_word(target, nodes[0], 100);
    assert_int_equal(sum_list(target, &history, nodes[2]), 106);
    assert_int_equal(sum_list(target, &history, nodes[3]), 114);

    /* A walk that fails loses nothing, and one that passes a node by forgets it. */
    assert_int_equal(sum_list(target, &history, nodes[1] + 64), 0);
    assert_int_equal(sum_list(target, &history, nodes[1]), 102);
    assert_int_equal(sum_list(target, &history, nodes[0]), 100);
    assert_int_equal(sum_list(target, &history, nodes[1]), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_list_ends_at_null_or_at_its_limit),
        cmocka_unit_test(any_cycle_is_noticed_within_three_rounds),
        cmocka_unit_test(a_ring_closes_only_at_its_first_node),
        FAKE_TEST(no_read_reaches_the_target_past_the_limit),
        cmocka_unit_test(a_long_walk_waits_until_its_reads_are_paid_for),
        FAKE_TEST(a_word_in_swap_is_as_it_was_last_read),
        FAKE_TEST(a_run_of_mappings_ends_at_a_hole_or_at_another_kind),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
