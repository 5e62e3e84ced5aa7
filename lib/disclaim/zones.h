/* A layout in whole pages, with the heap divided by generation. */
#pragma once

#include "model/snapshot.h"

/* Whole pages of one category. */
struct mr_zone {
    struct mr_span span;
    enum mr_category category;
    bool is_old; /* in the heap's old generation */
};

/* Sorted and disjoint. Zero it to start, and free `items`. */
struct mr_zones {
    struct mr_zone *items;
    size_t count, capacity;
};

/* Appends the zones that tile the layout's mappings. 0 or -ENOMEM. */
int mr_zones_of_layout(struct mr_zones *zones, const struct mr_layout *layout, uint64_t page_size);

/* Returns the index of the first zone that ends after `address`, or `count` if there is none. */
size_t mr_zones_seek(const struct mr_zones *zones, uint64_t address);
