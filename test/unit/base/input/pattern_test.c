#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/input/pattern.h"

/* Joins up to `most` of the pieces, by a generator that gives the same in every run. */
static void compose(char *text, const char *const pieces[], size_t count, unsigned most)
{
    static uint64_t state;

    state = state * 6364136223846793005U + 1442695040888963407U;
    for (uint64_t left = 1 + (state >> 33) % most; left > 0; left--) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        text = stpcpy(text, pieces[(state >> 33) % count]);
    }
}

static void the_shortcuts_change_no_answer(void **state)
{
    static const char *const tokens[] = {
        "a",     "b",     "ab",   " ",   ".",   "\\.", "*", "+",    "?",     "{0}",
        "{1,2}", "(a|b)", "|",    "(",   ")",   "^",   "$", "[ab]", "[]|(]", "[^[:space:]]",
        "\\(",   "\\)",   "\\\\", "\\w", "\\<", "]",   "}"};
    static const char *const bytes[] = {"a", "b", "ab", " ", ".", "(", ")", "\\", "]", "}", "\xff"};
    unsigned matches = 0;

    (void)state;
    for (int i = 0; i < 6000; i++) {
        struct mr_pattern pattern;
        char text[128], line[32];
        regex_t plain;

        compose(text, tokens, MR_COUNT_OF(tokens), 6);
        if (mr_pattern_check(text, NULL) < 0)
            continue;
        mr_pattern_init(&pattern, text);
        assert_int_equal(regcomp(&plain, text, REG_EXTENDED | REG_NOSUB), 0);
        for (int j = 0; j < 12; j++) {
            compose(line, bytes, MR_COUNT_OF(bytes), 8);
            const int expected = regexec(&plain, line, 0, NULL, 0) == 0;

            if (mr_pattern_matches(&pattern, line) != expected)
                fail_msg("'%s' on '%s' should give %d", text, line, expected);
            matches += (unsigned)expected;
        }
        regfree(&plain);
        mr_pattern_release(&pattern);
    }
    assert_true(matches > 300);
}

static void what_a_group_would_change_is_refused(void **state)
{
    static char too_long[MR_PATTERN_BYTES_MAX + 2];

    (void)state;
    assert_int_equal(mr_pattern_check("a)b|c", NULL), -EINVAL);
    assert_int_equal(mr_pattern_check("[)]\\)[\\1]\\\\1", NULL), 0);
#ifdef __GLIBC__ /* to musl, \2 is a digit */
    assert_int_equal(mr_pattern_check("(a)(b)\\2", NULL), -EINVAL);
#endif
    memset(too_long, 'a', MR_PATTERN_BYTES_MAX + 1);
    assert_int_equal(mr_pattern_check(too_long, NULL), -EINVAL);
}

static void a_match_may_follow_a_newline(void **state)
{
    struct mr_pattern pattern;

    (void)state;
    mr_pattern_init(&pattern, "java .*api\\.jars?");
    assert_int_equal(mr_pattern_matches(&pattern, "java -jar web.jar"), 0);
    mr_pattern_release(&pattern);
    assert_int_equal(mr_pattern_matches(&pattern, "two\nlines java -jar api.jar"), 1);
    mr_pattern_release(&pattern);
}

static void a_line_without_the_plain_text_costs_no_compilation(void **state)
{
    static const char *const texts[] = {".*api\\.jar", "^node ", "apis? .*", "api[. ]"};

    (void)state;
    for (size_t i = 0; i < MR_COUNT_OF(texts); i++) {
        struct mr_pattern pattern;

        mr_pattern_init(&pattern, texts[i]);
        assert_int_equal(mr_pattern_matches(&pattern, "java -jar web.jar"), 0);
        assert_false(pattern.compiled);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_shortcuts_change_no_answer),
        cmocka_unit_test(what_a_group_would_change_is_refused),
        cmocka_unit_test(a_line_without_the_plain_text_costs_no_compilation),
        cmocka_unit_test(a_match_may_follow_a_newline),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
