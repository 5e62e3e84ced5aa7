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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(strings_stay_put_and_memory_is_used_again),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
