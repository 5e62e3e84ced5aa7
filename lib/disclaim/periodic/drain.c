#include "disclaim/periodic/round.h"

#include "base/containers.h"
#include "disclaim/swap_cache.h"

/*
 * A fault on a page in swap reads its neighbours into the swap cache too, and nothing shows which.
 * Once they are this share of what is in swap, the blocks that had such faults are drained whole.
 */
#define READ_AHEAD_DIVISOR 8

struct drainer {
    struct mr_swept_space *space;
    struct mr_spans spans, stayed;
    bool takes_read_ahead;
    bool was_reclaimed; /* the kernel has freed most of the cached pages, for want of memory */
    bool has_freed;
};

static void free_drainer(struct drainer *drainer)
{
    mr_spans_free(&drainer->spans);
    mr_spans_free(&drainer->stayed);
}

/* Lists in `spans` the pages of a block that are to be freed. */
static int list_pages(struct drainer *drainer, uint64_t block)
{
    struct mr_swept_space *space = drainer->space;
    struct mr_history *history = &space->history;
    const bool takes_cached = mr_history_rounds_since_taken(history, block) >= space->trial_rounds;
    const bool takes_out = drainer->takes_read_ahead && mr_history_had_major_fault(history, block);
    int result = 0;

    drainer->spans.count = 0;
    for (uint64_t i = 0; result == 0 && i < MR_HISTORY_BLOCK_PAGES; i++) {
        const uint64_t address = block + i * history->page_size;
        const enum mr_page_state state = mr_history_get(history, address).state;

        if ((takes_cached && state == MR_PAGE_STATE_CACHED) ||
            (takes_out && state == MR_PAGE_STATE_OUT))
            result = mr_spans_append(&drainer->spans,
                                     (struct mr_span){address, address + history->page_size});
    }
    if (takes_out)
        mr_history_set_major_fault(history, block, false);
    return result;
}

/* Narrows one span of `spans` to the pages that are still out, and appends those to `out`. */
static int keep_pages_out(struct drainer *drainer, struct mr_span span, struct mr_spans *out)
{
    struct mr_history *history = &drainer->space->history;
    uint64_t entries[MR_HISTORY_BLOCK_PAGES];
    const size_t count = (size_t)((span.end - span.start) / history->page_size);
    int result = mr_pagemap_read(&drainer->space->pagemap, span.start, entries, count);

    for (size_t i = 0; result == 0 && i < count; i++, span.start += history->page_size) {
        const struct mr_span page = {span.start, span.start + history->page_size};
        struct mr_history_page known = mr_history_get(history, page.start);
        const bool was_cached = known.state == MR_PAGE_STATE_CACHED;

        if (entries[i] & MR_PAGE_PRESENT) /* the next review counts it */
            continue;
        known.state = MR_PAGE_STATE_OUT;
        mr_history_set(history, page.start, known);
        if (was_cached && drainer->was_reclaimed)
            continue;
        if ((entries[i] & (MR_PAGE_SWAPPED | MR_PAGE_GUARD)) == MR_PAGE_SWAPPED)
            result = mr_spans_append(out, page);
    }
    return result;
}

static int drain_block(struct drainer *drainer)
{
    MR_CLEANUP(mr_spans_free) struct mr_spans out = {0};
    struct mr_swept_space *space = drainer->space;
    int result = 0;

    for (size_t i = 0; result == 0 && i < drainer->spans.count; i++)
        result = keep_pages_out(drainer, drainer->spans.items[i], &out);
    if (result == 0)
        result = mr_swap_cache_drop(space->process, &space->pagemap, space->memory_fd, &out);
    drainer->has_freed = true;

    /* Our read has mapped these, so they earn no strike, and the next sweep takes them again. */
    for (size_t i = 0; result == 0 && i < out.count; i++) {
        result = mr_pagemap_find(&space->pagemap, out.items[i], MR_PAGE_PRESENT, false,
                                 &drainer->stayed);
        MR_FOR_EACH(run, &drainer->stayed)
            mr_history_set_span(&space->history, *run, (struct mr_history_page){0});
    }
    return result;
}

int mr_drain(struct mr_swept_space *space, struct mr_round_limits *limits,
             const struct mr_swap *swap, uint64_t in_swap)
{
    MR_CLEANUP(free_drainer)
    struct drainer drainer = {
        .space = space,
        .takes_read_ahead = space->read_ahead > MR_MAX(in_swap / READ_AHEAD_DIVISOR, MR_MIB),
        .was_reclaimed = swap->cached < space->cached / 2,
    };
    int result = 0;

    if (space->cached == 0 && !drainer.takes_read_ahead)
        return 0;
    for (uint64_t block = mr_history_seek(&space->history, 0); result == 0 && block != UINT64_MAX;
         block = mr_history_seek(&space->history, block + 1)) {
        if (drainer.has_freed && !mr_round_limits_await(limits, 0))
            return 1;
        result = list_pages(&drainer, block);
        if (result == 0 && drainer.spans.count > 0)
            result = drain_block(&drainer);
    }
    if (drainer.takes_read_ahead)
        space->read_ahead = 0;
    if (drainer.was_reclaimed && drainer.has_freed)
        space->read_ahead += swap->cached;
    return result ?: drainer.has_freed;
}
