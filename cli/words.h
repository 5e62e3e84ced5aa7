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
