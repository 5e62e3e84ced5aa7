/* Counts the resident pages of mappings through pagemap, in as few system calls as it can. */
#pragma once

#include "proc/pages/pagemap.h"

/* A long part of one anonymous mapping that is resident, but for small holes. */
struct mr_dense_range {
    struct mr_span span;
    uint64_t rss;
};

struct mr_dense_ranges {
    struct mr_dense_range *items; /* sorted and disjoint */
    size_t count, capacity;
};

struct mr_recount {
    const struct mr_pagemap *pagemap;
    struct mr_space *space; /* no anonymous page of it may be shared */

    /* Any of these may be NULL. */
    struct mr_mapping *remainder;               /* it is left as it is */
    const struct mr_dense_ranges *left_out;     /* they count with the RSS that they had */
    struct mr_dense_ranges *found;              /* gets the dense ranges among what is scanned */
    const struct mr_dense_ranges *found_within; /* and only their parts in these */
};

/* Returns false for a mapping whose RSS stays what it was, since a kernel total vouches for it. */
bool mr_recount_includes(const struct mr_recount *recount, const struct mr_mapping *mapping);

/* Such a mapping, as most of V8's chunks are, is left out whenever the dense ranges are. */
bool mr_recount_is_small_and_full(const struct mr_mapping *mapping);

/* Replaces the RSS of those mappings. One that has a part left out gets MR_MAP_INEXACT. */
int mr_recount(const struct mr_recount *recount);
