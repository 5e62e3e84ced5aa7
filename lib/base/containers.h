/* Growable arrays, an arena of strings, and an index of byte strings. Zero each to start. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/macros.h"

/* A growable array is any struct with the members `items`, `count` and `capacity`. */

/* Makes room for `wanted` items, doubling. `items` points at the array's pointer. */
bool mr_array_reserve(void *items, size_t *capacity, size_t wanted, size_t item_size);

#define MR_RESERVE(array, wanted)                                 \
    mr_array_reserve(&(array)->items, &(array)->capacity, wanted, \
                     sizeof(__typeof__(*(array)->items)))

/* Appends zeroed items until the array has `wanted`. Returns false when memory is out. */
bool mr_array_extend(void *items, size_t *count, size_t *capacity, size_t wanted, size_t item_size);

#define MR_EXTEND(array, wanted)                                                  \
    mr_array_extend(&(array)->items, &(array)->count, &(array)->capacity, wanted, \
                    sizeof(__typeof__(*(array)->items)))

/* Returns the address of a new, uninitialised last item, or NULL when memory is out. */
#define MR_PUSH(array) \
    (MR_RESERVE(array, (array)->count + 1) ? &(array)->items[(array)->count++] : NULL)

/* Appends a value, which may be a compound literal. Returns 0 or -ENOMEM. */
#define MR_APPEND(array, ...)                                                    \
    (MR_RESERVE(array, (array)->count + 1)                                       \
         ? ((array)->items[(array)->count] = (__VA_ARGS__), (array)->count++, 0) \
         : -ENOMEM)

/* qsort() must not be given the null pointer of an empty array. */
#define MR_SORT(array, compare)                                                                   \
    ((array)->count > 1 ? qsort((array)->items, (array)->count, sizeof(*(array)->items), compare) \
                        : (void)0)

/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is a declarator */
#define MR_FOR_EACH(item, array)                             \
    for (__typeof__(*(array)->items) *item = (array)->items; \
         item && item < (array)->items + (array)->count; item++)

/*
 * A binary search. Returns the index of the first `item` that meets `condition`, or the count if
 * none does. All the items after that one must meet it too.
 */
#define MR_SEEK(item, array, condition)                                             \
    ({                                                                              \
        size_t seek_low = 0;                                                        \
        for (size_t seek_high = (array)->count; seek_low < seek_high;) {            \
            const size_t seek_middle = seek_low + (seek_high - seek_low) / 2;       \
            const __typeof__(*(array)->items) *item = &(array)->items[seek_middle]; \
            if (condition)                                                          \
                seek_high = seek_middle;                                            \
            else                                                                    \
                seek_low = seek_middle + 1;                                         \
        }                                                                           \
        seek_low;                                                                   \
    })
/* NOLINTEND(bugprone-macro-parentheses) */

/* An arena holds strings, which keep their address until it is reset. */
struct mr_arena {
    struct mr_arena_block *first, *current;
};

/* Returns a terminated copy, or NULL when memory is out. */
const char *mr_arena_copy(struct mr_arena *arena, const char *text, size_t length);

/* Forgets the strings and keeps the memory, so that a steady user allocates nothing. */
void mr_arena_reset(struct mr_arena *arena);
void mr_arena_free(struct mr_arena *arena);

struct mr_key {
    const char *bytes; /* terminated; it keeps its address */
    size_t length;
};

/* An index numbers byte strings 0, 1, 2... in the order in which they are first added. */
struct mr_index {
    struct mr_key *items;
    size_t count, capacity;

    /* The rest is private. */
    uint32_t *slots; /* a key's number plus one, or 0 */
    size_t slot_count;
    struct mr_arena arena;
};

/* Returns the key's number; -E2BIG if it is new and there are `limit` keys already; or -ENOMEM. */
int mr_index_add(struct mr_index *index, const void *bytes, size_t length, size_t limit);
void mr_index_free(struct mr_index *index);

uint64_t mr_index_hash(const void *bytes, size_t length); /* the same in every run */
