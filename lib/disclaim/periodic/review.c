#include "disclaim/periodic/sweep.h"

#include <errno.h>

#include "base/containers.h"
#include "base/units.h"
#include "model/metric.h"
#include "proc/files.h"
#include "proc/maps/smaps.h"
#include "proc/pages/pagemap.h"
#include "proc/pages/swap.h"

struct reviewer {
    struct mr_swept_space *space;
    struct mr_space maps;
    struct mr_round *round;
    uint64_t page_size;
    struct mr_page_cache cache;
    const struct mr_mapping *mapping; /* of `dropped` */
    struct mr_span dropped;           /* a run of a file's pages, not yet looked for in its cache */
};

static void count_dropped(struct reviewer *reviewer)
{
    struct mr_round *round = reviewer->round;

    if (reviewer->dropped.start < reviewer->dropped.end)
        round->in_page_cache = mr_bytes_add(
            round->in_page_cache,
            mr_page_cache_bytes(&reviewer->cache, reviewer->mapping, reviewer->dropped));
    reviewer->dropped = (struct mr_span){0};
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

static void review_page(struct reviewer *reviewer, const struct mr_mapping *mapping,
                        uint64_t address, uint64_t entry)
{
    struct mr_history *history = &reviewer->space->history;
    struct mr_history_page page = mr_history_get(history, address);
    const bool swapped = (entry & (MR_PAGE_SWAPPED | MR_PAGE_GUARD)) == MR_PAGE_SWAPPED;

    if (page.state != MR_PAGE_STATE_OUT && page.state != MR_PAGE_STATE_MARKED)
        return;
    if (entry & MR_PAGE_PRESENT) {
        if (page.state == MR_PAGE_STATE_MARKED)
            return;
        reviewer->round->refaulted[page.category] += reviewer->page_size;
        mr_history_strike(history, address);
        return;
    }
    if (!swapped && mr_mapping_is_anonymous(mapping)) { /* the target has discarded it */
        mr_history_forget(history, address);
        return;
    }

    if (page.state == MR_PAGE_STATE_MARKED)
        mr_history_set(history, address,
                       (struct mr_history_page){MR_PAGE_STATE_OUT, page.category});
    reviewer->round->out += reviewer->page_size;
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

static void drop_returned_frames(struct mr_swept_space *space)
{
    size_t kept = 0;

    MR_FOR_EACH(sample, &space->frames)
        if (mr_history_get(&space->history, sample->address).state == MR_PAGE_STATE_OUT)
            space->frames.items[kept++] = *sample;
    space->frames.count = kept;
}

static uint64_t estimate_swap_cache(const struct mr_swept_space *space, const struct mr_swap *swap,
                                    uint64_t swapped)
{
    const uint64_t page_size = space->pagemap.page_size;

    if (swapped == 0 || swap->cached == 0)
        return 0;

    const uint64_t pages = mr_frame_samples_in_swap_cache(&space->frames, swapped / page_size);

    return pages == MR_ABSENT ? MR_ABSENT : MR_MIN(pages * page_size, swap->cached);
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

int mr_review(struct mr_swept_space *space, struct mr_round *round)
{
    struct reviewer reviewer = {
        .space = space,
        .round = round,
        .page_size = space->pagemap.page_size,
        .cache = MR_PAGE_CACHE(space->process),
    };
    struct mr_swap swap;
    uint64_t entry;
    int result = mr_maps_read(space->process, &reviewer.maps);

    /* With nothing due and nothing out, no other call would notice an exec. */
    if (result == 0)
        result = mr_pagemap_read(&space->pagemap, 0, &entry, 1);

    round->out = round->in_page_cache = round->in_swap = 0;
    for (uint64_t block = mr_history_seek(&space->history, 0); result == 0 && block != UINT64_MAX;
         block = mr_history_seek(&space->history, block + 1))
        result = review_block(&reviewer, block);
    count_dropped(&reviewer);
    mr_page_cache_close(&reviewer.cache);
    mr_space_free(&reviewer.maps);

    drop_returned_frames(space);
    mr_swap_read(&swap, -1);
    round->in_swap_cache = estimate_swap_cache(space, &swap, round->in_swap);
    round->in_zram = estimate_compressed(&swap, round->in_swap);
    return result;
}
