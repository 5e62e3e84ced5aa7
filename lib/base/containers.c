#include "base/containers.h"

#include <string.h>

bool mr_array_reserve(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
    if (wanted <= *capacity)
        return true;

    size_t grown = MR_MAX(wanted, MR_MAX(*capacity * 2, 4));
    void *pointer;

    /* The caller's pointer has a type of its own, so it is copied and not cast. */
    memcpy(&pointer, items, sizeof(pointer));
    pointer = reallocarray(pointer, grown, item_size);
    if (!pointer)
        return false;
    memcpy(items, &pointer, sizeof(pointer));
    *capacity = grown;
    return true;
}

bool mr_array_extend(void *items, size_t *count, size_t *capacity, size_t wanted, size_t item_size)
{
    char *bytes;

    if (wanted <= *count)
        return true;
    if (!mr_array_reserve(items, capacity, wanted, item_size))
        return false;
    memcpy((void *)&bytes, items, sizeof(bytes));
    memset(bytes + *count * item_size, 0, (wanted - *count) * item_size);
    *count = wanted;
    return true;
}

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

static char *allocate(struct mr_arena *arena, size_t size)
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
    char *copy = allocate(arena, length + 1);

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

/* This is FNV-1a, folded because its low bits are weak. */
uint64_t mr_index_hash(const void *bytes, size_t length)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);

    for (size_t i = 0; i < length; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
    return hash ^ hash >> 32;
}

/* Returns the key's slot, or the free one where it belongs. */
static uint32_t *find_slot(const struct mr_index *index, const void *bytes, size_t length)
{
    for (size_t at = (size_t)mr_index_hash(bytes, length);; at++) {
        uint32_t *slot = &index->slots[at & (index->slot_count - 1)];

        if (*slot == 0)
            return slot;
        const struct mr_key *key = &index->items[*slot - 1];
        if (key->length == length && memcmp(key->bytes, bytes, length) == 0)
            return slot;
    }
}

static bool grow_slots(struct mr_index *index)
{
    const size_t count = MR_MAX(index->slot_count * 2, 64);
    uint32_t *slots = calloc(count, sizeof(*slots));

    if (!slots)
        return false;
    free(index->slots);
    index->slots = slots;
    index->slot_count = count;
    for (uint32_t i = 0; i < index->count; i++)
        *find_slot(index, index->items[i].bytes, index->items[i].length) = i + 1;
    return true;
}

int mr_index_add(struct mr_index *index, const void *bytes, size_t length, size_t limit)
{
    if (index->count >= index->slot_count / 2 && !grow_slots(index))
        return -ENOMEM;

    uint32_t *slot = find_slot(index, bytes, length);
    if (*slot != 0)
        return (int)(*slot - 1);
    if (index->count >= limit)
        return -E2BIG;

    const char *copy = mr_arena_copy(&index->arena, bytes, length);
    struct mr_key *key = copy ? MR_PUSH(index) : NULL;
    if (!key)
        return -ENOMEM;
    *key = (struct mr_key){copy, length};
    *slot = (uint32_t)index->count;
    return (int)(*slot - 1);
}

void mr_index_free(struct mr_index *index)
{
    free(index->items);
    free(index->slots);
    mr_arena_free(&index->arena);
    *index = (struct mr_index){0};
}
