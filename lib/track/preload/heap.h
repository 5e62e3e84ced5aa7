/*
 * Counting blocks. The fast path is inline here: a small block, a known caller, no sample due. It
 * takes no lock and makes no atomic write. heap.c has the general case.
 *
 * Pointers are the real allocator's own. A block that has neither a trailer that checks nor an
 * entry in the table is foreign: it was inherited, or allocated by a call that we do not hook. It
 * is passed on uncounted.
 */
#pragma once

#include <stddef.h>

#include "track/preload/accounts.h"
#include "track/preload/allocator.h"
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
size_t mr_heap_usable_size(void *block);

/* These count the blocks of a second libc. Both accept NULL, and the first returns `block`. */
void *mr_heap_count_outside_block(void *block, size_t size, uintptr_t caller);
bool mr_heap_count_outside_free(void *block, struct mr_charge *charge); /* false if not counted */

/*
 * The rest is the fast path, where each instruction shows in `make bench CASES=track`. Its parts
 * take `is_glibc` as a constant: glibc's version is inline, and the other follows when that fails.
 */

/* Half of a trailer. The program may have stored any type there, and it need not be aligned. */
typedef uint32_t mr_half __attribute__((may_alias, aligned(1)));

enum {
    MR_LOW_HALF = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__,
    MR_CHECK_HALF = !MR_LOW_HALF
};

void *mr_heap_malloc_fallback(size_t size, uintptr_t caller);
void mr_heap_free_fallback(void *block);

/*
 * Corrects the count of a block that turned out to be NULL, or to have no room for a trailer.
 * Returns `block`.
 */
void *mr_heap_correct_count(void *block, uint32_t low_half);

MR_INLINE bool mr_heap_has_fast_path(bool is_glibc)
{
    return MR_LIKELY(mr_thread.gates[is_glibc] == mr_image.key) &&
           MR_LIKELY(!__atomic_load_n(&mr_image.file->header.trim.request, __ATOMIC_RELAXED));
}

/* Finds where a block's trailer would be. Returns false if the block is too large to have one. */
MR_INLINE bool mr_heap_find_trailer(bool is_glibc, void *block, mr_half **trailer)
{
    size_t usable;

    if (is_glibc) {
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
    *trailer = (mr_half *)((char *)block + usable - MR_TRACK_TRAILER_BYTES);
    return true;
}

/* The fences here cost nothing. They keep the compiler from slower, merged forms of two writes. */
MR_INLINE void mr_heap_write_trailer(mr_half *trailer, uint32_t low_half)
{
    trailer[MR_LOW_HALF] = low_half;
    atomic_signal_fence(memory_order_seq_cst);
    trailer[MR_CHECK_HALF] = mr_track_trailer_check(mr_image.key, (uintptr_t)trailer, low_half);
}

MR_INLINE void mr_heap_count(uint64_t *bytes, uint64_t *blocks, uint64_t size)
{
    *bytes += size;
    atomic_signal_fence(memory_order_seq_cst);
    ++*blocks;
}

MR_INLINE bool mr_heap_trailer_checks(const mr_half *trailer, uint64_t key)
{
    return trailer[MR_CHECK_HALF] ==
           mr_track_trailer_check(key, (uintptr_t)trailer, trailer[MR_LOW_HALF]);
}

MR_INLINE void mr_heap_wipe_trailer(mr_half *trailer)
{
    trailer[0] = trailer[1] = 0;
}

MR_INLINE bool mr_heap_skips_sample(size_t padded)
{
    if (MR_LIKELY((mr_thread.until_sample -= (int64_t)padded) >= 0))
        return true;
    atomic_signal_fence(memory_order_seq_cst);
    mr_thread.until_sample += (int64_t)padded;
    return false;
}

/* This counts before it calls malloc, so that only one value has to outlive the call. */
MR_INLINE bool mr_heap_try_malloc(bool is_glibc, size_t size, uintptr_t caller, void **block)
{
    size_t padded = size + MR_TRACK_TRAILER_BYTES;
    struct mr_track_counts *counts;
    mr_half *trailer;
    uint32_t low_half;
    uint64_t owner;

    if (!mr_heap_has_fast_path(is_glibc) || MR_UNLIKELY(size >= mr_allocator.smallest_unpadded))
        return false;
    owner = mr_owners_cached(caller);
    if (MR_UNLIKELY(owner >= MR_TRACK_MAX_MODULES) || !mr_heap_skips_sample(padded))
        return false;
    counts = &mr_thread.counts[owner];
    mr_heap_count(&counts->allocated_bytes, &counts->allocated_blocks, size);
    low_half = (uint32_t)mr_track_trailer(0, 0, (uint32_t)owner, (uint32_t)size);
    __asm__("" : "+r"(low_half)); /* or it is worked out later, from two saved values */

    *block = mr_allocator.malloc(padded);
    if (MR_LIKELY(*block) && mr_heap_find_trailer(is_glibc, *block, &trailer))
        mr_heap_write_trailer(trailer, low_half);
    else
        *block = mr_heap_correct_count(*block, low_half);
    return true;
}

MR_INLINE bool mr_heap_try_free(bool is_glibc, void *block)
{
    struct mr_track_counts *counts;
    mr_half *trailer;
    uint32_t low_half;

    if (!mr_heap_has_fast_path(is_glibc) || !mr_heap_find_trailer(is_glibc, block, &trailer))
        return false;
    low_half = trailer[MR_LOW_HALF];
    if (MR_UNLIKELY(!mr_heap_trailer_checks(trailer, mr_image.key)) ||
        MR_UNLIKELY(mr_track_trailer_account(low_half) >= MR_TRACK_FIRST_SITE))
        return false;
    mr_heap_wipe_trailer(trailer);
    counts = &mr_thread.counts[mr_track_trailer_account(low_half)];
    mr_heap_count(&counts->freed_bytes, &counts->freed_blocks, mr_track_trailer_size(low_half));
    mr_allocator.free(block);
    return true;
}

MR_INLINE void *mr_heap_malloc(size_t size, uintptr_t caller)
{
    void *block;

    return mr_heap_try_malloc(true, size, caller, &block) ? block
                                                          : mr_heap_malloc_fallback(size, caller);
}

MR_INLINE void mr_heap_free(void *block)
{
    if (MR_LIKELY(block) && !mr_heap_try_free(true, block))
        mr_heap_free_fallback(block);
}
