/* What a probe or a load prints, in bounded memory: its last lines, and the score among them. */
#pragma once

#include <regex.h>
#include <stdbool.h>

#include "base/error.h"

#define MR_TAIL_BYTES 4096
#define MR_TRANSCRIPT_LINE_BYTES 16384 /* a longer line is not searched */

/* Plain data, to pass between processes. */
struct mr_excerpt {
    char tail[MR_TAIL_BYTES]; /* the last of the output: raw, but for NUL, tab and CR */
    bool matched;
    char group[64];  /* of the last line that matched; cut short if need be */
    char error[128]; /* the first line that matched `errors`, likewise; or "" */
};

/* Zero it to start; the patterns may stay NULL. */
struct mr_transcript {
    const regex_t *pattern, *errors;
    struct mr_excerpt excerpt;

    /* The rest is private. */
    char line[MR_TRANSCRIPT_LINE_BYTES];
    size_t line_length; /* may be more than fits */
    size_t tail_length;
};

void mr_transcript_add(struct mr_transcript *transcript, const char *bytes, size_t length);
void mr_transcript_end(struct mr_transcript *transcript); /* takes a last line with no newline */

/* A POSIX extended expression, where \d is a digit; a score's has a group. On success, regfree()
 * it. */
int mr_line_pattern_compile(regex_t *pattern, const char *text, struct mr_error *error);
int mr_score_compile(regex_t *pattern, const char *text, struct mr_error *error);

/* A finite number, which may have commas between its thousands. 0 or -EINVAL. */
int mr_score_parse(const char *text, double *score);
