/* malloc's own totals, from its structure `mp_`. */
#pragma once

#include "classify/classifier.h"

/* Zero it to start. */
struct mr_glibc_params {
    bool searched;    /* the C library was there, and has been searched */
    uint64_t address; /* of the count of mmapped blocks; 0 if not found */
};

struct mr_glibc_totals {
    uint64_t blocks, block_bytes; /* mapped one by one, and not yet freed */
    bool has_main_arena;          /* false while another allocator stands in for glibc's */
};

/* The module that is glibc, or NULL. */
const struct mr_module *mr_glibc_module(const struct mr_scene *scene);

/* False if the structure cannot be found or read. */
bool mr_glibc_read_totals(struct mr_scene *scene, struct mr_glibc_params *params,
                          struct mr_glibc_totals *totals);
