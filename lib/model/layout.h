/* What the classifier says of one address space at one moment. */
#pragma once

#include "model/category.h"
#include "model/metric.h"
#include "model/space.h"
#include "model/warning.h"

/* Bytes of one mapping. The ends need not be on page boundaries. */
struct mr_range {
    uint64_t start, end;
    enum mr_category category;
    enum mr_evidence evidence;
    const char *label; /* which library, thread or space; "" if there is no more to say */
    const struct mr_mapping *mapping;
    struct mr_usage usage;
};

struct mr_ranges {
    struct mr_range *items;
    size_t count, capacity;
};

/* Zero it to start, and use it again. It points into the mr_space that it was made from. */
struct mr_layout {
    enum mr_runtime runtime;
    struct mr_ranges ranges;                       /* sorted; they cover every mapping exactly */
    struct mr_usage categories[MR_CATEGORY_COUNT]; /* they add up to the space's figures */
    uint64_t reserved[MR_CATEGORY_COUNT];          /* address space */
    struct mr_warnings warnings;
    struct mr_arena labels;
};

void mr_layout_clear(struct mr_layout *layout); /* keeps the memory */
void mr_layout_free(struct mr_layout *layout);
