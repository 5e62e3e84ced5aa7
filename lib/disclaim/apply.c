/* Pages out what a plan lists, and looks at the pages afterwards, as process_madvise cannot say
 * which left. */
#include <errno.h>
#include <string.h>

#include "base/containers.h"
#include "base/units.h"
#include "disclaim/plan.h"
#include "proc/files.h"
#include "proc/pages/pagemap.h"

/* Fills `spans` from the next steps, and returns how many. */
static size_t next_batch(const struct mr_plan *plan, struct mr_span spans[MR_ADVISE_SPANS_MAX])
{
    const size_t most = MR_MIN(plan->steps.count - plan->applied, MR_ADVISE_SPANS_MAX);
    uint64_t bytes = 0;
    size_t count = 0;

    for (; count < most && bytes < MR_PLAN_BATCH_BYTES; count++) {
        spans[count] = plan->steps.items[plan->applied + count].span;
        bytes += spans[count].end - spans[count].start;
    }
    return count;
}

int mr_apply_batch(struct mr_plan *plan, const struct mr_process *process,
                   const struct mr_pagemap *pagemap)
{
    struct mr_span spans[MR_ADVISE_SPANS_MAX];
    size_t count = next_batch(plan, spans);
    uint64_t entry;
    int result;

    if (count == 0)
        return 0;
    /* A pidfd lives through an exec, after which these addresses are another program's. */
    result = mr_pagemap_read(pagemap, spans[0].start, &entry, 1);
    if (result < 0)
        return result;

    /* A short count loses the error. The next batch starts there and gets it. */
    result = mr_advise(process->pidfd, plan->advice, spans, count);
    if (result == -ESRCH)
        return result;
    if (result < 0)
        plan->steps.items[plan->applied++].refusal = result;
    else
        plan->applied += (size_t)result;
    return plan->applied < plan->steps.count;
}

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

/* Estimates from the sampled frames, or else from the host's SwapCached, which other processes move
 * too. */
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
