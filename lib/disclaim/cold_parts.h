/* Divides a mapping into parts, whose pages have one category and fare alike in a page-out. */
#pragma once

#include "disclaim/plan.h"
#include "disclaim/zones.h"

struct mr_cold_part {
    size_t first_run, run_count; /* its resident pages, in `runs` */
    uint64_t bytes, cold;
    uint64_t used;  /* what is known not to be cold, before `cold` is */
    bool is_huge;   /* all of it is in transparent huge pages */
    bool estimated; /* `cold` is a share of the mapping's, by size */

    /* What a page-out would do with `bytes`, given the privilege and enough swap. */
    enum mr_skip skip;       /* MR_SKIP_NONE if they would leave the process */
    enum mr_backing backing; /* only if they would */
    uint64_t lazy_free;      /* of anonymous pages: those that need no swap */
    uint64_t dirty;          /* of a file's pages: those that would stay in the page cache */
    bool on_slow_disk;       /* the file is on a device that `--disclaim auto` refuses */
};

/* Zero it to start, and free `items` and `runs`. */
struct mr_cold_parts {
    struct mr_cold_part *items;
    size_t count, capacity;
    struct mr_spans runs;
};

struct mr_divider {
    const struct mr_process *process;
    const struct mr_pagemap *pagemap;
    struct mr_zones zones;
    struct mr_conditions conditions; /* of the page-out */
    bool separates_huge;             /* huge pages get parts of their own */
};

/*
 * Appends the parts of `span`, which lies in `mapping` and has `dirty` bytes of a file. Huge ones
 * come last, and before them shared ones; otherwise the smallest is first.
 */
int mr_cold_parts_add(struct mr_cold_parts *parts, const struct mr_divider *divider,
                      struct mr_span span, const struct mr_mapping *mapping, uint64_t dirty);

/* Returns the share `part / whole` of `bytes`, or 0 if `whole` is 0. */
static inline uint64_t mr_bytes_share(uint64_t bytes, uint64_t part, uint64_t whole)
{
    if (part >= whole)
        return whole ? bytes : 0;
    return (uint64_t)((double)bytes * (double)part / (double)whole);
}
