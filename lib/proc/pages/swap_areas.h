/* Which swap the host has, and how much RAM it keeps of what is paged out to it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum mr_swap_kind {
    MR_SWAP_FILE,
    MR_SWAP_PARTITION,
    MR_SWAP_ZRAM,
    MR_SWAP_KIND_COUNT,
};

extern const char *const mr_swap_kind_names[MR_SWAP_KIND_COUNT];

/* zram or zswap. Sizes that could not be read are MR_ABSENT. */
struct mr_compressed_store {
    char algorithm[32]; /* "" if it is not known */
    uint64_t stored;    /* the pages that it holds, at their full size */
    uint64_t ram;       /* what it takes to hold them */
};

struct mr_swap_area {
    char path[256]; /* as /proc/swaps has it, cut to fit */
    enum mr_swap_kind kind;
    int priority;
    uint64_t size, used;
    struct mr_compressed_store zram; /* only for MR_SWAP_ZRAM */
};

#define MR_SWAP_AREAS_MAX 32 /* the kernel allows no more */

struct mr_swap_areas {
    struct mr_swap_area items[MR_SWAP_AREAS_MAX]; /* in the order in which the kernel fills them */
    size_t count;
    bool has_zswap; /* it is on, and there is an area behind it */
    struct mr_compressed_store zswap;
};

/* Reads proc/ and sys/ below `root`, which is "" for the host's. What is missing counts as off. */
void mr_swap_areas_read(struct mr_swap_areas *areas, const char *root);

/* Returns the area that the next page would go to, or NULL if none has room. */
const struct mr_swap_area *mr_swap_areas_next(const struct mr_swap_areas *areas);

/* What becomes of the next pages that are paged out. */
struct mr_swap_yield {
    const char *store;  /* "zram" or "zswap"; NULL if they go to a disk, or there is no swap */
    double freed_share; /* of their size, from 0 to 1; NaN if there is no swap to go to */
    bool assumed;       /* the store holds too little to show how well it compresses */
};

struct mr_swap_yield mr_swap_areas_yield(const struct mr_swap_areas *areas);
