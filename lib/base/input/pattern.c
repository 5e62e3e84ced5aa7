#include "base/input/pattern.h"

#include <stdio.h>
#include <string.h>

/* Compiles the three parts as one expression, and returns what regcomp() does. */
static int compile(regex_t *regex, const char *before, const char *text, const char *after)
{
    char whole[MR_PATTERN_BYTES_MAX + 32];

    (void)snprintf(whole, sizeof(whole), "%s%s%s", before, text, after);
    return regcomp(regex, whole, REG_EXTENDED | REG_NOSUB);
}

static int try_compile(const char *before, const char *text)
{
    regex_t regex;
    const int result = compile(&regex, before, text, "");

    if (result == 0)
        regfree(&regex);
    return result;
}

int mr_pattern_check(const char *text, struct mr_error *error)
{
    char cause[128];

    if (strlen(text) > MR_PATTERN_BYTES_MAX)
        return mr_error_set(error, -EINVAL, "the regular expression is longer than %d bytes",
                            MR_PATTERN_BYTES_MAX);

    const int result = try_compile("", text);
    if (result != 0) {
        regerror(result, NULL, cause, sizeof(cause));
        return mr_error_set(error, -EINVAL, "'%.80s' is not a regular expression: %s", text, cause);
    }
    /* mr_pattern_matches() adds a group, which would change a stray ')' and a back-reference. */
    if (try_compile("(", text) == 0)
        return mr_error_set(error, -EINVAL, "'%.80s' has a ')' too many: write \\) to match one",
                            text);
    /* After nine "(", \1 to \9 refer to groups that are still open, which regcomp() refuses. */
    if (try_compile("(((((((((", text) == REG_ESUBREG)
        return mr_error_set(error, -EINVAL,
                            "'%.80s' has a back-reference, which POSIX extended expressions lack",
                            text);
    return 0;
}

void mr_pattern_init(struct mr_pattern *pattern, const char *text)
{
    *pattern = (struct mr_pattern){.text = text};
}

/* Returns the end of the last group, set or count. */
static const char *find_tail(const char *text)
{
    const char *tail = text + strlen(text);

    while (tail > text && !strchr(")]}", tail[-1]))
        tail--;
    return tail;
}

/* False if `line` lacks plain text that the pattern has outside its groups and sets. */
static bool may_match(const char *text, const char *line)
{
    const size_t line_length = strlen(line);
    bool has_all = true;

    for (int depth = 0;;) {
        const size_t length = strcspn(text, "\\^$.*+?|()[{");
        const char next = text[length];
        const bool is_last_optional = length > 0 && next && strchr("*+?{", next);

        if (has_all && depth == 0)
            has_all = memmem(line, line_length, text, length - is_last_optional) != NULL;
        if (!next)
            return has_all;
        text += length;
        if ((next == '|' && depth == 0) || (next == '[' && strchr(text, '|')))
            return true;

        /* Finding the end of a set would take a parser, so all up to the tail is skipped. */
        depth = next == '[' ? 0 : depth + (next == '(') - (next == ')');
        if (next == '[')
            text = find_tail(text);
        else if (next == '{')
            text = strchr(text, '}') + 1;
        else
            text += next == '\\' ? 2 : 1;
    }
}

int mr_pattern_matches(struct mr_pattern *pattern, const char *line)
{
    /* Compiling 100 patterns in every scan would raise the daemon's cost from 1% to 1.7%. */
    if (!may_match(pattern->text, line))
        return 0;
    /* Unanchored, glibc starts afresh at each byte, and anyone can make a 128 KiB command line. */
    if (!pattern->compiled && compile(&pattern->regex, "^.*(", pattern->text, ")") != 0)
        return -ENOMEM;
    pattern->compiled = true;
    return regexec(&pattern->regex, line, 0, NULL, 0) == 0;
}

void mr_pattern_release(struct mr_pattern *pattern)
{
    if (pattern->compiled)
        regfree(&pattern->regex);
    pattern->compiled = false;
}
