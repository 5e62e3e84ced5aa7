#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/arena.h"

static void strings_stay_put_and_memory_is_used_again(void **state)
{
    enum {
        COUNT = 3000
    };
    MR_CLEANUP(mr_arena_free) struct mr_arena arena = {0};
    static const char *strings[COUNT];

    (void)state;
    for (int i = 0; i < COUNT; i++)
        strings[i] = mr_arena_format(&arena, "%*d", i == 5 ? 100000 : 20, i);
    for (int i = 0; i < COUNT; i++)
        assert_int_equal(strtol(strings[i], NULL, 10), i);

    mr_arena_reset(&arena);
    for (int i = 0; i < COUNT; i++)
        assert_ptr_equal(mr_arena_format(&arena, "%*d", i == 5 ? 100000 : 20, i), strings[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(strings_stay_put_and_memory_is_used_again),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
