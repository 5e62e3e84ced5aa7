#include "base/arena.h"

#include <string.h>

enum {
    FIRST_BLOCK_BYTES = 1024,
    LARGEST_BLOCK_BYTES = 64 * 1024
};

struct mr_arena_block {
    struct mr_arena_block *next;
    size_t size, used;
    char bytes[];
};

static struct mr_arena_block *add_block(struct mr_arena *arena, size_t wanted)
{
    struct mr_arena_block *last = arena->current;
    size_t usual = last ? MR_MIN(last->size * 2, LARGEST_BLOCK_BYTES) : FIRST_BLOCK_BYTES;
    size_t size = MR_MAX(wanted, usual);
    struct mr_arena_block *block = malloc(sizeof(*block) + size);

    if (!block)
        return NULL;
    *block = (struct mr_arena_block){.size = size};
    *(last ? &last->next : &arena->first) = block;
    return arena->current = block;
}

static char *take(struct mr_arena *arena, size_t size)
{
    struct mr_arena_block *block = arena->current;

    while (block && block->size - block->used < size) {
        block = block->next;
        if (block) {
            block->used = 0;
            arena->current = block;
        }
    }
    if (!block)
        block = add_block(arena, size);
    if (!block)
        return NULL;
    block->used += size;
    return block->bytes + block->used - size;
}

const char *mr_arena_copy(struct mr_arena *arena, const char *text, size_t length)
{
    char *copy = take(arena, length + 1);

    if (copy) {
        memcpy(copy, text, length);
        copy[length] = '\0';
    }
    return copy;
}

void mr_arena_reset(struct mr_arena *arena)
{
    arena->current = arena->first;
    if (arena->first)
        arena->first->used = 0;
}

void mr_arena_free(struct mr_arena *arena)
{
    for (struct mr_arena_block *block = arena->first, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    *arena = (struct mr_arena){0};
}
