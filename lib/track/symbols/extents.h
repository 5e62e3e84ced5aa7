/* Ranges of code, each with a number: add them, sort them, look addresses up. Zero it to start. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MR_EXTENTS_MAX (4 << 20)

struct mr_extent {
    uint64_t start, end, value;
};

struct mr_extents {
    struct mr_extent *items;
    size_t count, capacity;
};

/* Passes over what is empty or at 0, where a linker leaves code that it dropped. False if full. */
bool mr_extents_add(struct mr_extents *extents, struct mr_extent extent);
void mr_extents_sort(struct mr_extents *extents);

/* Of those that start together, the one with the greatest value. NULL if none holds `address`. */
const struct mr_extent *mr_extents_find(const struct mr_extents *extents, uint64_t address);
