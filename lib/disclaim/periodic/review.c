#include "disclaim/periodic/sweep.h"

#include <errno.h>

#include "base/containers.h"
#include "base/units.h"
#include "model/metric.h"
#include "proc/files.h"
#include "proc/pages/pagemap.h"
#include "proc/pages/swap.h"

struct reviewer {
    const struct mr_review *review;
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
    struct mr_history *history = reviewer->review->history;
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
    if (!swapped && mr_mapping_is_anonymous(mapping)) { /* the target has given it up */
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
    const struct mr_review *review = reviewer->review;
    const struct mr_space *space = review->space;
    uint64_t entries[MR_HISTORY_BLOCK_PAGES];
    size_t at = mr_space_seek(space, address);

    int result = mr_pagemap_read(review->pagemap, address, entries, MR_COUNT_OF(entries));
    /* The last block of user space is a page short. */
    if (result == -EFAULT) {
        entries[MR_COUNT_OF(entries) - 1] = 0;
        result = mr_pagemap_read(review->pagemap, address, entries, MR_COUNT_OF(entries) - 1);
    }
    for (size_t i = 0; result == 0 && i < MR_COUNT_OF(entries); i++) {
        at += at < space->count && space->items[at].end <= address;
        if (at < space->count && space->items[at].start <= address)
            review_page(reviewer, &space->items[at], address, entries[i]);
        else
            mr_history_forget(review->history, address);
        address += reviewer->page_size;
    }
    return result;
}

static void drop_returned_frames(const struct mr_review *review)
{
    size_t kept = 0;

    MR_FOR_EACH(sample, review->frames)
        if (mr_history_get(review->history, sample->address).state == MR_PAGE_STATE_OUT)
            review->frames->items[kept++] = *sample;
    review->frames->count = kept;
}

static uint64_t share_of(uint64_t bytes, uint64_t part, uint64_t whole)
{
    return (uint64_t)((double)bytes * (double)MR_MIN(part, whole) / (double)whole) / MR_KIB *
           MR_KIB;
}

static uint64_t swap_cached(const struct mr_frame_samples *frames, const struct mr_swap *swap,
                            uint64_t swapped)
{
    if (swapped == 0 || swap->cached == 0)
        return 0;

    MR_CLEANUP(mr_closep) int frames_fd = mr_page_flags_open();
    uint64_t known = 0;
    uint64_t cached = 0;

    MR_FOR_EACH(sample, frames) {
        int answer = mr_page_flags_test(frames_fd, sample->frame, KPF_SWAPCACHE);
        known += answer >= 0;
        cached += answer > 0;
    }
    return known ? MR_MIN(share_of(swapped, cached, known), swap->cached) : MR_ABSENT;
}

/* The kernel does not say whose pages compress how well, so ours get the host's ratio. */
static uint64_t compressed_size(const struct mr_swap *swap, uint64_t swapped)
{
    if (swapped == 0 || !swap->compressed)
        return 0;

    const uint64_t ram = mr_swap_compressed_ram();

    if (ram == MR_ABSENT || swap->total == MR_ABSENT || swap->free >= swap->total)
        return MR_ABSENT;
    return share_of(swapped, ram, swap->total - swap->free);
}

int mr_review(const struct mr_review *review, struct mr_round *round)
{
    struct reviewer reviewer = {
        .review = review,
        .round = round,
        .page_size = review->pagemap->page_size,
        .cache = MR_PAGE_CACHE(review->process),
    };
    struct mr_swap swap;
    int result = 0;

    round->out = round->in_page_cache = round->in_swap = 0;
    for (uint64_t block = mr_history_seek(review->history, 0); result == 0 && block != UINT64_MAX;
         block = mr_history_seek(review->history, block + 1))
        result = review_block(&reviewer, block);
    count_dropped(&reviewer);
    mr_page_cache_close(&reviewer.cache);

    drop_returned_frames(review);
    mr_swap_read(&swap, -1);
    round->in_swap_cache = swap_cached(review->frames, &swap, round->in_swap);
    round->in_zram = compressed_size(&swap, round->in_swap);
    return result;
}
