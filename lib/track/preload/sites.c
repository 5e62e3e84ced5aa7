#include "track/preload/sites.h"

#include <string.h>

#include "track/preload/sampler.h"
#include "track/preload/tracker.h"
#include "track/preload/unwind.h"

/* A link is a site's number plus one, and 0 ends a chain. Chains only grow, at the front. */

static uint32_t *bucket_of(const struct mr_track_stack *stack)
{
    uint64_t hash = stack->owner;

    for (size_t i = 0; i < stack->depth; i++)
        hash = (hash ^ hash >> 29 ^ stack->frames[i]) * UINT64_C(0x9e3779b97f4a7c15);
    return &mr_process.region->site_buckets[(hash >> 32) % MR_TRACK_SITE_BUCKETS];
}

static uint32_t search(uint32_t link, const struct mr_track_stack *stack)
{
    while (link) {
        const struct mr_track_stack *known = &mr_process.region->stacks[link - 1];

        if (known->owner == stack->owner && known->depth == stack->depth &&
            memcmp(known->frames, stack->frames, stack->depth * sizeof(*stack->frames)) == 0)
            break;
        link = known->next;
    }
    return link;
}

static uint32_t insert(uint32_t *bucket, const struct mr_track_stack *stack)
{
    struct mr_track_region *region = mr_process.region;
    uint32_t link;

    pthread_mutex_lock(&mr_process.sites_lock);
    link = search(*bucket, stack);
    if (!link && region->header.site_count < MR_TRACK_MAX_SITES) {
        link = region->header.site_count + 1;
        region->stacks[link - 1] = *stack;
        region->stacks[link - 1].next = *bucket;
        MR_STORE(region->header.site_count, link);
        MR_STORE(*bucket, link);
    }
    pthread_mutex_unlock(&mr_process.sites_lock);
    return link;
}

uint32_t mr_sites_account(uint32_t owner)
{
    struct mr_track_header *header = &mr_process.region->header;
    struct mr_track_stack stack = {.owner = (uint16_t)owner};
    uint32_t *bucket, link;

    stack.depth = (uint16_t)mr_unwind_stack(stack.frames, MR_TRACK_MAX_FRAMES);
    bucket = bucket_of(&stack);
    link = search(MR_LOAD(*bucket), &stack);
    if (!link && MR_LOAD(header->site_count) < MR_TRACK_MAX_SITES)
        link = insert(bucket, &stack);
    if (link)
        return MR_TRACK_FIRST_SITE + link - 1;
    MR_ADD(header->overflows.sites, 1);
    return owner;
}

static uint32_t count(uint32_t account, uint64_t size, bool is_free)
{
    uint32_t site = account - MR_TRACK_FIRST_SITE;
    struct mr_track_counts *counts;
    struct mr_estimate estimate;

    if (account < MR_TRACK_FIRST_SITE)
        return account;
    counts = &mr_process.region->sites[site];
    estimate = mr_sampler_estimate(size);
    MR_ADD(*(is_free ? &counts->freed_bytes : &counts->allocated_bytes), estimate.bytes);
    MR_ADD(*(is_free ? &counts->freed_blocks : &counts->allocated_blocks), estimate.blocks);
    return mr_process.region->stacks[site].owner;
}

uint32_t mr_sites_count_allocation(uint32_t account, uint64_t size)
{
    return count(account, size, false);
}

uint32_t mr_sites_count_free(uint32_t account, uint64_t size)
{
    return count(account, size, true);
}
