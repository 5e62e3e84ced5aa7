/* Colours, widths and wrapping for a terminal. Each function escapes the text that it is given. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"
#include "model/event.h"
#include "model/warning.h"

/* A summary keeps to this many lines where it can: one screen, and the prompt below it. */
#define MR_SCREEN_LINES 23

struct mr_style {
    int columns;
    bool color;
    bool unicode; /* If not, our own drawing keeps to ASCII. */
};

enum mr_ink {
    MR_INK_PLAIN,
    MR_INK_BOLD,
    MR_INK_FAINT,
    MR_INK_ACCENT,
    MR_INK_GOOD,
    MR_INK_WARNING,
    MR_INK_BAD,
};

/* Appends part of a line. A newline in `text` is escaped. */
void mr_style_put(struct mr_buffer *out, const struct mr_style *style, enum mr_ink ink,
                  const char *text);

/* Appends the same, padded or cut to `width` columns. A negative width aligns to the left. */
void mr_style_cell(struct mr_buffer *out, const struct mr_style *style, enum mr_ink ink, int width,
                   const char *text);

/* Returns the columns that `text` takes once it is escaped. */
int mr_style_width(const char *text);

/* Returns the text that goes between two facts on a line. */
const char *mr_style_separator(const struct mr_style *style);

int mr_style_count_lines(const struct mr_buffer *text);

/* Drops trailing spaces and ends the line. */
void mr_style_end_line(struct mr_buffer *out);

/* Wraps `text` at spaces and ends the line. The cursor is at `indent`, where later lines start. */
void mr_style_wrap(struct mr_buffer *out, const struct mr_style *style, enum mr_ink ink, int indent,
                   const char *text);

/* Appends the command without its program's directory. Unlike the others, it does not escape. */
void mr_style_command(struct mr_buffer *text, const struct mr_target *target);

/* Writes a line: the command, cut to fit, its pid, its runtime and `note`, which may be NULL. */
void mr_style_title(struct mr_buffer *out, const struct mr_style *style,
                    const struct mr_target *target, const char *note);

/* Writes an empty line and a paragraph for each warning, or nothing if there are none. */
void mr_style_warnings(struct mr_buffer *out, const struct mr_style *style,
                       const struct mr_warnings *warnings);
