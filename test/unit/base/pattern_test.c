#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/pattern.h"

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
        "a",    "b",     "ab",           " ",   ".",   "\\.", "*", "+",
        "?",    "{0}",   "{1,2}",        "|",   "(",   ")",   "^", "$",
        "[ab]", "[]|(]", "[^[:space:]]", "\\(", "\\w", "\\<", "]", "}"};
    static const char *const bytes[] = {"a", "b", "ab", " ", ".", "(", "]", "}", "\xff"};
    unsigned matches = 0, literals = 0;

    (void)state;
    for (int i = 0; i < 5000; i++) {
        struct mr_pattern pattern;
        char text[128], line[32];
        regex_t plain;

        compose(text, tokens, MR_COUNT_OF(tokens), 6);
        if (mr_pattern_check(text, NULL) < 0)
            continue;
        mr_pattern_init(&pattern, text);
        literals += pattern.literal[0] != '\0';
        assert_int_equal(regcomp(&plain, text, REG_EXTENDED | REG_NOSUB), 0);
        for (int j = 0; j < 12; j++) {
            compose(line, bytes, MR_COUNT_OF(bytes), 8);
            const int expected = regexec(&plain, line, 0, NULL, 0) == 0;

            if (mr_pattern_matches(&pattern, line) != expected)
                fail_msg("'%s' on '%s' should give %d", text, line, expected);
            matches += (unsigned)expected;
        }
        regfree(&plain);
        mr_pattern_rest(&pattern);
    }
    assert_true(matches > 1000 && literals > 1000);
}

static void a_line_without_the_literal_needs_no_automaton(void **state)
{
    struct mr_pattern pattern;

    (void)state;
    mr_pattern_init(&pattern, "java .*api\\.jars?");
    assert_string_equal(pattern.literal, "api.jar");
    assert_int_equal(mr_pattern_matches(&pattern, "java -jar web.jar"), 0);
    assert_false(pattern.compiled);
    assert_int_equal(mr_pattern_matches(&pattern, "two\nlines java -jar api.jar"), 1);
    mr_pattern_rest(&pattern);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_shortcuts_change_no_answer),
        cmocka_unit_test(a_line_without_the_literal_needs_no_automaton),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
