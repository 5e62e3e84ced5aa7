/* A command that was typed as one string, as arguments to execute. */
#pragma once

#include <wordexp.h>

#include "base/buffer.h"

/* Zero it to start. */
struct cli_words {
    char *const *argv; /* ends with NULL */
    wordexp_t split;
    struct mr_buffer script;
    const char *shell[4];
};

/*
 * It means what it means to sh. A shell that stayed to wait would be counted in the footprint, so
 * there is none unless `text` is more than one program with its variables and arguments.
 * `text` must outlive `words`. False when memory is out.
 */
bool cli_words_split(struct cli_words *words, const char *text);
void cli_words_free(struct cli_words *words);

/* Appends the words as a command for sh, with quotes where they are needed. */
void cli_words_join(struct mr_buffer *text, char *const words[]);

/* Is it a command in the syntax of sh, rather than a program's name or path? */
bool cli_words_need_shell(const char *word);

/* As in `./old ./new`: both start with a path, and both are binaries, scripts or not yet built. */
bool cli_words_are_two_programs(const char *first, const char *second);
