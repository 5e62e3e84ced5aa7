#include "track/preload/heap.h"

#include "base/macros.h"
#include "track/preload/trim.h"

/*
 * The table has the live blocks that have no trailer. A link is an entry's number plus one, and 0
 * ends a chain. Each bucket belongs to one shard.
 */

/*
 * Neighbours get neighbouring buckets, so only the buckets' pages that match the heap's are ever
 * touched. These blocks are 4 KiB or more apart, unless the allocator allows no trailers at all.
 */
static uint32_t bucket_of(const void *block)
{
    uintptr_t unit = (uintptr_t)block >> (mr_allocator.smallest_large ? 12 : 5);

    return (uint32_t)(unit % MR_TRACK_BLOCK_BUCKETS);
}

/* On arm64 a pointer's top byte may be a tag, which the recorder's page tables know nothing of. */
static uint64_t address_of(const void *block)
{
    return (uintptr_t)block & UINT64_MAX >> 8;
}

static struct mr_block_shard *shard_of(uint32_t bucket)
{
    return &mr_image.shards[(bucket * UINT32_C(0x9e3779b1) >> 24) % MR_BLOCK_SHARDS];
}

static struct mr_track_block *entry_at(uint32_t link)
{
    return &mr_image.file->blocks[link - 1];
}

static uint32_t new_entry(struct mr_block_shard *shard)
{
    uint32_t *count = &mr_image.file->header.block_count;
    uint32_t link = shard->first_free;

    if (link) {
        shard->first_free = entry_at(link)->next;
        return link;
    }
    for (link = MR_LOAD(*count); link < MR_TRACK_MAX_BLOCKS;)
        if (__atomic_compare_exchange_n(count, &link, link + 1, true, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED))
            return link + 1;
    return 0;
}

/* Returns false if the table is full. */
static bool insert_entry(const void *block, struct mr_charge charge)
{
    uint32_t bucket = bucket_of(block), link;
    uint32_t *first = &mr_image.file->block_buckets[bucket];
    struct mr_block_shard *shard = shard_of(bucket);

    pthread_mutex_lock(&shard->lock);
    link = new_entry(shard);
    if (link) {
        struct mr_track_block *entry = entry_at(link);

        entry->size = charge.size;
        entry->account = charge.account;
        entry->next = *first;
        MR_STORE(entry->address, address_of(block));
        MR_STORE(*first, link);
    }
    pthread_mutex_unlock(&shard->lock);
    if (!link)
        MR_ADD(mr_image.file->header.overflows.blocks, 1);
    return link != 0;
}

/* Returns false if the block is not in the table. */
static bool remove_entry(const void *block, struct mr_charge *charge)
{
    uint32_t bucket = bucket_of(block), link;
    uint32_t *to = &mr_image.file->block_buckets[bucket];
    struct mr_block_shard *shard = shard_of(bucket);

    if (!MR_LOAD(*to))
        return false;
    pthread_mutex_lock(&shard->lock);
    while ((link = *to) && entry_at(link)->address != address_of(block))
        to = &entry_at(link)->next;
    if (link) {
        struct mr_track_block *entry = entry_at(link);

        *charge = (struct mr_charge){entry->size, entry->account};
        MR_STORE(*to, entry->next);
        entry->address = 0;
        entry->next = shard->first_free;
        shard->first_free = link;
    }
    pthread_mutex_unlock(&shard->lock);
    return link != 0;
}

/* Past this, room for a trailer would cost a whole unit of alignment. */
enum {
    LARGEST_PADDED_ALIGNMENT = 64
};

/*
 * The real allocator is called from inside the tracker. So if it builds one of its functions on
 * another through the dynamic linker, the inner call passes uncounted.
 */
static bool enter_to_count(void)
{
    if (!mr_tracker_enter())
        return false;
    if (MR_UNLIKELY(__atomic_load_n(&mr_image.file->header.trim.request, __ATOMIC_RELAXED)))
        mr_trim_serve(&mr_image.file->header.trim);
    if (!mr_tracker.counts_blocks)
        mr_tracker_leave();
    return mr_tracker.counts_blocks;
}

/*
 * Returns the size to ask the allocator for. A multiple of the alignment stays one, as allocators
 * but glibc's may insist.
 */
static size_t size_with_trailer(size_t size, size_t alignment)
{
    if (size >= mr_allocator.smallest_unpadded || alignment > LARGEST_PADDED_ALIGNMENT)
        return size;
    return size + MR_MAX(mr_allocator.is_glibc ? 0 : alignment, MR_TRACK_TRAILER_BYTES);
}

/* The recorder needs this to compare the counts with malloc's own figure. `sign` is 1 or -1. */
static void count_mmap_padding(const void *block, uint64_t size, int sign)
{
    const size_t head = mr_allocator.is_glibc ? mr_allocator_chunk_head(block) : 0;

    if (!(head & MR_CHUNK_IS_MMAPPED))
        return;

    /* The word before the chunk's size has the bytes that alignment has skipped. */
    const uint64_t mapped = (head & ~(size_t)MR_CHUNK_FLAGS) + ((const size_t *)block)[-2];
    const uint64_t padding = mapped - size;

    MR_ADD(mr_image.file->header.mmap_padding, sign > 0 ? padding : -padding);
}

static bool add_to_table(void *block, struct mr_charge charge)
{
    struct mr_charge stale;

    /* The last block at this address may have been freed by an unhooked call, such as dallocx. */
    if (remove_entry(block, &stale))
        mr_accounts_count(stale, true);
    return insert_entry(block, charge);
}

/* Stores the charge in the block's trailer or in the table. Returns false if neither has room. */
static bool attach_charge(void *block, struct mr_charge charge, bool has_room)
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

static enum attachment detach_charge(void *block, struct mr_charge *charge)
{
    mr_half *trailer;

    if (mr_heap_find_trailer(mr_allocator.is_glibc, block, &trailer) &&
        mr_heap_trailer_checks(trailer, mr_image.key)) {
        charge->size = mr_track_trailer_size(trailer[MR_LOW_HALF]);
        charge->account = mr_track_trailer_account(trailer[MR_LOW_HALF]);
        if (charge->account < MR_TRACK_FIRST_SITE + MR_LOAD(mr_image.file->header.site_count)) {
            mr_heap_wipe_trailer(trailer);
            return IN_TRAILER;
        }
    }
    if (!remove_entry(block, charge))
        return FOREIGN;
    count_mmap_padding(block, charge->size, -1);
    return IN_TABLE;
}

static void count_allocation(void *block, size_t size, bool has_room, uintptr_t caller)
{
    const struct mr_charge charge = mr_accounts_charge(size, caller);

    if (attach_charge(block, charge, has_room))
        mr_accounts_count(charge, false);
}

void *mr_heap_correct_count(void *block, uint32_t low_half)
{
    struct mr_charge charge = {mr_track_trailer_size(low_half), mr_track_trailer_account(low_half)};

    if (!enter_to_count())
        return block;
    if (!block || !attach_charge(block, charge, false)) {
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

    if (!enter_to_count())
        return call_allocator(call, alignment, size);
    asked = size_with_trailer(size, alignment);
    block = call_allocator(call, alignment, asked);
    if (block)
        count_allocation(block, size, asked > size, caller);
    mr_tracker_leave();
    return block;
}

int mr_heap_posix_memalign(void **block, size_t alignment, size_t size, uintptr_t caller)
{
    size_t asked;
    int error;

    if (!enter_to_count())
        return mr_allocator.posix_memalign(block, alignment, size);
    asked = size_with_trailer(size, alignment);
    error = mr_allocator.posix_memalign(block, alignment, asked);
    if (error == 0 && *block)
        count_allocation(*block, size, asked > size, caller);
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
    if (!enter_to_count())
        return mr_allocator.realloc(block, size);

    /* This comes first, because another thread may be given the address before realloc returns. */
    attachment = detach_charge(block, &before);
    /* Allocators differ on size 0: each must see it as it is. */
    asked = size ? size_with_trailer(size, 0) : 0;
    moved = mr_allocator.realloc(block, asked);
    if (attachment != FOREIGN) {
        bool has_failed = !moved && size > 0;

        if (!has_failed || !attach_charge(block, before, attachment == IN_TRAILER))
            mr_accounts_count(before, true);
    }
    if (moved)
        count_allocation(moved, size, asked > size, caller);
    mr_tracker_leave();
    return moved;
}

static __attribute__((noinline)) void free_slowly(void *block)
{
    struct mr_charge charge;

    if (mr_early_holds(block))
        return;
    if (enter_to_count()) {
        if (detach_charge(block, &charge) != FOREIGN)
            mr_accounts_count(charge, true);
        mr_tracker_leave();
    }
    /* The real free is not known while the tracker starts, so such a block stays allocated. */
    if (mr_allocator.free)
        mr_allocator.free(block);
}

void *mr_heap_count_outside_block(void *block, size_t size, uintptr_t caller)
{
    if (!block || !enter_to_count())
        return block;

    const struct mr_charge charge = mr_accounts_charge(size, caller);

    if (add_to_table(block, charge))
        mr_accounts_count(charge, false);
    mr_tracker_leave();
    return block;
}

bool mr_heap_count_outside_free(void *block, struct mr_charge *charge)
{
    if (!block || !enter_to_count())
        return false;

    const bool was_counted = remove_entry(block, charge);

    if (was_counted)
        mr_accounts_count(*charge, true);
    mr_tracker_leave();
    return was_counted;
}

void *mr_heap_malloc_fallback(size_t size, uintptr_t caller)
{
    void *block;

    if (mr_heap_try_malloc(false, size, caller, &block))
        return block;
    return mr_heap_allocate(MR_HEAP_MALLOC, 0, size, caller);
}

void mr_heap_free_fallback(void *block)
{
    if (!mr_heap_try_free(false, block))
        free_slowly(block);
}

/* An inherited block keeps the size that it had in the parent. */
static bool is_trailer(const mr_half *trailer)
{
    if (mr_image.key && mr_heap_trailer_checks(trailer, mr_image.key))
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
    if (!mr_heap_has_fast_path(mr_allocator.is_glibc) && enter_to_count())
        mr_tracker_leave();
    if (block && mr_heap_find_trailer(mr_allocator.is_glibc, block, &trailer) &&
        is_trailer(trailer))
        return (size_t)((char *)trailer - (char *)block);
    return mr_allocator.usable_size(block);
}
