#include "disclaim/periodic/sweep.h"

#include <string.h>

#include "base/containers.h"
#include "disclaim/periodic/huge.h"
#include "disclaim/periodic/slice.h"

/* Resident pages are listed this much at a time, which bounds the list on any target. */
#define WINDOW_BYTES (64 * MR_MIB)

struct sweeper {
    struct mr_sweep *sweep;
    struct mr_swept_space *space;
    struct mr_round *round;
    struct mr_slice slice;
    struct mr_spans resident;

    uint64_t heap_room; /* how much more may go of the heap that a full collection reads */
    bool is_collected;  /* the current pick is such heap */

    bool splits_huge;
    struct mr_huge_test huge_test;
    uint64_t huge_checked; /* the number, plus one, of the block that `is_huge` describes */
    bool is_huge;
};

static void free_sweeper(struct sweeper *sweeper)
{
    mr_slice_free(&sweeper->slice);
    free(sweeper->huge_test.taken.items);
    mr_spans_free(&sweeper->resident);
}

/* A huge page that cannot go in any case is left to the plan, which has the reason. */
static bool is_in_huge_page(struct sweeper *sweeper, const struct mr_mapping *mapping,
                            uint64_t address)
{
    const struct mr_pagemap *pagemap = &sweeper->space->pagemap;
    const uint64_t block = address / mr_pagemap_huge_size(pagemap) + 1;
    uint64_t entry = 0;

    if (block != sweeper->huge_checked) {
        sweeper->huge_checked = block;
        sweeper->is_huge = !sweeper->splits_huge &&
                           !(mapping->flags & (MR_MAP_LOCKED | MR_MAP_HUGETLB | MR_MAP_DEVICE)) &&
                           mr_pagemap_is_huge(pagemap, mapping, address) &&
                           mr_pagemap_read(pagemap, address, &entry, 1) == 0 &&
                           entry & MR_PAGE_EXCLUSIVE;
    }
    return sweeper->is_huge;
}

static int take(struct sweeper *sweeper, const struct mr_pick *pick, struct mr_span span)
{
    sweeper->heap_room -= sweeper->is_collected ? span.end - span.start : 0;
    return mr_slice_add(&sweeper->slice, pick, span);
}

/* Returns why a small page is not due, or MR_SKIP_NONE. */
static enum mr_skip why_not_due(struct mr_history *history, uint64_t address, bool gentle)
{
    if (mr_history_is_due(history, address))
        return MR_SKIP_NONE;

    const struct mr_history_page page = mr_history_get(history, address);

    if (page.state == MR_PAGE_STATE_SKIPPED)
        return page.skip;
    if (page.state == MR_PAGE_STATE_MARKED) /* or it was in a huge page that was on trial */
        return gentle ? MR_SKIP_MARKED : MR_SKIP_NONE;
    return MR_SKIP_IN_USE;
}

static int sweep_small_page(struct sweeper *sweeper, const struct mr_pick *pick, uint64_t address)
{
    struct mr_swept_space *space = sweeper->space;
    const uint64_t size = space->pagemap.page_size;
    enum mr_skip skip = why_not_due(&space->history, address, sweeper->sweep->options->gentle);

    if (skip == MR_SKIP_NONE && sweeper->is_collected && sweeper->heap_room < size)
        skip = MR_SKIP_PAUSE_LIMIT;
    if (skip == MR_SKIP_NONE)
        return take(sweeper, pick, (struct mr_span){address, address + size});
    space->skipped[skip] += size;
    return 0;
}

/* A huge page goes in a slice of its own. `page` is its part that lies in `run`. */
static int sweep_huge_page(struct sweeper *sweeper, const struct mr_pick *page, struct mr_span run)
{
    struct mr_swept_space *space = sweeper->space;
    struct mr_huge_test *test = &sweeper->huge_test;
    const uint64_t size = page->span.end - page->span.start;
    const bool has_room = !sweeper->is_collected || sweeper->heap_room >= size;

    if (!has_room || size < mr_pagemap_huge_size(&space->pagemap)) {
        space->skipped[has_room ? MR_SKIP_HUGE_PAGE : MR_SKIP_PAUSE_LIMIT] += size;
        return 0;
    }

    int result =
        mr_slice_page_out(&sweeper->slice) ?: mr_huge_mend(test, space, sweeper->round, false);

    if (result != 0)
        return result;
    if (test->judged.end && !mr_round_limits_await(sweeper->sweep->limits, 0)) {
        space->cursor = page->span.start;
        return MR_SWEEP_STOPPED;
    }
    result = mr_huge_test(test, sweeper->sweep, page, run.end, sweeper->round);
    if (result == 0)
        space->skipped[MR_SKIP_HUGE_PAGE] += size;
    if (result <= 0)
        return result;

    /* A hot page can be all back, and yet split, before the slice has counted it as paged out. */
    const uint64_t *paged_out = &sweeper->round->paged_out[page->category];
    const uint64_t *in_use = &space->skipped[MR_SKIP_IN_USE], before = *paged_out + *in_use;

    result = take(sweeper, page, page->span) ?: mr_slice_page_out(&sweeper->slice);
    if (result == 0 && *paged_out + *in_use > before && mr_mapping_is_anonymous(page->mapping))
        result = mr_huge_note_taken(test, page);
    return result;
}

static int sweep_run(struct sweeper *sweeper, const struct mr_pick *pick, struct mr_span run)
{
    const struct mr_pagemap *pagemap = &sweeper->space->pagemap;
    const uint64_t huge_size = mr_pagemap_huge_size(pagemap);
    struct mr_pick part = *pick;
    int result = 0;

    for (; result == 0 && run.start < run.end; run.start = part.span.end) {
        const bool is_huge = is_in_huge_page(sweeper, pick->mapping, run.start);
        const uint64_t size = is_huge ? huge_size - run.start % huge_size : pagemap->page_size;

        part.span = (struct mr_span){run.start, MR_MIN(run.start + size, run.end)};
        result = is_huge ? sweep_huge_page(sweeper, &part, run)
                         : sweep_small_page(sweeper, pick, run.start);
    }
    return result;
}

/* With a reason to skip them, the resident pages are only counted. */
static int sweep_window(struct sweeper *sweeper, const struct mr_pick *pick, struct mr_span window,
                        enum mr_skip skip)
{
    int result = mr_pagemap_find(&sweeper->space->pagemap, window, MR_PAGE_PRESENT,
                                 mr_mapping_is_unshared(pick->mapping), &sweeper->resident);

    MR_FOR_EACH(run, &sweeper->resident) {
        if (skip != MR_SKIP_NONE)
            sweeper->space->skipped[skip] += run->end - run->start;
        else if (result == 0)
            result = sweep_run(sweeper, pick, *run);
    }
    return result;
}

/* These pages are left out of the history, so that they go as soon as the reason has gone. */
static enum mr_skip why_device_is_refused(struct mr_sweep *sweep, const struct mr_pick *pick)
{
    const struct mr_mapping *mapping = pick->mapping;
    const struct mr_disclaim_options *options = sweep->options;
    const bool has_swap = mr_swap_room(&sweep->conditions.swap) >= MR_SWAP_USEFUL_ROOM;

    if (!has_swap && mapping->anonymous == mapping->rss)
        return MR_SKIP_NO_SWAP;
    if (!options->automatic || options->all || options->gentle ||
        options->categories >> pick->category & 1)
        return MR_SKIP_NONE;
    if (has_swap && mapping->anonymous > 0 && sweep->devices->swap.major_fault > MR_SLOW_READ)
        return MR_SKIP_SLOW_DEVICE;
    return mapping->inode && mr_devices_read_time(sweep->devices, sweep->space->process,
                                                  sweep->mappings, mapping) > MR_SLOW_READ
               ? MR_SKIP_SLOW_DEVICE
               : MR_SKIP_NONE;
}

static int sweep_pick(struct sweeper *sweeper, const struct mr_pick *pick, uint64_t from)
{
    struct mr_sweep *sweep = sweeper->sweep;
    const uint64_t window_size = MR_MAX(WINDOW_BYTES, mr_pagemap_huge_size(&sweep->space->pagemap));
    struct mr_span window = {.end = MR_MAX(pick->span.start, from)};
    int result = 0;

    while (result == 0 && pick->mapping->rss > 0 && window.end < pick->span.end) {
        enum mr_skip skip = MR_SKIP_NONE;

        window = (struct mr_span){
            window.end, MR_MIN((window.end / window_size + 1) * window_size, pick->span.end)};
        sweeper->is_collected = false;
        if (pick->category == MR_HEAP) {
            const enum mr_generation generation =
                mr_generation_at(sweep->layout, sweep->space->pagemap.page_size, &window);

            skip = mr_policy_of_generation(sweep->policy, sweep->options, generation);
            sweeper->is_collected = generation != MR_GENERATION_YOUNG && !sweep->options->gentle;
        }
        if (mr_spans_hold_first_page(&sweep->layout->vm_tables, sweep->space->pagemap.page_size,
                                     &window))
            skip = MR_SKIP_RUNTIME_TABLES;
        if (skip == MR_SKIP_NONE)
            skip = why_device_is_refused(sweep, pick);
        result = sweep_window(sweeper, pick, window, skip);
    }
    return result;
}

/* Returns how much is out of a span of the heap. Only the history's blocks are looked at. */
static uint64_t count_out(struct mr_history *history, struct mr_span span)
{
    const uint64_t block_size = MR_HISTORY_BLOCK_PAGES * history->page_size;
    uint64_t out = 0;

    for (uint64_t block = mr_history_seek(history, span.start / block_size * block_size);
         block < span.end; block = mr_history_seek(history, block + 1))
        for (uint64_t page = MR_MAX(block, span.start); page < MR_MIN(block + block_size, span.end);
             page += history->page_size) {
            const enum mr_page_state state = mr_history_get(history, page).state;

            if (state == MR_PAGE_STATE_OUT || state == MR_PAGE_STATE_CACHED)
                out += history->page_size;
        }
    return out;
}

/* At worst, a full collection reads every page that is not young. */
static uint64_t find_heap_room(const struct mr_sweep *sweep, const struct mr_picks *picks)
{
    struct mr_history *history = &sweep->space->history;
    uint64_t room = mr_heap_pages_allowed(sweep->options->pause, sweep->devices->swap.major_fault) *
                    history->page_size;

    MR_FOR_EACH(pick, picks)
        for (struct mr_span span = pick->span; pick->category == MR_HEAP && span.start < span.end;
             span = (struct mr_span){span.end, pick->span.end})
            if (mr_generation_at(sweep->layout, history->page_size, &span) != MR_GENERATION_YOUNG) {
                const uint64_t out = count_out(history, span);

                room -= MR_MIN(room, out);
            }
    return room;
}

int mr_sweep(struct mr_sweep *sweep, const struct mr_picks *picks, struct mr_round *round)
{
    const uint64_t from = sweep->space->cursor;
    MR_CLEANUP(free_sweeper)
    struct sweeper sweeper = {
        .sweep = sweep,
        .space = sweep->space,
        .round = round,
        .slice = {.sweep = sweep, .round = round},
        .heap_room = find_heap_room(sweep, picks),
        .splits_huge = mr_policy_splits_huge(sweep->policy, sweep->options, sweep->layout),
    };
    int result = 0;

    if (from == 0)
        memset(sweep->space->skipped, 0, sizeof(sweep->space->skipped));
    sweep->space->cursor = 0;
    sweep->is_stale = false;
    for (size_t i = 0; result == 0 && i < picks->count; i++)
        result = sweep_pick(&sweeper, &picks->items[i], from);
    if (result == 0)
        result = mr_slice_page_out(&sweeper.slice);
    return result < 0 ? result : mr_huge_mend(&sweeper.huge_test, sweep->space, round, true);
}
