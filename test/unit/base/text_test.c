#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/input/names.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"

#define REPLACEMENT "\xef\xbf\xbd"

static void check(void (*convert)(struct mr_buffer *, const char *), const char *text,
                  const char *wanted)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer out = {0};

    convert(&out, text);
    assert_string_equal(mr_buffer_text(&out), wanted);
}

static void repair_keeps_valid_text_only(void **state)
{
    (void)state;
    check(mr_text_repair, "", "");
    check(mr_text_repair, "gr\xc3\xbcn \xf0\x9f\x98\x80\n", "gr\xc3\xbcn \xf0\x9f\x98\x80\n");
    check(mr_text_repair, "a\xffz\xc3", "a" REPLACEMENT "z" REPLACEMENT);
    check(mr_text_repair, "\xc0\xaf", REPLACEMENT REPLACEMENT);                 /* overlong */
    check(mr_text_repair, "\xed\xa0\x80", REPLACEMENT REPLACEMENT REPLACEMENT); /* a surrogate */
}

static void escape_leaves_nothing_for_a_terminal_to_obey(void **state)
{
    (void)state;
    check(mr_text_escape, "\x1b[2J\n\xc3\xbc", "\\x1b[2J\\x0a\xc3\xbc");
    check(mr_text_escape, "\xc2\x9b", "\\xc2\\x9b");
    check(mr_text_escape, "\xe2\x80\x8f", "\\xe2\\x80\\x8f");
}

static void json_has_exact_integers_and_valid_text(void **state)
{
    MR_CLEANUP(mr_json_freep) cJSON *root = cJSON_CreateArray();
    MR_CLEANUP(mr_buffer_free) struct mr_buffer out = {0};

    (void)state;
    mr_json_bytes(root, NULL, (UINT64_C(1) << 60) + 1);
    mr_json_bytes(root, NULL, MR_ABSENT);
    mr_json_string(root, NULL, "\xff\"");
    mr_json_address(root, NULL, UINT64_C(0xffffffffff600000));
    mr_json_number(root, NULL, -0.0);
    assert_int_equal(mr_json_print(&out, root, false), 0);
    assert_string_equal(out.data, "[1152921504606846977,null,\"" REPLACEMENT
                                  "\\\"\",\"0xffffffffff600000\",0]\n");
}

static void assert_refused(const char *typed, const char *wanted)
{
    static const char *const names[] = {"heap", "jit_data", "--interval"};
    struct mr_error error;

    assert_int_equal(mr_names_choose(typed, "name", names, MR_COUNT_OF(names), &error), -EINVAL);
    assert_string_equal(strchr(error.message, ':'), wanted);
}

static void a_mistyped_name_gets_the_nearest_or_the_list(void **state)
{
    (void)state;
    assert_refused("haep", ": did you mean 'heap'?");
    assert_refused("JIT", ": did you mean 'jit_data'?");
    assert_refused("-i", ": did you mean '--interval'?");
    assert_refused("stack", ": the choices are heap, jit_data, --interval");
    assert_refused("a name that is longer than any that is compared",
                   ": the choices are heap, jit_data, --interval");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(repair_keeps_valid_text_only),
        cmocka_unit_test(escape_leaves_nothing_for_a_terminal_to_obey),
        cmocka_unit_test(json_has_exact_integers_and_valid_text),
        cmocka_unit_test(a_mistyped_name_gets_the_nearest_or_the_list),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
