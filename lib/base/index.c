#include "base/index.h"

#include <errno.h>
#include <string.h>

#include "base/array.h"

/* FNV-1a, folded since its low bits are weak. */
uint64_t mr_index_hash(const void *bytes, size_t length)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);

    for (size_t i = 0; i < length; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
    return hash ^ hash >> 32;
}

/* The key's slot, or the free one where it belongs. */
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

static bool grow(struct mr_index *index)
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
    if (index->count >= index->slot_count / 2 && !grow(index))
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
