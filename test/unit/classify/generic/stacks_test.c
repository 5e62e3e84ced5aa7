#include "classify/fake_target.h"

#include "base/macros.h"

#define SIZE (MR_MIB + FAKE_PAGE)

/* On arm64 the thread's local storage lies above its structure. */
#ifdef __aarch64__
#define ABOVE_STRUCTURE 0x1100
#else
#define ABOVE_STRUCTURE 0
#endif

/* Writes the thread structure where glibc 2.36 has it, and returns the robust list's address. */
static uint64_t put_structure(struct fake_target *target, uint64_t base, uint64_t guard)
{
    const uint64_t structure = base + SIZE - ABOVE_STRUCTURE - 0x940;
    const uint64_t block[] = {base, SIZE, guard};

    fake_write(target, structure + 0x690, block, sizeof(block));
    return structure + 0x2e0;
}

#define EXITING 0x10
#define RELEASED 0x20

/* Says how the thread ended, and whether its structure is in a list, here of itself alone. */
static void put_state(struct fake_target *target, uint64_t robust_list, uint32_t state, bool listed)
{
    const uint64_t node = robust_list - 32;
    const uint64_t words[] = {node, listed ? node : 0, 0, robust_list, robust_list};

    fake_write(target, node, words, sizeof(words));
    fake_write(target, robust_list + 40, &state, sizeof(state));
}

static void map_guarded(struct fake_target *target, uint64_t base, unsigned flags)
{
    fake_map(target, base, FAKE_PAGE, flags, "");
    fake_map(target, base + FAKE_PAGE, SIZE - FAKE_PAGE, FAKE_RW | flags, "");
}

static void stack_inside_other_memory_is_exact_to_the_byte(void **state)
{
    struct fake_target *target = *state;
    const uint64_t base = FAKE_BASE + 16;

    fake_map(target, FAKE_BASE, 4 * MR_MIB, FAKE_RW, "");
    fake_touch(target, FAKE_BASE, FAKE_PAGE);
    fake_touch(target, FAKE_BASE + SIZE - 2 * FAKE_PAGE, 2 * FAKE_PAGE);
    fake_thread(target, 42, "main", 0);
    fake_thread(target, 43, "worker", put_structure(target, base, 0));
    fake_classify(target, true);

    const struct mr_range *stack = fake_range_at(target, base);
    assert_int_equal(stack->start, base);
    assert_int_equal(stack->end, base + SIZE);
    assert_string_equal(stack->label, "worker");
    assert_int_equal(stack->usage.rss, 3 * FAKE_PAGE - 16);

    fake_classify(target, false);
    assert_int_equal(fake_rss(target, MR_THREAD_STACKS) % MR_KIB, 0);
}

static void stack_stays_known_in_swap(void **state)
{
    struct fake_target *target = *state;

    map_guarded(target, FAKE_BASE, 0);
    fake_thread(target, 42, "worker", put_structure(target, FAKE_BASE, FAKE_PAGE));
    fake_classify(target, false);
    fake_swap_out(target, FAKE_BASE + MR_MIB, FAKE_PAGE);
    fake_classify(target, false);
    assert_int_equal(target->reads, 0);
    assert_int_equal(target->layout.categories[MR_THREAD_STACKS].swap, FAKE_PAGE);
}

static void cached_stack_needs_its_structure(void **state)
{
    struct fake_target *target = *state;

    map_guarded(target, FAKE_BASE, 0);
    put_state(target, put_structure(target, FAKE_BASE, FAKE_PAGE), EXITING | RELEASED, true);
    map_guarded(target, FAKE_BASE + MR_GIB, 0);
    fake_classify(target, true);
    assert_string_equal(fake_range_at(target, FAKE_BASE)->label, "cached stack");
    assert_int_equal(target->layout.reserved[MR_THREAD_STACKS], SIZE);
}

static void label_says_what_became_of_the_thread(void **state)
{
    static const struct {
        uint32_t state;
        bool listed;
        const char *label;
    } cases[] = {
        {EXITING, true, "ended, not joined"},
        {EXITING | RELEASED, true, "cached stack"},
        {EXITING | RELEASED, false, ""}, /* the program supplied it, and has it back */
        {0, true, ""},                   /* it runs, and its robust list was refused */
    };
    struct fake_target *target = *state;

    map_guarded(target, FAKE_BASE, 0);
    for (size_t i = 0; i < MR_COUNT_OF(cases); i++) {
        put_state(target, put_structure(target, FAKE_BASE, FAKE_PAGE), cases[i].state,
                  cases[i].listed);
        fake_classify(target, true);
        assert_int_equal(target->layout.reserved[MR_THREAD_STACKS], SIZE);
        assert_string_equal(fake_range_at(target, FAKE_BASE)->label, cases[i].label);
    }
}

static void stacks_with_guard_regions_share_a_mapping(void **state)
{
    struct fake_target *target = *state;
    const uint64_t buffer = 5 * FAKE_PAGE;
    const uint64_t first = FAKE_BASE + buffer;

    fake_map(target, FAKE_BASE, buffer + 3 * SIZE,
             FAKE_RW | MR_MAP_NOHUGEPAGE | MR_MAP_GUARD_REGIONS, "");
    put_state(target, put_structure(target, first, FAKE_PAGE), EXITING | RELEASED, true);
    fake_thread(target, 42, "worker", put_structure(target, first + SIZE, FAKE_PAGE));
    put_state(target, put_structure(target, first + 2 * SIZE, FAKE_PAGE), EXITING, true);
    fake_classify(target, true);
    assert_int_equal(target->layout.reserved[MR_THREAD_STACKS], 3 * SIZE);
    assert_string_equal(fake_range_at(target, first)->label, "cached stack");
    assert_string_equal(fake_range_at(target, first + SIZE)->label, "worker");
    assert_string_equal(fake_range_at(target, first + 2 * SIZE)->label, "ended, not joined");
}

static void saved_guard_regions_show_in_a_flag_or_in_the_size(void **state)
{
    struct fake_target *target = *state;
    const unsigned flags = FAKE_RW | MR_MAP_NOHUGEPAGE;

    fake_map(target, FAKE_BASE, 77 * FAKE_PAGE, flags | MR_MAP_GUARD_REGIONS, "");
    fake_map(target, FAKE_BASE + MR_GIB, 3 * SIZE, flags, "");
    fake_map(target, FAKE_BASE + 2 * MR_GIB, 4 * MR_MIB, flags, "");
    fake_map(target, FAKE_BASE + 3 * MR_GIB, SIZE, FAKE_RW | MR_MAP_GUARD_REGIONS, "");
    target->saved = true;
    fake_classify(target, true);
    assert_int_equal(target->layout.reserved[MR_THREAD_STACKS], 77 * FAKE_PAGE + 3 * SIZE);
}

static void guard_page_does_not_make_a_named_or_filled_mapping_a_stack(void **state)
{
    struct fake_target *target = *state;
    const char *const names[] = {"", "[anon:buffer]", ""};
    const uint64_t touched[] = {FAKE_PAGE, FAKE_PAGE, 8 * MR_MIB};

    for (size_t i = 0; i < MR_COUNT_OF(names); i++) {
        const uint64_t start = FAKE_BASE + i * MR_GIB + FAKE_PAGE;

        fake_map(target, start - FAKE_PAGE, FAKE_PAGE, 0, "");
        fake_map(target, start, 8 * MR_MIB, FAKE_RW, names[i]);
        fake_touch(target, start + 8 * MR_MIB - touched[i], touched[i]);
    }
    target->saved = true;
    fake_classify(target, true);
    assert_int_equal(fake_rss(target, MR_THREAD_STACKS), FAKE_PAGE);
}

static void unreadable_target_gets_shapes_and_a_warning(void **state)
{
    struct fake_target *target = *state;

    map_guarded(target, FAKE_BASE, MR_MAP_NOHUGEPAGE);
    map_guarded(target, FAKE_BASE + MR_GIB, 0);
    map_guarded(target, FAKE_BASE + 2 * MR_GIB, MR_MAP_NOHUGEPAGE | MR_MAP_DONTFORK);
    target->access.readable = false;
    fake_classify(target, true);
    assert_int_equal(fake_range_at(target, FAKE_BASE)->evidence, MR_EVIDENCE_SHAPE);
    assert_int_equal(target->layout.reserved[MR_THREAD_STACKS], SIZE);
    assert_true(fake_has_warning(target, "memory_unreadable"));
}

static void old_kernel_has_only_sizes(void **state)
{
    struct fake_target *target = *state;

    map_guarded(target, FAKE_BASE, 0);
    fake_map(target, FAKE_BASE + MR_GIB, FAKE_PAGE, 0, "");
    fake_map(target, FAKE_BASE + MR_GIB + FAKE_PAGE, 77 * FAKE_PAGE, FAKE_RW, "");
    target->saved = true;
    fake_classify(target, true);
    assert_int_equal(target->layout.reserved[MR_THREAD_STACKS], SIZE);
    assert_false(fake_has_warning(target, "memory_unreadable"));
}

static void java_stacks_are_known_by_their_sizes(void **state)
{
    struct fake_target *target = *state;
    const uint64_t guard = MR_MAX(16 * MR_KIB, 3 * FAKE_PAGE);
    const uint64_t on_arm64 = (2040 * MR_KIB + FAKE_PAGE - 1) / FAKE_PAGE * FAKE_PAGE;

    fake_map(target, FAKE_BASE, guard, 0, "");
    fake_map(target, FAKE_BASE + guard, on_arm64 - guard, FAKE_RW, "");
    target->saved = true;
    fake_classify(target, true);
    assert_int_equal(target->layout.reserved[MR_THREAD_STACKS], on_arm64);
}

static void target_of_32_bits_is_not_read(void **state)
{
    struct fake_target *target = *state;

    map_guarded(target, 2 * MR_GIB, MR_MAP_NOHUGEPAGE);
    fake_classify(target, true);
    assert_int_equal(target->reads, 0);
    assert_int_equal(target->layout.reserved[MR_THREAD_STACKS], SIZE);
    assert_true(fake_has_warning(target, "32_bit_target"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FAKE_TEST(stack_inside_other_memory_is_exact_to_the_byte),
        FAKE_TEST(stack_stays_known_in_swap),
        FAKE_TEST(cached_stack_needs_its_structure),
        FAKE_TEST(label_says_what_became_of_the_thread),
        FAKE_TEST(stacks_with_guard_regions_share_a_mapping),
        FAKE_TEST(saved_guard_regions_show_in_a_flag_or_in_the_size),
        FAKE_TEST(guard_page_does_not_make_a_named_or_filled_mapping_a_stack),
        FAKE_TEST(unreadable_target_gets_shapes_and_a_warning),
        FAKE_TEST(old_kernel_has_only_sizes),
        FAKE_TEST(java_stacks_are_known_by_their_sizes),
        FAKE_TEST(target_of_32_bits_is_not_read),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
