#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>

#include "base/clock.h"
#include "base/macros.h"
#include "base/units.h"

static void sizes_are_powers_of_1024(void **state)
{
    static const struct {
        const char *text;
        uint64_t bytes;
    } cases[] = {
        {"4096", 4096},
        {"512M", 512 * MR_MIB},
        {"512MiB", 512 * MR_MIB},
        {"512mb", 512 * MR_MIB},
        {"1.5G", 1536 * MR_MIB},
        {" 8 kB ", 8192},
        {"0", 0},
    };
    static const char *const bad[] = {"",     "M",  "-1",  "1e3", "0x10",
                                      "1,5G", "1i", "5MM", "nan", "."};
    uint64_t bytes;

    (void)state;
    for (size_t i = 0; i < MR_COUNT_OF(cases); i++) {
        assert_int_equal(mr_units_parse_size(cases[i].text, &bytes), 0);
        assert_int_equal(bytes, cases[i].bytes);
    }
    for (size_t i = 0; i < MR_COUNT_OF(bad); i++)
        assert_int_equal(mr_units_parse_size(bad[i], &bytes), -EINVAL);
    assert_int_equal(mr_units_parse_size("99999999999T", &bytes), -ERANGE);
}

static void durations_add_their_parts(void **state)
{
    static const struct {
        const char *text;
        int64_t ms;
    } cases[] = {
        {"250ms", 250},   {"1s", 1000}, {"1.5m", 90000}, {"2h", 7200000},
        {"1m30s", 90000}, {"2", 2000},  {".5", 500},     {"5MIN", 300000},
    };
    static const char *const bad[] = {"", "s", "1m30", "-1s", "1x", "inf", "1ss"};
    int64_t ns;

    (void)state;
    for (size_t i = 0; i < MR_COUNT_OF(cases); i++) {
        assert_int_equal(mr_units_parse_duration(cases[i].text, &ns), 0);
        assert_int_equal(ns, cases[i].ms * MR_MILLISECOND);
    }
    for (size_t i = 0; i < MR_COUNT_OF(bad); i++)
        assert_int_equal(mr_units_parse_duration(bad[i], &ns), -EINVAL);
    assert_int_equal(mr_units_parse_duration("99999999h", &ns), -ERANGE);
}

static void counts_do_not_wrap(void **state)
{
    uint64_t count;

    (void)state;
    assert_int_equal(mr_units_parse_count("18446744073709551615", &count), 0);
    assert_true(count == UINT64_MAX);
    assert_int_equal(mr_units_parse_count("18446744073709551616", &count), -ERANGE);
    assert_int_equal(mr_units_parse_count("12a", &count), -EINVAL);
}

static void rounding_moves_to_the_next_unit(void **state)
{
    (void)state;
    assert_string_equal(mr_units_size(1023).text, "1023 B");
    assert_string_equal(mr_units_size(MR_MIB - 1).text, "1.0 MiB");
    assert_string_equal(mr_units_size(1536 * MR_MIB).text, "1.50 GiB");
    assert_string_equal(mr_units_size(MR_ABSENT).text, "-");
    assert_string_equal(mr_units_duration(250 * MR_MILLISECOND).text, "250 ms");
    assert_string_equal(mr_units_duration(MR_SECOND - 1).text, "1 s");
    assert_string_equal(mr_units_duration(60 * MR_SECOND - 1).text, "1m00s");
    assert_string_equal(mr_units_duration(11100 * MR_SECOND).text, "3h05m");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_powers_of_1024),
        cmocka_unit_test(durations_add_their_parts),
        cmocka_unit_test(counts_do_not_wrap),
        cmocka_unit_test(rounding_moves_to_the_next_unit),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
