/* malloc's own totals, from its structure `mp_`. */
#pragma once

#include "classify/classifier.h"

#define MR_GLIBC_CHUNK_HEADER 16

/* Zero it to start. */
struct mr_glibc_params {
    bool searched;       /* the C library was there, and has been searched */
    uint64_t address;    /* of the count of mmapped blocks; 0 if not found */
    bool has_page_sizes; /* it has the fields for huge pages, which came with glibc 2.35 */
    bool unrecognised;   /* glibc's file was searched, and has no structure of a known shape */
};

struct mr_glibc_totals {
    uint64_t blocks, block_bytes; /* mapped one by one, and not yet freed */
    uint64_t main_start; /* the main arena's first address; 0 while another allocator stands in */
    uint64_t thp_page, hugetlb_page; /* the size of such pages if malloc asks for them, or 0 */
};

/* The module that is glibc, or NULL. */
const struct mr_module *mr_glibc_module(const struct mr_scene *scene);

/* False if the structure cannot be found or read. */
bool mr_glibc_read_totals(struct mr_scene *scene, struct mr_glibc_params *params,
                          struct mr_glibc_totals *totals);
