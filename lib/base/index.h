/* Numbers byte strings 0, 1, 2... in the order of their first sight. Zero it to start. */
#pragma once

#include <stdint.h>

#include "base/arena.h"

struct mr_key {
    const char *bytes; /* terminated; it keeps its address */
    size_t length;
};

struct mr_index {
    struct mr_key *items;
    size_t count, capacity;

    /* The rest is private. */
    uint32_t *slots; /* a key's number plus one, or 0 */
    size_t slot_count;
    struct mr_arena arena;
};

/* The key's number. -E2BIG if it is new and there are `limit` keys already; or -ENOMEM. */
int mr_index_add(struct mr_index *index, const void *bytes, size_t length, size_t limit);
void mr_index_free(struct mr_index *index);

uint64_t mr_index_hash(const void *bytes, size_t length); /* the same in every run */
