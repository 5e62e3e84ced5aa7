/* Growable arrays: any struct with the members `items`, `count` and `capacity`, zeroed at first. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Makes room for `wanted` items, doubling. `items` points at the array's pointer. */
bool mr_array_reserve(void *items, size_t *capacity, size_t wanted, size_t item_size);

#define MR_RESERVE(array, wanted)                                 \
    mr_array_reserve(&(array)->items, &(array)->capacity, wanted, \
                     sizeof(__typeof__(*(array)->items)))

/* The same, and then it has at least `wanted` items. The new ones are zeroed. */
bool mr_array_extend(void *items, size_t *count, size_t *capacity, size_t wanted, size_t item_size);

#define MR_EXTEND(array, wanted)                                                  \
    mr_array_extend(&(array)->items, &(array)->count, &(array)->capacity, wanted, \
                    sizeof(__typeof__(*(array)->items)))

/* The address of a new, uninitialised last item, or NULL when memory is out. */
#define MR_PUSH(array) \
    (MR_RESERVE(array, (array)->count + 1) ? &(array)->items[(array)->count++] : NULL)

/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is a declarator */
#define MR_FOR_EACH(item, array)                             \
    for (__typeof__(*(array)->items) *item = (array)->items; \
         item && item < (array)->items + (array)->count; item++)
/* NOLINTEND(bugprone-macro-parentheses) */
