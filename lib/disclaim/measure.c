#include "disclaim/measure.h"

#include <errno.h>
#include <string.h>

#include "base/array.h"
#include "base/units.h"
#include "proc/pages/page_cache.h"
#include "proc/pages/page_flags.h"

struct measurement {
    struct mr_effect *effect;
    const struct mr_plan *plan;
    uint64_t page_size;
    struct mr_page_cache cache;

    int frames_fd;
    size_t next_frame;
    uint64_t anonymous_gone, frames_gone, frames_cached;
};

static void follow_anonymous_pages(struct measurement *state, struct mr_span gone)
{
    state->anonymous_gone += gone.end - gone.start;
    for (; state->next_frame < state->plan->frames.count; state->next_frame++) {
        const struct mr_frame_sample *sample = &state->plan->frames.items[state->next_frame];
        int cached;

        if (sample->address >= gone.end)
            break;
        if (sample->address < gone.start)
            continue;
        cached = mr_page_flags_test(state->frames_fd, sample->frame, KPF_SWAPCACHE);
        state->frames_gone += cached >= 0;
        state->frames_cached += cached > 0;
    }
}

static void count_gone(struct measurement *state, const struct mr_step *step, struct mr_span gone)
{
    if (gone.start >= gone.end)
        return;
    state->effect->paged_out[step->category] += gone.end - gone.start;
    if (step->backing == MR_BACKING_ANONYMOUS)
        follow_anonymous_pages(state, gone);
    else
        state->effect->in_page_cache = mr_bytes_add(
            state->effect->in_page_cache, mr_page_cache_bytes(&state->cache, step->mapping, gone));
}

/* By the sampled frames; without them by the host's counter, which other processes move too. */
static uint64_t swap_cached(const struct measurement *state, const struct mr_swap *now)
{
    const uint64_t before = state->plan->conditions.swap.cached;
    const uint64_t pages = state->anonymous_gone / state->page_size;

    if (pages == 0)
        return 0;
    if (state->frames_gone)
        return pages * state->frames_cached / state->frames_gone * state->page_size;
    if (before == MR_ABSENT || now->cached == MR_ABSENT)
        return MR_ABSENT;
    return MR_MIN(now->cached - MR_MIN(before, now->cached), state->anonymous_gone);
}

static enum mr_skip why_refused(int refusal)
{
    if (refusal == -EPERM || refusal == -EACCES)
        return MR_SKIP_NOT_PERMITTED;
    return refusal == -ENOMEM ? MR_SKIP_UNMAPPED : MR_SKIP_REFUSED;
}

int mr_measure(struct mr_effect *effect, const struct mr_plan *plan,
               const struct mr_process *process, const struct mr_pagemap *pagemap)
{
    MR_CLEANUP(mr_spans_free) struct mr_spans stayed = {0};
    MR_CLEANUP(mr_closep) int frames_fd = plan->frames.count ? mr_page_flags_open() : -1;
    struct measurement state = {
        .effect = effect,
        .plan = plan,
        .page_size = pagemap->page_size,
        .cache = MR_PAGE_CACHE(process),
        .frames_fd = frames_fd,
    };
    struct mr_swap swap;
    bool swap_is_out;
    int result = 0;

    *effect = (struct mr_effect){0};
    memcpy(effect->skipped, plan->skipped, sizeof effect->skipped);
    mr_swap_read(&swap, process->dir_fd);
    swap_is_out = mr_swap_room(&swap) < MR_SWAP_USEFUL_ROOM;

    for (size_t i = 0; i < plan->applied; i++) {
        const struct mr_step *step = &plan->steps.items[i];
        enum mr_skip why_stayed =
            swap_is_out && step->backing != MR_BACKING_FILE ? MR_SKIP_NO_SWAP : MR_SKIP_IN_USE;
        uint64_t from = step->span.start;

        if (step->refusal) {
            effect->skipped[why_refused(step->refusal)] += step->span.end - step->span.start;
            continue;
        }
        result = mr_pagemap_find(pagemap, step->span, MR_PAGE_PRESENT, false, &stayed);
        if (result < 0)
            break;
        MR_FOR_EACH(run, &stayed) {
            count_gone(&state, step, (struct mr_span){from, run->start});
            effect->skipped[why_stayed] += run->end - run->start;
            from = run->end;
        }
        count_gone(&state, step, (struct mr_span){from, step->span.end});
    }
    effect->in_swap_cache = swap_cached(&state, &swap);
    mr_page_cache_close(&state.cache);
    return MR_MIN(result, 0);
}
