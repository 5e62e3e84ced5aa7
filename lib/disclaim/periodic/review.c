#include "disclaim/periodic/round.h"

#include <errno.h>

#include "base/containers.h"
#include "base/units.h"
#include "model/metric.h"
#include "proc/files.h"
#include "proc/maps/smaps.h"
#include "proc/pages/pagemap.h"
#include "proc/pages/swap.h"

/* One major fault reads at most this many pages from swap, unless vm.page-cluster was raised. */
#define READ_AHEAD_PAGES 8

struct reviewer {
    struct mr_swept_space *space;
    struct mr_space maps;
    struct mr_round *round;
    struct mr_refaults *refaults;
    uint64_t page_size;
    bool evicts;
    struct mr_page_cache cache;
    const struct mr_mapping *mapping; /* of `dropped` */
    struct mr_span dropped;           /* a run of a file's pages, not yet looked for in its cache */
};

static void count_dropped(struct reviewer *reviewer)
{
    const struct mr_mapping *mapping = reviewer->mapping;
    const struct mr_span span = reviewer->dropped;

    reviewer->dropped = (struct mr_span){0};
    if (span.start == span.end)
        return;

    /* Eviction would start to write the dirty pages of a mapping that can have them. */
    const bool may_be_dirty = (mapping->flags & MR_MAP_SHARED) && (mapping->flags & MR_MAP_WRITE);
    const uint64_t cached = reviewer->evicts && !may_be_dirty
                                ? mr_page_cache_evict(&reviewer->cache, mapping, span)
                                : mr_page_cache_bytes(&reviewer->cache, mapping, span);

    reviewer->round->in_page_cache = mr_bytes_add(reviewer->round->in_page_cache, cached);
}

static void add_dropped(struct reviewer *reviewer, const struct mr_mapping *mapping,
                        uint64_t address)
{
    if (reviewer->mapping != mapping || reviewer->dropped.end != address) {
        count_dropped(reviewer);
        reviewer->mapping = mapping;
        reviewer->dropped.start = address;
    }
    reviewer->dropped.end = address + reviewer->page_size;
}

static void count_refault(struct reviewer *reviewer, uint64_t address, struct mr_history_page page,
                          uint64_t entry)
{
    struct mr_history *history = &reviewer->space->history;

    reviewer->round->refaulted[page.category] += reviewer->page_size;
    if (page.state == MR_PAGE_STATE_CACHED) {
        reviewer->refaults->from_swap_cache++;
    } else if (entry & MR_PAGE_FILE && page.category != MR_SHARED_MEMORY) {
        reviewer->refaults->from_files++;
    } else {
        reviewer->refaults->from_swap++;
        mr_history_set_major_fault(history, address, true);
    }
    mr_history_strike_refault(history, address);
}

static void review_page(struct reviewer *reviewer, const struct mr_mapping *mapping,
                        uint64_t address, uint64_t entry)
{
    struct mr_history *history = &reviewer->space->history;
    struct mr_history_page page = mr_history_get(history, address);
    const bool swapped = (entry & (MR_PAGE_SWAPPED | MR_PAGE_GUARD)) == MR_PAGE_SWAPPED;

    if (page.state == MR_PAGE_STATE_IN || page.state == MR_PAGE_STATE_SKIPPED)
        return;
    if (entry & MR_PAGE_PRESENT) {
        if (page.state != MR_PAGE_STATE_MARKED)
            count_refault(reviewer, address, page, entry);
        return;
    }
    if (!swapped && mr_mapping_is_anonymous(mapping)) { /* the target has discarded it */
        mr_history_forget(history, address);
        return;
    }

    if (page.state == MR_PAGE_STATE_MARKED)
        mr_history_set(
            history, address,
            (struct mr_history_page){.state = MR_PAGE_STATE_OUT, .category = page.category});
    reviewer->round->out += reviewer->page_size;
    if (page.state == MR_PAGE_STATE_CACHED && swapped)
        reviewer->space->cached += reviewer->page_size;
    if (swapped)
        reviewer->round->in_swap += reviewer->page_size;
    else
        add_dropped(reviewer, mapping, address);
}

static int review_block(struct reviewer *reviewer, uint64_t address)
{
    const struct mr_pagemap *pagemap = &reviewer->space->pagemap;
    const struct mr_space *maps = &reviewer->maps;
    uint64_t entries[MR_HISTORY_BLOCK_PAGES];
    size_t at = mr_space_seek(maps, address);

    int result = mr_pagemap_read(pagemap, address, entries, MR_COUNT_OF(entries));
    /* The last block of user space is a page short. */
    if (result == -EFAULT) {
        entries[MR_COUNT_OF(entries) - 1] = 0;
        result = mr_pagemap_read(pagemap, address, entries, MR_COUNT_OF(entries) - 1);
    }
    for (size_t i = 0; result == 0 && i < MR_COUNT_OF(entries); i++) {
        at += at < maps->count && maps->items[at].end <= address;
        if (at < maps->count && maps->items[at].start <= address)
            review_page(reviewer, &maps->items[at], address, entries[i]);
        else
            mr_history_forget(&reviewer->space->history, address);
        address += reviewer->page_size;
    }
    return result;
}

/* What was read from swap and is not mapped is in the swap cache. Only the host counts reads. */
static void count_read_ahead(struct mr_swept_space *space, const struct mr_swap *swap,
                             uint64_t major_faults, uint64_t mapped)
{
    const uint64_t page_size = space->pagemap.page_size, before = space->pages_read;
    uint64_t read = major_faults * READ_AHEAD_PAGES;

    space->pages_read = mr_swap_pages_read();
    if (before != MR_ABSENT && space->pages_read != MR_ABSENT)
        read = MR_MIN(read, space->pages_read - before);
    space->read_ahead += read * page_size;
    space->read_ahead -= MR_MIN(space->read_ahead, mapped * page_size);
    space->read_ahead = MR_MIN(space->read_ahead, swap->cached);
}

/*
 * No file says whether another process's page is in the swap cache. The host's figures bound what
 * we expect, and they are exact where nothing else uses swap.
 */
static uint64_t estimate_swap_cache(const struct mr_swap *swap, uint64_t swapped, uint64_t expected)
{
    if (swap->total == MR_ABSENT || swap->free == MR_ABSENT || swap->cached == MR_ABSENT)
        return MR_MIN(expected, swapped);

    const uint64_t used = mr_bytes_less(swap->total, swap->free);
    const uint64_t not_in_ram = mr_bytes_less(used, swap->cached);
    const uint64_t least = mr_bytes_less(swapped, not_in_ram);

    return MR_MIN(MR_MAX(expected, least), MR_MIN(swap->cached, swapped));
}

/* The kernel gives only one compression ratio, for the whole host. */
static uint64_t estimate_compressed(const struct mr_swap *swap, uint64_t swapped)
{
    if (swapped == 0 || !swap->compressed)
        return 0;

    const uint64_t ram = mr_swap_compressed_ram(), used = swap->total - swap->free;

    if (ram == MR_ABSENT || swap->total == MR_ABSENT || swap->free >= swap->total)
        return MR_ABSENT;
    return (uint64_t)((double)swapped * (double)MR_MIN(ram, used) / (double)used) / MR_KIB * MR_KIB;
}

int mr_review(struct mr_swept_space *space, struct mr_round *round, struct mr_refaults *refaults,
              bool may_evict)
{
    struct reviewer reviewer = {
        .space = space,
        .round = round,
        .refaults = refaults,
        .page_size = space->pagemap.page_size,
        .evicts = may_evict && refaults->major_faults > 0,
        .cache = MR_PAGE_CACHE(space->process),
    };
    const uint64_t from_swap = refaults->from_swap;
    struct mr_swap swap;
    int result = mr_maps_read(space->process, &reviewer.maps);

    /* With nothing due and nothing out, no other call would notice an exec. */
    if (result == 0)
        result = mr_pagemap_check_space(&space->pagemap);

    round->out = round->in_page_cache = round->in_swap = space->cached = 0;
    for (uint64_t block = mr_history_seek(&space->history, 0); result == 0 && block != UINT64_MAX;
         block = mr_history_seek(&space->history, block + 1))
        result = review_block(&reviewer, block);
    count_dropped(&reviewer);
    mr_page_cache_close(&reviewer.cache);
    mr_space_free(&reviewer.maps);

    mr_swap_read(&swap, -1);
    count_read_ahead(space, &swap, refaults->major_faults, refaults->from_swap - from_swap);
    round->in_swap_cache =
        estimate_swap_cache(&swap, round->in_swap, space->cached + space->read_ahead);
    round->in_zram = estimate_compressed(&swap, round->in_swap - round->in_swap_cache);
    return result;
}
