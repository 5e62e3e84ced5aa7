#include "disclaim/periodic/sweep.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/array.h"
#include "disclaim/apply.h"

/* Resident pages are listed this much at a time, which bounds the list on any target. */
#define WINDOW_BYTES (64 * MR_MIB)

/* Of the steps below, which otherwise give 0 or a negative errno. */
#define OUT_OF_TIME 1

struct sweeper {
    struct mr_sweep *sweep;
    struct mr_round *round;
    uint64_t page_size;

    struct mr_picks slice;
    uint64_t slice_bytes, slice_max;
    struct mr_plan plan;
    struct mr_spans resident, stayed;

    uint64_t huge_checked; /* the last huge-page-sized block that was asked about, plus one */
    bool is_huge;
};

static void free_sweeper(struct sweeper *sweeper)
{
    free(sweeper->slice.items);
    mr_plan_free(&sweeper->plan);
    mr_spans_free(&sweeper->resident);
    mr_spans_free(&sweeper->stayed);
}

static void set_span(const struct sweeper *sweeper, struct mr_span span,
                     struct mr_history_page page)
{
    for (; span.start < span.end; span.start += sweeper->page_size)
        mr_history_set(sweeper->sweep->history, span.start, page);
}

static void record_taken(struct sweeper *sweeper, const struct mr_step *step, struct mr_span span)
{
    const bool gentle = sweeper->sweep->options->gentle;

    sweeper->round->paged_out[step->category] += span.end - span.start;
    set_span(sweeper, span,
             (struct mr_history_page){gentle ? MR_PAGE_STATE_MARKED : MR_PAGE_STATE_OUT,
                                      step->category});
}

/* A page that is there straight after was either never let go, or is so hot that it is back. */
static int record_step(struct sweeper *sweeper, const struct mr_step *step)
{
    const struct mr_sweep *sweep = sweeper->sweep;
    uint64_t from = step->span.start;
    int result = 0;

    sweeper->stayed.count = 0;
    if (!sweep->options->gentle)
        result =
            mr_pagemap_find(sweep->pagemap, step->span, MR_PAGE_PRESENT, false, &sweeper->stayed);
    if (result < 0)
        return result;
    MR_FOR_EACH(run, &sweeper->stayed) {
        record_taken(sweeper, step, (struct mr_span){from, run->start});
        for (from = run->start; from < run->end; from += sweeper->page_size)
            mr_history_strike(sweep->history, from);
    }
    record_taken(sweeper, step, (struct mr_span){from, step->span.end});
    return 0;
}

static int record_slice(struct sweeper *sweeper)
{
    struct mr_sweep *sweep = sweeper->sweep;
    const struct mr_plan *plan = &sweeper->plan;
    int result = 0;

    MR_FOR_EACH(pick, &sweeper->slice)
        set_span(sweeper, pick->span, (struct mr_history_page){.state = MR_PAGE_STATE_PASSED});
    for (size_t i = 0; result == 0 && i < plan->applied; i++)
        if (!plan->steps.items[i].refusal)
            result = record_step(sweeper, &plan->steps.items[i]);
    for (size_t i = 0; result == 0 && i < plan->frames.count; i++)
        if (mr_history_get(sweep->history, plan->frames.items[i].address).state ==
            MR_PAGE_STATE_OUT)
            result = mr_frame_samples_offer(sweep->frames, plan->frames.items[i]);

    sweep->lacked_swap |= plan->skipped[MR_SKIP_NO_SWAP] > 0;
    sweep->lacked_ownership |= plan->skipped[MR_SKIP_NOT_OWNER] > 0;
    mr_swap_set_aside(&sweep->conditions.swap, plan->swap_wanted);
    return result;
}

static int take_slice(struct sweeper *sweeper)
{
    struct mr_sweep *sweep = sweeper->sweep;
    struct mr_plan *plan = &sweeper->plan;
    uint64_t bytes = 0;

    if (sweeper->slice.count == 0)
        return 0;
    int result =
        mr_plan_make(plan, &sweeper->slice, &sweep->conditions, sweep->process, sweep->pagemap);
    if (result < 0)
        return result;

    MR_FOR_EACH(step, &plan->steps)
        bytes += step->span.end - step->span.start;
    if (bytes > 0 && !mr_throttle_take(sweep->throttle, bytes)) {
        sweep->cursor = sweeper->slice.items[0].span.start;
        return OUT_OF_TIME;
    }
    plan->advice = sweep->options->gentle ? MADV_COLD : MADV_PAGEOUT;
    do
        result = mr_apply_batch(plan, sweep->process, sweep->pagemap);
    while (result > 0);
    if (result == 0)
        result = record_slice(sweeper);
    sweeper->slice.count = 0;
    sweeper->slice_bytes = 0;
    return result;
}

static bool is_in_huge_page(struct sweeper *sweeper, const struct mr_mapping *mapping,
                            uint64_t address)
{
    const struct mr_pagemap *pagemap = sweeper->sweep->pagemap;
    const uint64_t block = address / mr_pagemap_huge_size(pagemap) + 1;

    if (block != sweeper->huge_checked) {
        sweeper->huge_checked = block;
        sweeper->is_huge = mr_pagemap_is_huge(pagemap, mapping, address);
    }
    return sweeper->is_huge;
}

static int offer_page(struct sweeper *sweeper, const struct mr_pick *pick, uint64_t address)
{
    const struct mr_sweep *sweep = sweeper->sweep;
    struct mr_picks *slice = &sweeper->slice;

    if (!mr_history_is_due(sweep->history, address) ||
        (!sweep->options->split_huge && is_in_huge_page(sweeper, pick->mapping, address)))
        return 0;

    struct mr_pick *last = slice->count ? &slice->items[slice->count - 1] : NULL;

    if (!last || last->span.end != address || address == pick->span.start) {
        last = MR_PUSH(slice);
        if (!last)
            return -ENOMEM;
        *last = (struct mr_pick){{address, address}, pick->mapping, pick->category};
    }
    last->span.end += sweeper->page_size;
    sweeper->slice_bytes += sweeper->page_size;
    return sweeper->slice_bytes >= sweeper->slice_max ? take_slice(sweeper) : 0;
}

static int sweep_window(struct sweeper *sweeper, const struct mr_pick *pick, struct mr_span window)
{
    int result = mr_pagemap_find(sweeper->sweep->pagemap, window, MR_PAGE_PRESENT,
                                 mr_mapping_is_unshared(pick->mapping), &sweeper->resident);

    MR_FOR_EACH(run, &sweeper->resident)
        for (uint64_t page = run->start; result == 0 && page < run->end; page += sweeper->page_size)
            result = offer_page(sweeper, pick, page);
    return result;
}

/* These are left out of the history, so that they go as soon as there is swap. */
static bool waits_for_swap(const struct mr_sweep *sweep, const struct mr_mapping *mapping)
{
    return mr_swap_room(&sweep->conditions.swap) < MR_SWAP_USEFUL_ROOM &&
           mapping->anonymous == mapping->rss;
}

static int sweep_pick(struct sweeper *sweeper, const struct mr_pick *pick, uint64_t from)
{
    struct mr_sweep *sweep = sweeper->sweep;
    struct mr_span window = {.end = MR_MAX(pick->span.start, from)};
    int result = 0;

    while (result == 0 && pick->mapping->rss > 0 && window.end < pick->span.end) {
        if (waits_for_swap(sweep, pick->mapping)) {
            sweep->lacked_swap = true;
            break;
        }
        window = (struct mr_span){window.end, MR_MIN(window.end + WINDOW_BYTES, pick->span.end)};
        result = sweep_window(sweeper, pick, window);
    }
    return result;
}

int mr_sweep(struct mr_sweep *sweep, const struct mr_picks *picks, struct mr_round *round)
{
    const uint64_t from = sweep->cursor;
    MR_CLEANUP(free_sweeper)
    struct sweeper sweeper = {
        .sweep = sweep,
        .round = round,
        .page_size = sweep->pagemap->page_size,
        .slice_max = mr_throttle_slice(sweep->throttle, sweep->pagemap->page_size),
    };
    int result = 0;

    sweep->cursor = 0;
    for (size_t i = 0; result == 0 && i < picks->count; i++)
        result = sweep_pick(&sweeper, &picks->items[i], from);
    if (result == 0)
        result = take_slice(&sweeper);
    return MR_MIN(result, 0);
}
