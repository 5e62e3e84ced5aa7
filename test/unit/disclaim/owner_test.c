#include "disclaim/owner/owner.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void a_name_may_lack_its_suffix_or_be_a_glob(void **state)
{
    static const struct {
        const char *typed, *library;
        bool matches;
    } cases[] = {
        {"libz.so.1", "libz.so.1", true},
        {"libz.so", "libz.so.1", true},
        {"libz", "libz.so.1", true},
        {"libz.so.1.3", "libz.so.1", true},
        {"/lib/libz.so.1", "libz.so.1", true},
        {"libz*", "libzip.so", true},
        {"lib?.so", "libz.so.1", true},
        {"java", "java", true},
        {"libstdc++", "libstdc++.so.6", true},
        {MR_COUNTS_NO_LIBRARY, MR_COUNTS_NO_LIBRARY, true},
        {"libz", "libzip.so", false},
        {"libz.s", "libz.so", false},
        {"libz.so.1", "libz.so.12", false},
        {"libz.so.2", "libz.so.1", false},
        {"libpython3", "libpython3.11.so.1", false},
        {"java.so", "java", false},
        {"libsox", "libsox.sound.so", false},
    };

    (void)state;
    for (size_t i = 0; i < MR_COUNT_OF(cases); i++)
        if (mr_owner_name_matches(cases[i].typed, cases[i].library) != cases[i].matches)
            fail_msg("'%s' and '%s'", cases[i].typed, cases[i].library);
}

static void names_are_bounded(void **state)
{
    struct mr_owner_names names = {0};

    (void)state;
    for (int i = 0; i < MR_OWNER_NAMES_MAX; i++)
        assert_int_equal(mr_owner_names_add(&names, "libz", NULL), 0);
    assert_true(mr_owner_names_add(&names, "libz", NULL) < 0);
    assert_null(mr_owner_names_missing(&names, UINT32_MAX));
    assert_non_null(mr_owner_names_missing(&names, UINT32_MAX >> 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_may_lack_its_suffix_or_be_a_glob),
        cmocka_unit_test(names_are_bounded),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
