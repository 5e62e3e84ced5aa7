#include "launch/transcript.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/buffer.h"

#define DIGITS "0123456789"

static void keep_in_tail(struct mr_transcript *transcript, char byte)
{
    char *tail = transcript->excerpt.tail;

    if (transcript->tail_length == MR_TAIL_BYTES - 1) {
        /* The older half goes, and with it the rest of the line that it ends in. */
        const char *half = tail + MR_TAIL_BYTES / 2;
        const char *newline = memchr(half, '\n', MR_TAIL_BYTES / 4);
        const char *kept = newline ? newline + 1 : half;

        transcript->tail_length -= (size_t)(kept - tail);
        memmove(tail, kept, transcript->tail_length);
    }
    tail[transcript->tail_length++] = (char)(byte == '\t' ? ' ' : byte);
    tail[transcript->tail_length] = '\0';
}

void mr_transcript_end(struct mr_transcript *transcript)
{
    struct mr_excerpt *excerpt = &transcript->excerpt;
    size_t length = transcript->line_length;
    regmatch_t match[2];

    transcript->line_length = 0;
    if (length == 0 || length >= sizeof(transcript->line))
        return;
    transcript->line[length] = '\0';
    if (transcript->errors && !excerpt->error[0] &&
        regexec(transcript->errors, transcript->line, 0, NULL, 0) == 0)
        (void)snprintf(excerpt->error, sizeof(excerpt->error), "%.*s",
                       (int)sizeof(excerpt->error) - 1,
                       transcript->line + MR_MIN(strspn(transcript->line, " \t"), length - 1));
    if (!transcript->pattern || regexec(transcript->pattern, transcript->line, 2, match, 0) != 0 ||
        match[1].rm_so < 0)
        return;
    excerpt->matched = true;
    (void)snprintf(excerpt->group, sizeof(excerpt->group), "%.*s",
                   (int)(match[1].rm_eo - match[1].rm_so), transcript->line + match[1].rm_so);
}

void mr_transcript_add(struct mr_transcript *transcript, const char *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        char byte = (char)(bytes[i] ? bytes[i] : ' ');

        /* A progress line ends in a bare CR, and CRLF is one line end. */
        if (byte == '\n' || byte == '\r') {
            if (transcript->line_length > 0)
                keep_in_tail(transcript, '\n');
            mr_transcript_end(transcript);
            continue;
        }
        keep_in_tail(transcript, byte);
        if (transcript->line_length < sizeof(transcript->line))
            transcript->line[transcript->line_length++] = byte;
    }
}

/* POSIX reads \d as the letter d, but a user who writes it means a digit. */
static void spell_out_digits(struct mr_buffer *out, const char *text)
{
    bool in_brackets = false;

    for (const char *at = text; *at;) {
        size_t length = 1;

        if (at[0] == '\\' && at[1] == 'd') {
            mr_buffer_puts(out, in_brackets ? "0-9" : "[0-9]");
            at += 2;
            continue;
        }
        if (in_brackets && at[0] == '[' && at[1] == ':' && strstr(at, ":]"))
            length = (size_t)(strstr(at, ":]") - at) + 2;
        else if (!in_brackets && at[0] == '\\' && at[1])
            length = 2;
        else if (at[0] == '[' || at[0] == ']')
            in_brackets = at[0] == '[';
        mr_buffer_append(out, at, length);
        at += length;
    }
}

int mr_line_pattern_compile(regex_t *pattern, const char *text, struct mr_error *error)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer posix = {0};
    char reason[128];

    spell_out_digits(&posix, text);
    if (posix.failed)
        return mr_error_set(error, -ENOMEM, "out of memory");

    int code = regcomp(pattern, mr_buffer_text(&posix), REG_EXTENDED);
    if (code != 0) {
        regerror(code, pattern, reason, sizeof(reason));
        return mr_error_set(error, -EINVAL, "'%s' is not a regular expression: %s", text, reason);
    }
    return 0;
}

int mr_score_compile(regex_t *pattern, const char *text, struct mr_error *error)
{
    const int result = mr_line_pattern_compile(pattern, text, error);

    if (result < 0 || pattern->re_nsub > 0)
        return result;
    regfree(pattern);
    return mr_error_set(error, -EINVAL,
                        "'%s' has no group: put the number in parentheses, as in "
                        "'Requests/sec: *([0-9.]+)'",
                        text);
}

int mr_score_parse(const char *text, double *score)
{
    char plain[sizeof((struct mr_excerpt){0}.group) - 1]; /* so a group that was cut does not fit */
    const char *digits = text + strcspn(text, DIGITS);
    size_t length = 0;
    char *end;

    if (strlen(text) >= sizeof(plain))
        return -EINVAL;

    /* In 0,125 and 1234,567 and 1.234,567 the comma is a decimal one, and the number is refused. */
    bool is_grouped = *digits != '0' && strspn(digits, DIGITS) <= 3;

    for (const char *at = text; *at; at++) {
        is_grouped &= *at != '.';
        if (!is_grouped || at < digits || *at != ',' || strspn(at + 1, DIGITS) != 3)
            plain[length++] = *at;
    }
    plain[length] = '\0';
    *score = strtod(plain, &end);
    return end == plain || end[strspn(end, " \t")] || !isfinite(*score) ? -EINVAL : 0;
}
