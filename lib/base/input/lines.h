/* Reads a user's UTF-8 text file line by line, and formats errors as "PATH:LINE: cause". */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

struct mr_lines;

struct mr_line {
    char *text; /* terminated, without a BOM or line end; writable; valid until the next line */
    size_t length;
    size_t number; /* from 1 */
    bool ended;    /* false for a last line that has no newline */
};

/* "-" is standard input. `path` must outlive the reader. */
int mr_lines_open(struct mr_lines **lines, const char *path, size_t max_line_bytes,
                  struct mr_error *error);

/* Returns the file's name for messages: its path, or "standard input". */
const char *mr_lines_name(const struct mr_lines *lines);

/*
 * Returns 1 with a line, or 0 at the end. A line past the limit is -E2BIG. A line that is not text
 * is -EILSEQ: only its `number` and `ended` are set, and the caller may read on.
 */
int mr_lines_next(struct mr_lines *lines, struct mr_line *line, struct mr_error *error);

/* Sets "PATH:LINE: message" for the line last read (line 1 if none), and returns -EBADMSG. */
int mr_lines_fail(const struct mr_lines *lines, struct mr_error *error, const char *format, ...)
    MR_PRINTF(3, 4);

void mr_lines_closep(struct mr_lines **lines);
