/*
 * From a caller to the owner that pays. No page holds two files' code, so the cache has one word
 * for each 4 KiB: its number plus the owner. Another's word, or 0, gives no owner in range.
 */
#pragma once

#include "track/preload/tracker.h"

enum {
    MR_OWNER_GRAIN = 4096
};

_Static_assert(2 * MR_TRACK_MAX_MODULES <= MR_OWNER_CACHE_SIZE, "a slot's users are far apart");

MR_INLINE _Atomic uint64_t *mr_owners_slot(uintptr_t caller)
{
    return &mr_process.owner_cache[caller / MR_OWNER_GRAIN % MR_OWNER_CACHE_SIZE];
}

/* The owner, or at least MR_TRACK_MAX_MODULES if only mr_owners_find can tell. */
MR_INLINE uint64_t mr_owners_cached(uintptr_t caller)
{
    return atomic_load_explicit(mr_owners_slot(caller), memory_order_relaxed) -
           caller / MR_OWNER_GRAIN;
}

/* Looks through support libraries. Call it inside the tracker. */
uint32_t mr_owners_find(uintptr_t caller);
