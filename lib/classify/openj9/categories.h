/* The VM's own count of what it has allocated: the tree that a javacore prints as NATIVEMEMINFO. */
#pragma once

#include "classify/openj9/ddr.h"

#define MR_J9_TOTAL_GAUGE "openj9.total"

struct mr_j9_category {
    uint64_t address;
    uint32_t code;
    int parent; /* an earlier index, or -1 */
    enum mr_category explains;
    bool has_children, was_used;
    char name[MR_GAUGE_NAME_BYTES];
};

/* Parents before their children. Zero it to start. */
struct mr_j9_categories {
    struct mr_j9_category *items;
    size_t count, capacity;
};

/*
 * Adds a gauge for each category that has had bytes: openj9.jit, openj9.jit.jit_data_cache,
 * openj9.jit.other. Returns the bytes of all but the heap, the code cache, native stacks and the
 * shared cache, none of which come from malloc; or MR_ABSENT.
 */
uint64_t mr_j9_categories_read(struct mr_j9_categories *tree, struct mr_chain chain, uint64_t vm);
