#include "disclaim/periodic/sweep.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/containers.h"
#include "disclaim/periodic/huge.h"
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

/* A fault on a file maps and reads its neighbours too, so a page costs a part of one. */
#define FILE_PAGES_A_FAULT 4

/* The functions below return this when the sweep must stop, and otherwise 0 or a negative errno. */
#define STOPPED 1

struct sweeper {
    struct mr_sweep *sweep;
    struct mr_swept_space *space;
    struct mr_round *round;

    struct mr_picks slice;
    uint64_t slice_bytes, slice_max;
    uint64_t skipped_before_slice[MR_SKIP_COUNT];
    struct mr_plan plan;
    struct mr_spans resident;
    bool is_past_first_slice;

    struct mr_space maps; /* read after the walk; empty until then */
    int64_t maps_time;

    uint64_t heap_room; /* how much more may go of the heap that a full collection reads */
    bool is_collected;  /* the current pick is such heap */

    struct mr_huge_test huge_test;
    uint64_t huge_checked; /* the number, plus one, of the block that `is_huge` describes */
    bool is_huge;
};

static void free_sweeper(struct sweeper *sweeper)
{
    free(sweeper->slice.items);
    free(sweeper->huge_test.taken.items);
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

        const int64_t ready_at =
            MR_MAX(mr_token_bucket_ready_at(&limits->bytes), limits->not_before);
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
    const bool lingers =
        sweeper->sweep->devices->swap.lingers && step->backing == MR_BACKING_ANONYMOUS;
    const enum mr_page_state state = lingers ? MR_PAGE_STATE_CACHED : MR_PAGE_STATE_OUT;
    const int result =
        gentle ? 0 : mr_pagemap_find(&space->pagemap, step->span, MR_PAGE_PRESENT, false, &stayed);

    if (result < 0)
        return result;
    *paged_out += step->span.end - step->span.start;
    set_history(&space->history, step->span,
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
    set_history(&space->history, span,
                (struct mr_history_page){.state = MR_PAGE_STATE_SKIPPED, .skip = skip});
    space->skipped[skip] += span.end - span.start;
}

static int record_slice(struct sweeper *sweeper)
{
    struct mr_sweep *sweep = sweeper->sweep;
    const struct mr_plan *plan = &sweeper->plan;
    int result = 0;

    MR_FOR_EACH(run, &plan->skipped_runs)
        record_skip(sweeper->space, run->span, run->skip);
    for (size_t i = 0; result == 0 && i < plan->steps.count; i++) {
        const struct mr_step *step = &plan->steps.items[i];

        sweep->allowance -= risk_of(sweep, step);
        if (step->refusal)
            record_skip(sweeper->space, step->span, MR_SKIP_REFUSED);
        else
            result = record_step(sweeper, step);
    }
    mr_swap_set_aside(&sweep->conditions.swap, plan->swap_wanted);
    return result;
}

static int stop_at(struct sweeper *sweeper, uint64_t address)
{
    sweeper->space->cursor = address;
    return STOPPED;
}

static int page_out_slice(struct sweeper *sweeper)
{
    struct mr_sweep *sweep = sweeper->sweep;
    struct mr_swept_space *space = sweeper->space;
    struct mr_plan *plan = &sweeper->plan;

    if (sweeper->slice.count == 0)
        return 0;

    const uint64_t start = sweeper->slice.items[0].span.start;
    const bool may_go_on = !sweeper->is_past_first_slice ||
                           (sweep->allowance > 0 && mr_round_limits_await(sweep->limits, 0));
    int result = may_go_on ? check_walk(sweeper) : 0;

    if (result == 0 && (!may_go_on || sweep->is_stale)) {
        /* The next sweep goes over the same pages again, and counts what it skips there. */
        memcpy(space->skipped, sweeper->skipped_before_slice, sizeof(space->skipped));
        return stop_at(sweeper, start);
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

/* A huge page that cannot go in any case is left to the plan, which has the reason. */
static bool is_in_huge_page(struct sweeper *sweeper, const struct mr_mapping *mapping,
                            uint64_t address)
{
    const struct mr_pagemap *pagemap = &sweeper->space->pagemap;
    const uint64_t block = address / mr_pagemap_huge_size(pagemap) + 1;
    uint64_t entry = 0;

    if (block != sweeper->huge_checked) {
        sweeper->huge_checked = block;
        sweeper->is_huge = !sweeper->sweep->options->split_huge &&
                           !(mapping->flags & (MR_MAP_LOCKED | MR_MAP_HUGETLB | MR_MAP_DEVICE)) &&
                           mr_pagemap_is_huge(pagemap, mapping, address) &&
                           mr_pagemap_read(pagemap, address, &entry, 1) == 0 &&
                           entry & MR_PAGE_EXCLUSIVE;
    }
    return sweeper->is_huge;
}

static int add_to_slice(struct sweeper *sweeper, const struct mr_pick *pick, struct mr_span span)
{
    const uint64_t size = span.end - span.start;
    struct mr_picks *slice = &sweeper->slice;
    struct mr_pick *last = slice->count ? &slice->items[slice->count - 1] : NULL;

    if (!last)
        memcpy(sweeper->skipped_before_slice, sweeper->space->skipped,
               sizeof(sweeper->skipped_before_slice));
    if (!last || last->span.end != span.start || span.start == pick->span.start) {
        last = MR_PUSH(slice);
        if (!last)
            return -ENOMEM;
        *last = (struct mr_pick){span, pick->mapping, pick->category};
    }
    last->span.end = span.end;
    sweeper->slice_bytes += size;
    sweeper->heap_room -= sweeper->is_collected ? size : 0;
    return sweeper->slice_bytes >= sweeper->slice_max ? page_out_slice(sweeper) : 0;
}

/* Returns why a small page is not due, or MR_SKIP_NONE. */
static enum mr_skip why_not_due(struct mr_history *history, uint64_t address)
{
    if (mr_history_is_due(history, address))
        return MR_SKIP_NONE;

    const struct mr_history_page page = mr_history_get(history, address);

    if (page.state == MR_PAGE_STATE_SKIPPED)
        return page.skip;
    return page.state == MR_PAGE_STATE_MARKED ? MR_SKIP_MARKED : MR_SKIP_IN_USE;
}

static int sweep_small_page(struct sweeper *sweeper, const struct mr_pick *pick, uint64_t address)
{
    struct mr_swept_space *space = sweeper->space;
    const uint64_t size = space->pagemap.page_size;
    enum mr_skip skip = why_not_due(&space->history, address);

    if (skip == MR_SKIP_NONE && sweeper->is_collected && sweeper->heap_room < size)
        skip = MR_SKIP_PAUSE_LIMIT;
    if (skip == MR_SKIP_NONE)
        return add_to_slice(sweeper, pick, (struct mr_span){address, address + size});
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

    int result = page_out_slice(sweeper) ?: mr_huge_mend(test, space, sweeper->round, false);

    if (result != 0)
        return result;
    if (test->judged.end && !mr_round_limits_await(sweeper->sweep->limits, 0))
        return stop_at(sweeper, page->span.start);
    result = mr_huge_test(test, sweeper->sweep, page, run.end, sweeper->round);
    if (result == 0)
        space->skipped[MR_SKIP_HUGE_PAGE] += size;
    if (result <= 0)
        return result;
    result = add_to_slice(sweeper, page, page->span) ?: page_out_slice(sweeper);
    return result == 0 && mr_mapping_is_anonymous(page->mapping) ? mr_huge_note_taken(test, page)
                                                                 : result;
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
    const uint64_t from = sweep->space->cursor, page_size = sweep->space->pagemap.page_size;
    const uint64_t slice_bytes = MR_MIN(sweep->options->rate / SLICES_A_SECOND, SLICE_MAX);
    MR_CLEANUP(free_sweeper)
    struct sweeper sweeper = {
        .sweep = sweep,
        .space = sweep->space,
        .round = round,
        .slice_max = MR_MAX(slice_bytes / page_size, 1) * page_size,
        .heap_room = find_heap_room(sweep, picks),
    };
    int result = 0;

    if (from == 0)
        memset(sweep->space->skipped, 0, sizeof(sweep->space->skipped));
    sweep->space->cursor = 0;
    sweep->is_stale = false;
    for (size_t i = 0; result == 0 && i < picks->count; i++)
        result = sweep_pick(&sweeper, &picks->items[i], from);
    if (result == 0)
        result = page_out_slice(&sweeper);
    return result < 0 ? result : mr_huge_mend(&sweeper.huge_test, sweep->space, round, true);
}
