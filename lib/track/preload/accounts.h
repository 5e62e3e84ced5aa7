/*
 * Charging a block to an account: to the library that called the allocator, its owner, and for a
 * sampled block to its call stack too. Call these between mr_tracker_enter() and
 * mr_tracker_leave().
 */
#pragma once

#include "track/preload/state.h"

/*
 * No page holds the code of two files, so the cache of owners has one word for each 4 KiB of code:
 * the page's number plus its owner. The word of another page, or 0, gives no owner that is in
 * range.
 */
enum {
    MR_OWNER_GRAIN = 4096
};

_Static_assert(2 * MR_TRACK_MAX_MODULES <= MR_OWNER_CACHE_SIZE,
               "pages that share a slot must be far apart");

MR_INLINE _Atomic uint64_t *mr_owners_slot(uintptr_t caller)
{
    return &mr_image.owner_cache[caller / MR_OWNER_GRAIN % MR_OWNER_CACHE_SIZE];
}

/* Returns the owner, or at least MR_TRACK_MAX_MODULES if mr_owners_find() is needed. */
MR_INLINE uint64_t mr_owners_cached(uintptr_t caller)
{
    return atomic_load_explicit(mr_owners_slot(caller), memory_order_relaxed) -
           caller / MR_OWNER_GRAIN;
}

/* Finds the owner, and unwinds the stack past support libraries if need be. */
uint32_t mr_owners_find(uintptr_t caller);

/* What a block is counted as. */
struct mr_charge {
    uint64_t size;
    uint32_t account;
};

/* Picks a new block's account: the present stack's site if it is sampled, or else the owner. */
struct mr_charge mr_accounts_charge(uint64_t size, uintptr_t caller);

/* Counts an allocation or a free, whether the thread has a slab or not. */
void mr_accounts_count(struct mr_charge charge, bool is_free);

/* Returns the next number of the sequence whose state is `state`. */
uint64_t mr_random_next(uint64_t *state);
void mr_sampling_start_thread(uint64_t seed);

void mr_slabs_start(void);

/* Call this whenever the thread has no slab. After enough calls it gets a free one. */
void mr_slabs_claim(void);

/* Sums the counts of all threads and owners. The process must have a counts file. */
struct mr_track_counts mr_slabs_sum(void);
