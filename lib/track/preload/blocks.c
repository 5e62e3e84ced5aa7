#include "track/preload/blocks.h"

#include "track/preload/allocator.h"
#include "track/preload/tracker.h"

/* A link is an entry's number plus one, and 0 ends a chain. Each bucket belongs to one shard. */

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
    return &mr_process.shards[(bucket * UINT32_C(0x9e3779b1) >> 24) % MR_BLOCK_SHARDS];
}

static struct mr_track_block *entry_at(uint32_t link)
{
    return &mr_process.region->blocks[link - 1];
}

static uint32_t new_entry(struct mr_block_shard *shard)
{
    uint32_t *count = &mr_process.region->header.block_count;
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

bool mr_blocks_add(const void *block, struct mr_charge charge)
{
    uint32_t bucket = bucket_of(block), link;
    uint32_t *first = &mr_process.region->block_buckets[bucket];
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
        MR_ADD(mr_process.region->header.overflows.blocks, 1);
    return link != 0;
}

bool mr_blocks_remove(const void *block, struct mr_charge *charge)
{
    uint32_t bucket = bucket_of(block), link;
    uint32_t *to = &mr_process.region->block_buckets[bucket];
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
