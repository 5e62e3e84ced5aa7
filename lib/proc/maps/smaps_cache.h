/*
 * What smaps said last time, in a third of the room, so that `maps` can be read in its place. maps
 * walks no page table, and gives neither figures nor VmFlags.
 */
#pragma once

#include "model/space.h"

/* An anonymous mapping that shares no page, so that its PSS and USS are its RSS. */
struct mr_cached_mapping {
    uint64_t start, end, rss;
    uint32_t swap_kib;
    unsigned flags;
};

/* Zero it to start. */
struct mr_smaps_cache {
    struct {
        struct mr_cached_mapping *items;
        size_t count, capacity;
    } anonymous;
    struct {
        struct mr_mapping *items; /* without their names */
        size_t count, capacity;
    } others;
};

/* Returns false if an anonymous page is shared, huge or lazily freed, or if memory is out. */
bool mr_smaps_cache_fill(struct mr_smaps_cache *cache, const struct mr_space *space);

/*
 * Gives the mappings of `space`, which come from maps, the flags and figures that they had. The RSS
 * of an anonymous one is then only a guess, and its PSS, USS and `anonymous` are absent. Returns
 * false if a mapping's VmFlags are not known, because it is new and is not like the `chunks`.
 */
bool mr_smaps_cache_restore(const struct mr_smaps_cache *cache, struct mr_chunk_kind chunks,
                            struct mr_space *space);

void mr_smaps_cache_free(struct mr_smaps_cache *cache);
