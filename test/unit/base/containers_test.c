#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "base/containers.h"

/* One of them is longer than the arena's largest block. */
static const char *copy_number(struct mr_arena *arena, int number)
{
    static char text[100001];
    const int length = snprintf(text, sizeof(text), "%*d", number == 5 ? 100000 : 20, number);

    return mr_arena_copy(arena, text, (size_t)length);
}

static void strings_stay_put_and_memory_is_used_again(void **state)
{
    enum {
        COUNT = 3000
    };
    MR_CLEANUP(mr_arena_free) struct mr_arena arena = {0};
    static const char *strings[COUNT];

    (void)state;
    for (int i = 0; i < COUNT; i++)
        strings[i] = copy_number(&arena, i);
    for (int i = 0; i < COUNT; i++)
        assert_int_equal(strtol(strings[i], NULL, 10), i);

    mr_arena_reset(&arena);
    for (int i = 0; i < COUNT; i++)
        assert_ptr_equal(copy_number(&arena, i), strings[i]);
}

static void a_search_finds_the_first_item_that_meets_the_condition(void **state)
{
    static const int numbers[] = {1, 3, 3, 3, 5, 8, 8};

    (void)state;
    for (size_t count = 0; count <= MR_COUNT_OF(numbers); count++) {
        const struct {
            const int *items;
            size_t count;
        } array = {count > 0 ? numbers : NULL, count};

        for (int least = 0; least <= 9; least++) {
            size_t first = 0;

            while (first < count && numbers[first] < least)
                first++;
            assert_int_equal(MR_SEEK(number, &array, *number >= least), first);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(strings_stay_put_and_memory_is_used_again),
        cmocka_unit_test(a_search_finds_the_first_item_that_meets_the_condition),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
