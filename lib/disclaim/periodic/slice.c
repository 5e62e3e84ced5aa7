#include "disclaim/periodic/slice.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "base/containers.h"
#include "proc/maps/smaps.h"

/* A slice is small enough to keep the rate even. */
#define SLICES_A_SECOND 64
#define SLICE_MAX (2 * MR_MIB)

/* Before a slice, maps is read if the process has run and the last reading is older than this. */
#define MAPS_AGE_MAX (20 * MR_MILLISECOND)

/* A program that runs can put memory to another use inside a mapping, which maps does not show. */
#define WALK_AGE_MAX MR_SECOND

/* A fault on a file maps and reads its neighbours too, so a page costs a part of one. */
#define FILE_PAGES_A_FAULT 4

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
static int check_walk(struct mr_slice *slice)
{
    struct mr_sweep *sweep = slice->sweep;
    struct mr_picks *picks = &slice->picks;
    const int64_t now = mr_clock_now(), cpu_time = mr_process_cpu_time(sweep->space->process);
    size_t kept = 0;

    /* Even a walk that has just ended may have read its mappings seconds ago. */
    if (cpu_time > 0 && cpu_time == sweep->walk_cpu_time)
        return 0;
    if (now - sweep->walk_time > WALK_AGE_MAX && slice->is_past_first) {
        sweep->is_stale = true;
        return 0;
    }
    if (now - slice->maps_time > MAPS_AGE_MAX) {
        const int result = mr_maps_read(sweep->space->process, &slice->maps);

        if (result < 0)
            return result;
        slice->maps_time = mr_clock_now();
    }
    MR_FOR_EACH(pick, picks)
        if (mr_sweep_finds_unchanged(&slice->maps, pick))
            picks->items[kept++] = *pick;
    sweep->is_stale = slice->is_past_first && kept < picks->count;
    picks->count = kept;
    return 0;
}

/* A page that is resident straight after its page-out never left, or is so hot that it is back. */
static int record_step(struct mr_slice *slice, const struct mr_step *step)
{
    MR_CLEANUP(mr_spans_free) struct mr_spans stayed = {0};
    struct mr_swept_space *space = slice->sweep->space;
    uint64_t *paged_out = &slice->round->paged_out[step->category];
    const bool gentle = slice->sweep->options->gentle;
    const bool lingers =
        slice->sweep->devices->swap.lingers && step->backing == MR_BACKING_ANONYMOUS;
    const enum mr_page_state state = lingers ? MR_PAGE_STATE_CACHED : MR_PAGE_STATE_OUT;
    const int result =
        gentle ? 0 : mr_pagemap_find(&space->pagemap, step->span, MR_PAGE_PRESENT, false, &stayed);

    if (result < 0)
        return result;
    *paged_out += step->span.end - step->span.start;
    mr_history_set_span(&space->history, step->span,
                        (struct mr_history_page){.state = gentle ? MR_PAGE_STATE_MARKED : state,
                                                 .category = step->category});
    space->skipped[MR_SKIP_MARKED] += gentle ? step->span.end - step->span.start : 0;
    MR_FOR_EACH(run, &stayed) {
        *paged_out -= run->end - run->start;
        space->skipped[MR_SKIP_IN_USE] += run->end - run->start;
        for (uint64_t page = run->start; page < run->end; page += space->pagemap.page_size)
            mr_history_strike_refault(&space->history, page);
    }
    return 0;
}

/* Returns the time that the process would stall if all the step's pages were hot. */
static int64_t risk_of(struct mr_sweep *sweep, const struct mr_step *step)
{
    const struct mr_swap_speed *swap = &sweep->devices->swap;
    const int64_t pages =
        (int64_t)((step->span.end - step->span.start) / sweep->space->pagemap.page_size);

    if (sweep->options->gentle)
        return 0;
    if (step->backing != MR_BACKING_FILE)
        return pages * (swap->lingers ? swap->minor_fault : swap->major_fault);

    const int64_t read_time =
        mr_devices_read_time(sweep->devices, sweep->space->process, sweep->mappings, step->mapping);

    sweep->file_read_time = MR_MAX(sweep->file_read_time, read_time);
    return pages * read_time / FILE_PAGES_A_FAULT;
}

static void record_skip(struct mr_swept_space *space, struct mr_span span, enum mr_skip skip)
{
    mr_history_set_span(&space->history, span,
                        (struct mr_history_page){.state = MR_PAGE_STATE_SKIPPED, .skip = skip});
    space->skipped[skip] += span.end - span.start;
}

static int record_slice(struct mr_slice *slice)
{
    struct mr_sweep *sweep = slice->sweep;
    const struct mr_plan *plan = &slice->plan;
    int result = 0;

    MR_FOR_EACH(run, &plan->skipped_runs)
        record_skip(slice->sweep->space, run->span, run->skip);
    for (size_t i = 0; result == 0 && i < plan->steps.count; i++) {
        const struct mr_step *step = &plan->steps.items[i];

        sweep->allowance -= risk_of(sweep, step);
        if (step->refusal)
            record_skip(slice->sweep->space, step->span, MR_SKIP_REFUSED);
        else
            result = record_step(slice, step);
    }
    mr_swap_set_aside(&sweep->conditions.swap, plan->swap_wanted);
    return result;
}

int mr_slice_page_out(struct mr_slice *slice)
{
    struct mr_sweep *sweep = slice->sweep;
    struct mr_swept_space *space = slice->sweep->space;
    struct mr_plan *plan = &slice->plan;

    if (slice->picks.count == 0)
        return 0;

    const uint64_t start = slice->picks.items[0].span.start;
    const bool may_go_on =
        !slice->is_past_first || (sweep->allowance > 0 && mr_round_limits_await(sweep->limits, 0));
    int result = may_go_on ? check_walk(slice) : 0;

    if (result == 0 && (!may_go_on || sweep->is_stale)) {
        /* The next sweep goes over the same pages again, and counts what it skips there. */
        memcpy(space->skipped, slice->skipped_before, sizeof(space->skipped));
        space->cursor = start;
        return MR_SWEEP_STOPPED;
    }
    if (result == 0)
        result =
            mr_plan_make(plan, &slice->picks, &sweep->conditions, space->process, &space->pagemap);
    if (result < 0)
        return result;

    slice->is_past_first = true;
    mr_token_bucket_refill(&sweep->limits->bytes, mr_clock_now());
    MR_FOR_EACH(step, &plan->steps)
        sweep->limits->bytes.tokens -= (double)(step->span.end - step->span.start);
    plan->advice = sweep->options->gentle ? MADV_COLD : MADV_PAGEOUT;
    result = mr_plan_apply(plan, space->process, &space->pagemap) ?: record_slice(slice);
    slice->picks.count = 0;
    slice->bytes = 0;
    return result;
}

static uint64_t size_limit(const struct mr_sweep *sweep)
{
    return MR_MIN(sweep->options->rate / SLICES_A_SECOND, SLICE_MAX);
}

int mr_slice_add(struct mr_slice *slice, const struct mr_pick *pick, struct mr_span span)
{
    const uint64_t size = span.end - span.start;
    struct mr_picks *picks = &slice->picks;
    struct mr_pick *last = picks->count ? &picks->items[picks->count - 1] : NULL;

    if (!last)
        memcpy(slice->skipped_before, slice->sweep->space->skipped, sizeof(slice->skipped_before));
    if (!last || last->span.end != span.start || span.start == pick->span.start) {
        last = MR_PUSH(picks);
        if (!last)
            return -ENOMEM;
        *last = (struct mr_pick){span, pick->mapping, pick->category};
    }
    last->span.end = span.end;
    slice->bytes += size;
    return slice->bytes >= size_limit(slice->sweep) ? mr_slice_page_out(slice) : 0;
}

void mr_slice_free(struct mr_slice *slice)
{
    free(slice->picks.items);
    mr_plan_free(&slice->plan);
    mr_space_free(&slice->maps);
}
