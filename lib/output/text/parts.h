/* What a category is made of: its ranges, summed by label. */
#pragma once

#include "model/layout.h"

struct mr_part {
    enum mr_category category;
    const char *label; /* of one of its ranges */
    size_t stem;       /* the length of what their labels share: a thread's number is left out */
    size_t stacks;     /* how many, in MR_THREAD_STACKS */
    bool by_rule;
    uint64_t size; /* its RSS or its PSS, whichever leads */
    struct mr_usage usage;
    uint64_t reserved;
};

/* Zero it to start, and free `items`. It points into the layout. */
struct mr_parts {
    struct mr_part *items;
    size_t count, capacity;
};

/* The parts that are worth a line, largest first by MR_RSS or MR_PSS. False when memory is out. */
bool mr_parts_gather(struct mr_parts *parts, const struct mr_layout *layout, enum mr_metric metric);
