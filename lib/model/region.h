/* The regions in which memory changed. From them, a report says where a category grew. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "model/category.h"

/* A region is one range, or reaches from the first to the last of several with the same label. */
struct mr_shift_region {
    pid_t pid;
    enum mr_category category;
    uint64_t start, end;
    char label[128]; /* valid UTF-8 */
};

/* A shift is the memory that a region gained or lost since the walk before. */
struct mr_shift {
    struct mr_shift_region region;
    int64_t bytes; /* the change in RSS and swap together; whole KiB */
};

/* The largest shifts of one heavy sample. Zero it to start. */
#define MR_SHIFTS_MAX 16
struct mr_shifts {
    size_t count;
    struct mr_shift items[MR_SHIFTS_MAX];
};

/*
 * Merges `region` into one of `count` items, each of which has `size` bytes and begins with a
 * region. Returns that item, or NULL if none suits. An item suits if it has the same process,
 * category and label, and touches the region. Once there are several with that label the nearest
 * suits too, since a heap of a thousand chunks would otherwise displace every other region.
 */
void *mr_region_merge(const struct mr_shift_region *region, void *items, size_t count, size_t size);

/* Merges or appends the shift. In a full list it replaces the smallest one, if it is larger. */
void mr_shifts_add(struct mr_shifts *shifts, const struct mr_shift *shift);
