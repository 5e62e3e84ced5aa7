/* Compares strings, and turns names and paths, which may be any bytes, into safe text. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

#define MR_TEXT_BOM "\xef\xbb\xbf"

/* Appends `text` with U+FFFD in place of each byte that is not valid UTF-8. */
void mr_text_repair(struct mr_buffer *out, const char *text);

/* Appends `text` for a terminal: controls, direction overrides and invalid bytes become \xNN. */
void mr_text_escape(struct mr_buffer *out, const char *text);

/* The characters that mean something to sh. */
#define MR_SHELL_SYNTAX " \t\n|&;<>()$`\\\"'*?[#~!{"

/* These append a word, or words that end with NULL, for sh, with quotes where they are needed. */
void mr_text_shell_word(struct mr_buffer *out, const char *word);
void mr_text_shell_command(struct mr_buffer *out, char *const words[]);

bool mr_text_equal(const char *a, const char *b); /* either may be NULL */
bool mr_text_starts_with(const char *text, const char *prefix);
bool mr_text_ends_with(const char *text, const char *suffix);
const char *mr_text_base_name(const char *path);

/*
 * Text that was copied from a web page is spaced with U+00A0. Makes each a space, in place, up to
 * the first character that is in `until`.
 */
void mr_text_plain_spaces(char *text, const char *until);

/* Compares names that users type: letter case is ignored, and '-' is '_'. */
bool mr_text_same_name(const char *a, const char *b);
