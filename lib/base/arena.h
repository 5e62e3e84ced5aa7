/* Strings that keep their address until the arena is reset. Zero it to start. */
#pragma once

#include <stddef.h>

#include "base/macros.h"

struct mr_arena {
    struct mr_arena_block *first, *current;
};

/* NULL when memory is out. */
const char *mr_arena_copy(struct mr_arena *arena, const char *text, size_t length);

/* Forgets the strings and keeps the memory, so that a steady user allocates nothing. */
void mr_arena_reset(struct mr_arena *arena);
void mr_arena_free(struct mr_arena *arena);
