#include "base/pattern.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/buffer.h"

#define FLAGS (REG_EXTENDED | REG_NOSUB)

/* These walk only what regcomp() has accepted. Past "[^]a[:digit:]]": */
static const char *skip_brackets(const char *at)
{
    at += at[1] == '^' ? 2 : 1;
    do {
        const char closing[] = {at[1], ']', '\0'};

        at = *at == '[' && strchr(":.=", at[1]) ? strstr(at + 2, closing) + 2 : at + 1;
    } while (*at != ']');
    return at + 1;
}

static const char *skip_token(const char *at)
{
    if (*at == '[')
        return skip_brackets(at);
    if (*at == '{')
        return strchr(at, '}') + 1;
    return at + (*at == '\\' ? 2 : 1);
}

/* The byte that a token stands for, or 0. Of the escapes, \w, \< and their like are operators. */
static char plain_byte(const char *at)
{
    if (*at == '\\')
        return (char)(isalnum((unsigned char)at[1]) || strchr("<>`'", at[1]) ? '\0' : at[1]);
    return (char)(strchr(".[()|*+?{^$", *at) ? '\0' : *at);
}

int mr_pattern_check(const char *text, struct mr_error *error)
{
    regex_t regex;
    const int result = regcomp(&regex, text, FLAGS);
    int depth = 0;

    if (result != 0) {
        char cause[128];

        regerror(result, &regex, cause, sizeof(cause));
        return mr_error_set(error, -EINVAL, "'%.80s' is not a regular expression: %s", text, cause);
    }
    regfree(&regex);

    for (const char *at = text; *at; at = skip_token(at)) {
        depth += (*at == '(') - (*at == ')');
        if (depth < 0)
            return mr_error_set(error, -EINVAL,
                                "'%.80s' has a ')' too many: write \\) to match one", text);
        if (*at == '\\' && at[1] >= '1' && at[1] <= '9')
            return mr_error_set(
                error, -EINVAL,
                "'%.80s' has a back-reference, which POSIX extended expressions lack", text);
    }
    return 0;
}

/* The literal is the longest run of plain bytes outside all groups, unless there is a choice. */
void mr_pattern_init(struct mr_pattern *pattern, const char *text)
{
    char run[sizeof(pattern->literal)];
    size_t length = 0, longest = 0;
    int depth = 0;

    *pattern = (struct mr_pattern){.text = text};
    for (const char *at = text, *next; *at; at = next) {
        next = skip_token(at);
        depth += (*at == '(') - (*at == ')');
        if (depth == 0 && *at == '|') {
            pattern->literal[0] = '\0';
            return;
        }
        if (depth > 0 || !plain_byte(at) || (*next && strchr("*+?{", *next)))
            length = 0;
        else if (length < sizeof(run) - 1)
            run[length++] = plain_byte(at);
        if (length > longest) {
            longest = length;
            memcpy(pattern->literal, run, length);
        }
    }
}

int mr_pattern_matches(struct mr_pattern *pattern, const char *line)
{
    if (!strstr(line, pattern->literal))
        return 0;
    if (!pattern->compiled) {
        MR_CLEANUP(mr_buffer_free) struct mr_buffer anchored = {0};

        /* Else glibc starts afresh at each byte, and anyone can make a 128 KiB command line. */
        mr_buffer_printf(&anchored, "^.*(%s)", pattern->text);
        if (anchored.failed || regcomp(&pattern->regex, anchored.data, FLAGS) != 0)
            return -ENOMEM;
        pattern->compiled = true;
    }
    return regexec(&pattern->regex, line, 0, NULL, 0) == 0;
}

void mr_pattern_rest(struct mr_pattern *pattern)
{
    if (pattern->compiled)
        regfree(&pattern->regex);
    pattern->compiled = false;
}
