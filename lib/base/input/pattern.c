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

/* False if the pattern has no alternatives, and `line` lacks its first piece of plain text. */
static bool may_match(const char *text, const char *line)
{
    text += strspn(text, "^.*");
    const size_t length = strcspn(text, "\\^$.*+?|()[{");
    const bool is_last_optional = length > 0 && text[length] && strchr("*+?{", text[length]);

    return strchr(text, '|') || memmem(line, strlen(line), text, length - is_last_optional);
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
