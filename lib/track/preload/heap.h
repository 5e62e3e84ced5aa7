/*
 * Counting blocks. The fast path is inline here: a small block, a known caller, no sample due. It
 * takes no lock and makes no atomic write. heap.c has the general case.
 *
 * Pointers are the real allocator's own. A block that has neither a trailer that checks nor an
 * entry in the table is foreign: inherited, or made behind our back. It is passed on uncounted.
 */
#pragma once

#include <stddef.h>

#include "track/preload/allocator.h"
#include "track/preload/early.h"
#include "track/preload/owners.h"
#include "track/preload/tracker.h"

/* Which of the allocator's functions makes the block. */
enum mr_heap_call {
    MR_HEAP_MALLOC,
    MR_HEAP_CALLOC,
    MR_HEAP_MEMALIGN,
    MR_HEAP_ALIGNED_ALLOC,
};

void *mr_heap_allocate(enum mr_heap_call call, size_t alignment, size_t size, uintptr_t caller);
int mr_heap_posix_memalign(void **block, size_t alignment, size_t size, uintptr_t caller);
void *mr_heap_reallocate(void *block, size_t size, uintptr_t caller);
void mr_heap_release(void *block);
size_t mr_heap_usable_size(void *block);

/* Finishes an allocation that the fast path has made but cannot count. Returns `block`. */
void *mr_heap_adopt(void *block, size_t size, uint32_t owner);

/* The program may have stored any type in these bytes, and they need not be aligned. */
typedef uint64_t mr_trailer __attribute__((may_alias, aligned(1)));

MR_INLINE bool mr_heap_is_open(void)
{
    return mr_thread.gate == mr_process.key &&
           !__atomic_load_n(&mr_process.region->header.trim.request, __ATOMIC_RELAXED);
}

/* Where a block's trailer would be. False if the block is too large to have one. */
MR_INLINE bool mr_heap_find_trailer(void *block, mr_trailer **trailer)
{
    size_t usable;

    if (MR_LIKELY(mr_allocator.is_glibc)) {
        size_t head = mr_allocator_chunk_head(block);

        if (MR_UNLIKELY(head & (-(size_t)MR_CHUNK_SMALLEST_LARGE | MR_CHUNK_IS_MMAPPED)))
            return false;
        usable = (head & ~(size_t)MR_CHUNK_FLAGS) - sizeof(size_t);
    } else {
        if (MR_UNLIKELY(mr_early_holds(block)))
            return false;
        usable = mr_allocator.usable_size(block);
        if (MR_UNLIKELY(usable < MR_TRACK_TRAILER_BYTES || usable >= mr_allocator.smallest_large))
            return false;
    }
    *trailer = (mr_trailer *)((char *)block + usable - MR_TRACK_TRAILER_BYTES);
    return true;
}

MR_INLINE void *mr_heap_malloc(size_t size, uintptr_t caller)
{
    uint64_t owner = mr_owners_cached(caller);
    size_t padded = size + MR_TRACK_TRAILER_BYTES;
    mr_trailer *trailer;
    void *block;

    if (MR_UNLIKELY(owner >= MR_OWNER_GRAIN || size >= mr_allocator.smallest_unpadded ||
                    !mr_heap_is_open()))
        return mr_heap_allocate(MR_HEAP_MALLOC, 0, size, caller);
    block = mr_allocator.malloc(padded);
    if (MR_UNLIKELY(!block))
        return NULL;
    if (MR_UNLIKELY(mr_thread.until_sample < (int64_t)padded ||
                    !mr_heap_find_trailer(block, &trailer)))
        return mr_heap_adopt(block, size, (uint32_t)owner);
    mr_thread.until_sample -= (int64_t)padded;
    *trailer = mr_track_trailer(mr_process.key, (uintptr_t)trailer, (uint32_t)owner, (uint32_t)size);
    mr_thread.counts[owner].allocated_bytes += size;
    mr_thread.counts[owner].allocated_blocks++;
    return block;
}

MR_INLINE void mr_heap_free(void *block)
{
    mr_trailer *trailer;

    if (MR_UNLIKELY(!block))
        return;
    if (MR_LIKELY(mr_heap_is_open() && mr_heap_find_trailer(block, &trailer))) {
        uint64_t word = *trailer;
        uint32_t account = mr_track_trailer_account(word);

        if (MR_LIKELY(mr_track_trailer_checks(mr_process.key, (uintptr_t)trailer, word) &&
                      account < MR_TRACK_FIRST_SITE)) {
            *trailer = 0;
            mr_thread.counts[account].freed_bytes += mr_track_trailer_size(word);
            mr_thread.counts[account].freed_blocks++;
            mr_allocator.free(block);
            return;
        }
    }
    mr_heap_release(block);
}
