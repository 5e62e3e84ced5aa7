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
#define POLL_PERIOD (50 * MR_MILLISECOND)

/* Before a slice, maps is read if the process has run and the last reading is older than this. */
#define MAPS_AGE_MAX (20 * MR_MILLISECOND)

/* A program that runs can put memory to another use inside a mapping, which maps does not show. */
#define WALK_AGE_MAX MR_SECOND

/* The functions below return this when the sweep must stop, and otherwise 0 or a negative errno. */
#define STOPPED 1

struct sweeper {
    struct mr_sweep *sweep;
    struct mr_swept_space *space;
    struct mr_round *round;

    struct mr_picks slice;
    uint64_t slice_bytes, slice_max;
    struct mr_plan plan;
    struct mr_spans resident;
    bool is_past_first_slice;

    struct mr_space maps; /* read after the walk; empty until then */
    int64_t maps_time;

    uint64_t huge_checked; /* the number, plus one, of the block that `is_huge` describes */
    bool is_huge;
};

static void free_sweeper(struct sweeper *sweeper)
{
    free(sweeper->slice.items);
    mr_plan_free(&sweeper->plan);
    mr_spans_free(&sweeper->resident);
    mr_space_free(&sweeper->maps);
}

bool mr_round_limits_await(struct mr_round_limits *limits, int64_t cpu)
{
    for (;;) {
        const int64_t now = mr_clock_now();

        mr_token_bucket_refill(&limits->bytes, now);
        mr_cpu_account_charge_thread(limits->cpu);

        const int64_t ready_at = mr_token_bucket_ready_at(&limits->bytes);
        const bool can_pay = limits->cpu->balance >= cpu;

        if (limits->interrupted || ready_at >= limits->end)
            return false;
        if (ready_at <= now && can_pay)
            return true;

        const int64_t left = (can_pay ? ready_at : limits->end) - now;
        nanosleep(&(struct timespec){.tv_nsec = MR_MIN(left, POLL_PERIOD)}, NULL);
    }
}

bool mr_sweep_finds_unchanged(const struct mr_space *now, const struct mr_pick *pick)
{
    const struct mr_mapping *old = pick->mapping;
    const struct mr_mapping *found = mr_space_find(now, pick->span.start);

    if (!found || found->end < pick->span.end || ((found->flags ^ old->flags) & MR_MAP_OF_HEADER) ||
        found->inode != old->inode || found->device != old->device ||
        strcmp(found->name, old->name) != 0)
        return false;
    return strcmp(old->name, "[heap]") == 0 || strcmp(old->name, "[stack]") == 0 ||
           (found->start == old->start && found->end == old->end && found->offset == old->offset);
}

/*
 * Sets the sweep's `is_stale` unless the walk still describes the slice. The first slice only drops
 * the mappings that have changed, so that one which always changes cannot block those after it.
 */
static int check_walk(struct sweeper *sweeper)
{
    struct mr_sweep *sweep = sweeper->sweep;
    struct mr_picks *slice = &sweeper->slice;
    const int64_t now = mr_clock_now(), cpu_time = mr_process_cpu_time(sweeper->space->process);
    size_t kept = 0;

    /* Even a walk that has just ended may have read its mappings seconds ago. */
    if (cpu_time > 0 && cpu_time == sweep->walk_cpu_time)
        return 0;
    if (now - sweep->walk_time > WALK_AGE_MAX && sweeper->is_past_first_slice) {
        sweep->is_stale = true;
        return 0;
    }
    if (now - sweeper->maps_time > MAPS_AGE_MAX) {
        const int result = mr_maps_read(sweeper->space->process, &sweeper->maps);

        if (result < 0)
            return result;
        sweeper->maps_time = mr_clock_now();
    }
    MR_FOR_EACH(pick, slice)
        if (mr_sweep_finds_unchanged(&sweeper->maps, pick))
            slice->items[kept++] = *pick;
    sweep->is_stale = sweeper->is_past_first_slice && kept < slice->count;
    slice->count = kept;
    return 0;
}

static void set_history(struct mr_history *history, struct mr_span span,
                        struct mr_history_page page)
{
    for (; span.start < span.end; span.start += history->page_size)
        mr_history_set(history, span.start, page);
}

/* A page that is resident straight after its page-out never left, or is so hot that it is back. */
static int record_step(struct sweeper *sweeper, const struct mr_step *step)
{
    MR_CLEANUP(mr_spans_free) struct mr_spans stayed = {0};
    struct mr_swept_space *space = sweeper->space;
    uint64_t *paged_out = &sweeper->round->paged_out[step->category];
    const bool gentle = sweeper->sweep->options->gentle;
    const int result =
        gentle ? 0 : mr_pagemap_find(&space->pagemap, step->span, MR_PAGE_PRESENT, false, &stayed);

    if (result < 0)
        return result;
    *paged_out += step->span.end - step->span.start;
    set_history(&space->history, step->span,
                (struct mr_history_page){gentle ? MR_PAGE_STATE_MARKED : MR_PAGE_STATE_OUT,
                                         step->category});
    MR_FOR_EACH(run, &stayed) {
        *paged_out -= run->end - run->start;
        for (uint64_t page = run->start; page < run->end; page += space->pagemap.page_size)
            mr_history_strike(&space->history, page);
    }
    return 0;
}

static int record_slice(struct sweeper *sweeper)
{
    struct mr_sweep *sweep = sweeper->sweep;
    struct mr_swept_space *space = sweeper->space;
    const struct mr_plan *plan = &sweeper->plan;
    int result = 0;

    MR_FOR_EACH(pick, &sweeper->slice)
        set_history(&space->history, pick->span,
                    (struct mr_history_page){.state = MR_PAGE_STATE_SKIPPED});
    for (size_t i = 0; result == 0 && i < plan->steps.count; i++)
        if (!plan->steps.items[i].refusal)
            result = record_step(sweeper, &plan->steps.items[i]);
    for (size_t i = 0; result == 0 && i < plan->frames.count; i++)
        if (mr_history_get(&space->history, plan->frames.items[i].address).state ==
            MR_PAGE_STATE_OUT)
            result = mr_frame_samples_offer(&space->frames, plan->frames.items[i]);

    sweep->lacked_swap |= plan->skipped[MR_SKIP_NO_SWAP] > 0;
    sweep->lacked_ownership |= plan->skipped[MR_SKIP_NOT_OWNER] > 0;
    mr_swap_set_aside(&sweep->conditions.swap, plan->swap_wanted);
    return result;
}

static int page_out_slice(struct sweeper *sweeper)
{
    struct mr_sweep *sweep = sweeper->sweep;
    struct mr_swept_space *space = sweeper->space;
    struct mr_plan *plan = &sweeper->plan;

    if (sweeper->slice.count == 0)
        return 0;

    const uint64_t start = sweeper->slice.items[0].span.start;
    const bool may_go_on = !sweeper->is_past_first_slice || mr_round_limits_await(sweep->limits, 0);
    int result = may_go_on ? check_walk(sweeper) : 0;

    if (result == 0 && (!may_go_on || sweep->is_stale)) {
        space->cursor = start;
        return STOPPED;
    }
    if (result == 0)
        result = mr_plan_make(plan, &sweeper->slice, &sweep->conditions, space->process,
                              &space->pagemap);
    if (result < 0)
        return result;

    sweeper->is_past_first_slice = true;
    mr_token_bucket_refill(&sweep->limits->bytes, mr_clock_now());
    MR_FOR_EACH(step, &plan->steps)
        sweep->limits->bytes.tokens -= (double)(step->span.end - step->span.start);
    plan->advice = sweep->options->gentle ? MADV_COLD : MADV_PAGEOUT;
    result = mr_plan_apply(plan, space->process, &space->pagemap) ?: record_slice(sweeper);
    sweeper->slice.count = 0;
    sweeper->slice_bytes = 0;
    return result;
}

static bool is_in_huge_page(struct sweeper *sweeper, const struct mr_mapping *mapping,
                            uint64_t address)
{
    const struct mr_pagemap *pagemap = &sweeper->space->pagemap;
    const uint64_t block = address / mr_pagemap_huge_size(pagemap) + 1;

    if (block != sweeper->huge_checked) {
        sweeper->huge_checked = block;
        sweeper->is_huge = mr_pagemap_is_huge(pagemap, mapping, address);
    }
    return sweeper->is_huge;
}

static int add_page_if_due(struct sweeper *sweeper, const struct mr_pick *pick, uint64_t address)
{
    const uint64_t page_size = sweeper->space->pagemap.page_size;
    struct mr_picks *slice = &sweeper->slice;

    if (!mr_history_is_due(&sweeper->space->history, address) ||
        (!sweeper->sweep->options->split_huge && is_in_huge_page(sweeper, pick->mapping, address)))
        return 0;

    struct mr_pick *last = slice->count ? &slice->items[slice->count - 1] : NULL;

    if (!last || last->span.end != address || address == pick->span.start) {
        last = MR_PUSH(slice);
        if (!last)
            return -ENOMEM;
        *last = (struct mr_pick){{address, address}, pick->mapping, pick->category};
    }
    last->span.end += page_size;
    sweeper->slice_bytes += page_size;
    return sweeper->slice_bytes >= sweeper->slice_max ? page_out_slice(sweeper) : 0;
}

static int sweep_window(struct sweeper *sweeper, const struct mr_pick *pick, struct mr_span window)
{
    const uint64_t page_size = sweeper->space->pagemap.page_size;
    int result = mr_pagemap_find(&sweeper->space->pagemap, window, MR_PAGE_PRESENT,
                                 mr_mapping_is_unshared(pick->mapping), &sweeper->resident);

    MR_FOR_EACH(run, &sweeper->resident)
        for (uint64_t page = run->start; result == 0 && page < run->end; page += page_size)
            result = add_page_if_due(sweeper, pick, page);
    return result;
}

/* Such a mapping is left out of the history, so that its pages go as soon as there is swap. */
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
    const uint64_t from = sweep->space->cursor, page_size = sweep->space->pagemap.page_size;
    const uint64_t slice_bytes = MR_MIN(sweep->options->rate / SLICES_A_SECOND, SLICE_MAX);
    MR_CLEANUP(free_sweeper)
    struct sweeper sweeper = {
        .sweep = sweep,
        .space = sweep->space,
        .round = round,
        .slice_max = MR_MAX(slice_bytes / page_size, 1) * page_size,
    };
    int result = 0;

    sweep->space->cursor = 0;
    sweep->is_stale = false;
    for (size_t i = 0; result == 0 && i < picks->count; i++)
        result = sweep_pick(&sweeper, &picks->items[i], from);
    if (result == 0)
        result = page_out_slice(&sweeper);
    return MR_MIN(result, 0);
}
