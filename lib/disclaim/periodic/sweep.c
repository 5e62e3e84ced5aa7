#include "disclaim/periodic/sweep.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/containers.h"
#include "disclaim/plan.h"
#include "proc/maps/smaps.h"

/* Resident pages are listed this much at a time, which bounds the list on any target. */
#define WINDOW_BYTES (64 * MR_MIB)

/* A slice is small enough to keep the rate even. */
#define SLICES_A_SECOND 64
#define SLICE_MAX (2 * MR_MIB)

/* A waiting round looks this often for an interruption and for new CPU time. */
#define NAP (50 * MR_MILLISECOND)

/* Before a slice, maps is read again unless the walk or the last reading is as recent as this. */
#define MAPS_AGE_MAX (20 * MR_MILLISECOND)

/* A program that runs can put memory to another use inside a mapping, which maps does not show. */
#define WALK_AGE_MAX MR_SECOND

/* The steps below give this when the sweep must stop, and otherwise 0 or a negative errno. */
#define STOPPED 1

struct sweeper {
    struct mr_sweep *sweep;
    struct mr_round *round;
    uint64_t page_size;

    struct mr_picks slice;
    uint64_t slice_bytes, slice_max;
    struct mr_plan plan;
    struct mr_spans resident, stayed;
    bool has_taken;

    struct mr_space maps; /* read after the walk; empty until then */
    int64_t maps_time;

    uint64_t huge_checked; /* the last huge-page-sized block that was asked about, plus one */
    bool is_huge;
};

static void free_sweeper(struct sweeper *sweeper)
{
    free(sweeper->slice.items);
    mr_plan_free(&sweeper->plan);
    mr_spans_free(&sweeper->resident);
    mr_spans_free(&sweeper->stayed);
    mr_space_free(&sweeper->maps);
}

bool mr_round_limits_await(struct mr_round_limits *limits, int64_t cpu)
{
    for (;;) {
        const int64_t now = mr_clock_now();

        mr_token_bucket_refill(&limits->bytes, now);
        mr_cpu_account_settle(limits->cpu);

        const int64_t ready_at = mr_token_bucket_ready_at(&limits->bytes);
        const bool can_pay = limits->cpu->balance >= cpu;

        if (limits->interrupted || ready_at >= limits->end)
            return false;
        if (ready_at <= now && can_pay)
            return true;

        const int64_t left = (can_pay ? ready_at : limits->end) - now;
        nanosleep(&(struct timespec){.tv_nsec = MR_MIN(left, NAP)}, NULL);
    }
}

bool mr_sweep_finds_unchanged(const struct mr_space *now, const struct mr_pick *pick)
{
    const struct mr_mapping *old = pick->mapping;
    const struct mr_mapping *new = mr_space_find(now, pick->span.start);

    if (!new || new->end < pick->span.end || ((new->flags ^ old->flags) & MR_MAP_OF_HEADER) ||
        new->inode != old->inode || new->device != old->device || strcmp(new->name, old->name) != 0)
        return false;
    return strcmp(old->name, "[heap]") == 0 || strcmp(old->name, "[stack]") == 0 ||
           (new->start == old->start &&new->end == old->end &&new->offset == old->offset);
}

/*
 * Sets the sweep's `is_stale` unless the walk still describes the slice. The first slice only loses
 * what has changed, so that a mapping which never stands still cannot block those after it.
 */
static int check_walk(struct sweeper *sweeper)
{
    struct mr_sweep *sweep = sweeper->sweep;
    struct mr_picks *slice = &sweeper->slice;
    const int64_t now = mr_clock_now(), age = now - sweep->walk.time;
    size_t kept = 0;

    if (age <= MAPS_AGE_MAX || mr_process_cpu_time(sweep->process) == sweep->walk.cpu_time)
        return 0;
    if (age > WALK_AGE_MAX && sweeper->has_taken) {
        sweep->is_stale = true;
        return 0;
    }
    if (now - sweeper->maps_time > MAPS_AGE_MAX) {
        const int result = mr_maps_read(sweep->process, &sweeper->maps);

        if (result < 0)
            return result;
        sweeper->maps_time = mr_clock_now();
    }
    MR_FOR_EACH(pick, slice)
        if (mr_sweep_finds_unchanged(&sweeper->maps, pick))
            slice->items[kept++] = *pick;
    sweep->is_stale = sweeper->has_taken && kept < slice->count;
    slice->count = kept;
    return 0;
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

    if (sweeper->slice.count == 0)
        return 0;

    const uint64_t start = sweeper->slice.items[0].span.start;
    const bool may_go_on = !sweeper->has_taken || mr_round_limits_await(sweep->limits, 0);
    int result = may_go_on ? check_walk(sweeper) : 0;

    if (result == 0 && (!may_go_on || sweep->is_stale)) {
        sweep->cursor = start;
        return STOPPED;
    }
    if (result == 0)
        result =
            mr_plan_make(plan, &sweeper->slice, &sweep->conditions, sweep->process, sweep->pagemap);
    if (result < 0)
        return result;

    sweeper->has_taken = true;
    mr_token_bucket_refill(&sweep->limits->bytes, mr_clock_now());
    MR_FOR_EACH(step, &plan->steps)
        sweep->limits->bytes.tokens -= (double)(step->span.end - step->span.start);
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
    const uint64_t from = sweep->cursor, page_size = sweep->pagemap->page_size;
    const uint64_t slice_bytes = MR_MIN(sweep->options->rate / SLICES_A_SECOND, SLICE_MAX);
    MR_CLEANUP(free_sweeper)
    struct sweeper sweeper = {
        .sweep = sweep,
        .round = round,
        .page_size = page_size,
        .slice_max = MR_MAX(slice_bytes / page_size, 1) * page_size,
    };
    int result = 0;

    sweep->cursor = 0;
    for (size_t i = 0; result == 0 && i < picks->count; i++)
        result = sweep_pick(&sweeper, &picks->items[i], from);
    if (result == 0)
        result = take_slice(&sweeper);
    return MR_MIN(result, 0);
}
