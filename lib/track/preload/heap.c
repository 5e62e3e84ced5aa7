#include "track/preload/heap.h"

#include "base/macros.h"
#include "track/preload/blocks.h"
#include "track/preload/sampler.h"
#include "track/preload/sites.h"
#include "track/preload/slabs.h"
#include "track/preload/trim.h"

/* Past this, room for a trailer would cost a whole unit of alignment. */
enum {
    LARGEST_PADDED_ALIGNMENT = 64
};

/*
 * The real allocator is called from inside the tracker. So if it builds one of its functions on
 * another through the dynamic linker, the inner call passes uncounted.
 */
static bool enter(void)
{
    if (!mr_tracker_enter())
        return false;
    mr_trim_poll(&mr_process.region->header.trim);
    if (!mr_tracker.counts_blocks)
        mr_tracker_leave();
    return mr_tracker.counts_blocks;
}

/* What to ask for. A multiple of the alignment stays one, as allocators but glibc's may insist. */
static size_t with_room(size_t size, size_t alignment)
{
    if (size >= mr_allocator.smallest_unpadded || alignment > LARGEST_PADDED_ALIGNMENT)
        return size;
    return size + MR_MAX(mr_allocator.is_glibc ? 0 : alignment, MR_TRACK_TRAILER_BYTES);
}

static void count_free(struct mr_charge charge)
{
    mr_slabs_count_free(mr_sites_count_free(charge.account, charge.size), charge.size);
}

/* For the recorder, which compares the counts with malloc's own figure. `sign` is 1 or -1. */
static void count_mmap_padding(const void *block, uint64_t size, int sign)
{
    const size_t head = mr_allocator.is_glibc ? mr_allocator_chunk_head(block) : 0;

    if (!(head & MR_CHUNK_IS_MMAPPED))
        return;

    /* The word before the chunk's size has the bytes that alignment has skipped. */
    const uint64_t mapped = (head & ~(size_t)MR_CHUNK_FLAGS) + ((const size_t *)block)[-2];
    const uint64_t padding = mapped - size;

    MR_ADD(mr_process.region->header.mmap_padding, sign > 0 ? padding : -padding);
}

static bool add_to_table(void *block, struct mr_charge charge)
{
    struct mr_charge stale;

    /* The last block here may have been freed behind our back, as by dallocx. */
    if (mr_blocks_remove(block, &stale))
        count_free(stale);
    return mr_blocks_add(block, charge);
}

/* Notes the charge in the block or in the table. False if neither has room. */
static bool attach(void *block, struct mr_charge charge, bool has_room)
{
    mr_half *trailer;

    if (has_room && mr_heap_find_trailer(mr_allocator.is_glibc, block, &trailer)) {
        mr_heap_write_trailer(
            trailer, (uint32_t)mr_track_trailer(0, 0, charge.account, (uint32_t)charge.size));
        return true;
    }
    if (!add_to_table(block, charge))
        return false;
    count_mmap_padding(block, charge.size, 1);
    return true;
}

enum attachment {
    FOREIGN,
    IN_TRAILER,
    IN_TABLE
};

static enum attachment detach(void *block, struct mr_charge *charge)
{
    mr_half *trailer;

    if (mr_heap_find_trailer(mr_allocator.is_glibc, block, &trailer) &&
        mr_heap_trailer_checks(trailer, mr_process.key)) {
        charge->size = mr_track_trailer_size(trailer[MR_LOW_HALF]);
        charge->account = mr_track_trailer_account(trailer[MR_LOW_HALF]);
        if (charge->account < MR_TRACK_FIRST_SITE + MR_LOAD(mr_process.region->header.site_count)) {
            mr_heap_wipe_trailer(trailer);
            return IN_TRAILER;
        }
    }
    if (!mr_blocks_remove(block, charge))
        return FOREIGN;
    count_mmap_padding(block, charge->size, -1);
    return IN_TABLE;
}

static void count_allocation(void *block, size_t size, bool has_room, uint32_t owner)
{
    struct mr_charge charge = {size, mr_sampler_takes(size) ? mr_sites_account(owner) : owner};

    if (attach(block, charge, has_room))
        mr_slabs_count_allocation(mr_sites_count_allocation(charge.account, size), size);
}

void *mr_heap_amend(void *block, uint32_t low_half)
{
    struct mr_charge charge = {mr_track_trailer_size(low_half), mr_track_trailer_account(low_half)};

    if (!enter())
        return block;
    if (!block || !attach(block, charge, false)) {
        mr_thread.counts[charge.account].allocated_bytes -= charge.size;
        mr_thread.counts[charge.account].allocated_blocks--;
    }
    mr_tracker_leave();
    return block;
}

static void *call_allocator(enum mr_heap_call call, size_t alignment, size_t size)
{
    switch (call) {
    case MR_HEAP_CALLOC:
        return mr_allocator.calloc(1, size);
    case MR_HEAP_MEMALIGN:
        return mr_allocator.memalign(alignment, size);
    case MR_HEAP_ALIGNED_ALLOC:
        return mr_allocator.aligned_alloc(alignment, size);
    case MR_HEAP_MALLOC:
        break;
    }
    return mr_allocator.malloc(size);
}

void *mr_heap_allocate(enum mr_heap_call call, size_t alignment, size_t size, uintptr_t caller)
{
    size_t asked;
    void *block;

    if (!enter())
        return call_allocator(call, alignment, size);
    asked = with_room(size, alignment);
    block = call_allocator(call, alignment, asked);
    if (block)
        count_allocation(block, size, asked > size, mr_owners_find(caller));
    mr_tracker_leave();
    return block;
}

int mr_heap_posix_memalign(void **block, size_t alignment, size_t size, uintptr_t caller)
{
    size_t asked;
    int error;

    if (!enter())
        return mr_allocator.posix_memalign(block, alignment, size);
    asked = with_room(size, alignment);
    error = mr_allocator.posix_memalign(block, alignment, asked);
    if (error == 0 && *block)
        count_allocation(*block, size, asked > size, mr_owners_find(caller));
    mr_tracker_leave();
    return error;
}

void *mr_heap_reallocate(void *block, size_t size, uintptr_t caller)
{
    enum attachment attachment;
    struct mr_charge before;
    size_t asked;
    void *moved;

    if (!block)
        return mr_heap_malloc(size, caller);
    if (mr_early_holds(block))
        return mr_early_realloc(block, size);
    if (!enter())
        return mr_allocator.realloc(block, size);

    /* First, as another thread may be given the address before realloc returns. */
    attachment = detach(block, &before);
    /* Allocators differ on size 0: each must see it as it is. */
    asked = size ? with_room(size, 0) : 0;
    moved = mr_allocator.realloc(block, asked);
    if (attachment != FOREIGN) {
        bool has_failed = !moved && size > 0;

        if (!has_failed || !attach(block, before, attachment == IN_TRAILER))
            count_free(before);
    }
    if (moved)
        count_allocation(moved, size, asked > size, mr_owners_find(caller));
    mr_tracker_leave();
    return moved;
}

static __attribute__((noinline)) void release(void *block)
{
    struct mr_charge charge;

    if (mr_early_holds(block))
        return;
    if (enter()) {
        if (detach(block, &charge) != FOREIGN)
            count_free(charge);
        mr_tracker_leave();
    }
    /* While the tracker starts there is none, and a block of the real one's has to stay. */
    if (mr_allocator.free)
        mr_allocator.free(block);
}

void *mr_heap_count_outside_block(void *block, size_t size, uintptr_t caller)
{
    if (!block || !enter())
        return block;

    const uint32_t owner = mr_owners_find(caller);
    struct mr_charge charge = {size, mr_sampler_takes(size) ? mr_sites_account(owner) : owner};

    if (add_to_table(block, charge))
        mr_slabs_count_allocation(mr_sites_count_allocation(charge.account, size), size);
    mr_tracker_leave();
    return block;
}

bool mr_heap_count_outside_free(void *block, struct mr_charge *charge)
{
    if (!block || !enter())
        return false;

    const bool was_counted = mr_blocks_remove(block, charge);

    if (was_counted)
        count_free(*charge);
    mr_tracker_leave();
    return was_counted;
}

void *mr_heap_malloc_elsewhere(size_t size, uintptr_t caller)
{
    void *block;

    if (mr_heap_try_malloc(false, size, caller, &block))
        return block;
    return mr_heap_allocate(MR_HEAP_MALLOC, 0, size, caller);
}

void mr_heap_free_elsewhere(void *block)
{
    if (!mr_heap_try_free(false, block))
        release(block);
}

/* An inherited block keeps the size that it had in the parent. */
static bool is_trailer(const mr_half *trailer)
{
    if (mr_process.key && mr_heap_trailer_checks(trailer, mr_process.key))
        return true;
    for (size_t i = 0; i < MR_ANCESTORS && mr_tracker.ancestors_keys[i]; i++)
        if (mr_heap_trailer_checks(trailer, mr_tracker.ancestors_keys[i]))
            return true;
    return false;
}

size_t mr_heap_usable_size(void *block)
{
    mr_half *trailer;

    if (mr_early_holds(block))
        return mr_early_usable_size(block);
    if (!mr_heap_is_open(mr_allocator.is_glibc) && enter())
        mr_tracker_leave();
    if (block && mr_heap_find_trailer(mr_allocator.is_glibc, block, &trailer) &&
        is_trailer(trailer))
        return (size_t)((char *)trailer - (char *)block);
    return mr_allocator.usable_size(block);
}
