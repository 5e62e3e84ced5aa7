/* Applies a plan, and then looks at its pages, because process_madvise does not say which left. */
#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/containers.h"
#include "base/units.h"
#include "disclaim/plan.h"
#include "disclaim/swap_cache.h"
#include "model/metric.h"
#include "proc/files.h"
#include "proc/pages/pagemap.h"

/* The drain waits this long in all for writes, and as long again whenever a wait has helped. */
#define WRITE_PATIENCE (400 * MR_MILLISECOND)

/* Fills `spans` from the steps that begin at `first`, and returns how many it took. */
static size_t fill_batch(struct mr_span spans[MR_ADVISE_SPANS_MAX], const struct mr_plan *plan,
                         size_t first)
{
    const size_t most = MR_MIN(plan->steps.count - first, MR_ADVISE_SPANS_MAX);
    uint64_t bytes = 0;
    size_t count = 0;

    for (; count < most && bytes < MR_PLAN_BATCH_BYTES; count++) {
        spans[count] = plan->steps.items[first + count].span;
        bytes += spans[count].end - spans[count].start;
    }
    return count;
}

int mr_plan_apply(struct mr_plan *plan, const struct mr_process *process,
                  const struct mr_pagemap *pagemap)
{
    for (size_t next = 0; next < plan->steps.count;) {
        struct mr_span spans[MR_ADVISE_SPANS_MAX];
        const size_t count = fill_batch(spans, plan, next);
        int result = mr_pagemap_check_space(pagemap);

        if (result < 0)
            return result;

        /* A short count hides the error. The next batch starts at that step, and gets it. */
        result = mr_advise(process->pidfd, plan->advice, spans, count);
        if (result == -ESRCH)
            return result;
        if (result < 0)
            plan->steps.items[next++].refusal = result;
        else
            next += (size_t)result;
    }
    return 0;
}

/* Replaces `mapped` by the resident pages of `spans`. */
static int find_mapped(struct mr_spans *mapped, const struct mr_spans *spans,
                       const struct mr_pagemap *pagemap)
{
    MR_CLEANUP(mr_spans_free) struct mr_spans runs = {0};
    int result = 0;

    mapped->count = 0;
    for (size_t i = 0; result == 0 && i < spans->count; i++) {
        result = mr_pagemap_find(pagemap, spans->items[i], MR_PAGE_PRESENT, false, &runs);
        for (size_t run = 0; result == 0 && run < runs.count; run++)
            result = mr_spans_append(mapped, runs.items[run]);
    }
    return result;
}

/* Drops one step's pages, and pages out again those that were still being written. */
static int drain_step(const struct mr_process *process, const struct mr_pagemap *pagemap,
                      int memory_fd, const struct mr_spans *cached, int64_t *patience)
{
    MR_CLEANUP(mr_spans_free) struct mr_spans mapped = {0};
    int result = mr_swap_cache_drop(process, pagemap, memory_fd, cached);

    for (int64_t pause = MR_MILLISECOND; result == 0; pause *= 2) {
        result = find_mapped(&mapped, cached, pagemap);
        if (mapped.count == 0 && pause > MR_MILLISECOND)
            *patience = WRITE_PATIENCE;
        if (result < 0 || mapped.count == 0 || pause > *patience)
            break;
        *patience -= pause;
        nanosleep(&(struct timespec){.tv_nsec = pause}, NULL);
        result = mr_page_out_spans(process, &mapped);
    }
    return result;
}

int mr_plan_drain(const struct mr_plan *plan, const struct mr_process *process,
                  const struct mr_pagemap *pagemap)
{
    MR_CLEANUP(mr_closep) int memory_fd = mr_memory_open(process);
    MR_CLEANUP(mr_spans_free) struct mr_spans cached = {0};
    int64_t patience = WRITE_PATIENCE;
    int result = MR_MIN(memory_fd, 0);

    for (size_t i = 0; result == 0 && i < plan->steps.count; i++) {
        const struct mr_step *step = &plan->steps.items[i];

        cached.count = 0;
        if (step->backing == MR_BACKING_ANONYMOUS && !step->refusal)
            result = mr_pagemap_find(pagemap, step->span, MR_PAGE_SWAPPED, false, &cached);
        if (result == 0 && cached.count > 0)
            result = drain_step(process, pagemap, memory_fd, &cached, &patience);
    }
    return result;
}

struct measurement {
    struct mr_effect *effect;
    const struct mr_plan *plan;
    struct mr_page_cache cache;
    uint64_t anonymous_gone;
    struct mr_frame_samples frames_gone;
    size_t next_frame; /* of the plan's */
};

/* Counts pages that have left the process. The spans must come in address order. */
static void count_gone(struct measurement *state, const struct mr_step *step, struct mr_span gone)
{
    const struct mr_frame_samples *frames = &state->plan->frames;
    struct mr_effect *effect = state->effect;

    if (gone.start >= gone.end)
        return;
    effect->paged_out[step->category] += gone.end - gone.start;
    if (step->backing != MR_BACKING_ANONYMOUS) {
        effect->in_page_cache = mr_bytes_add(
            effect->in_page_cache, mr_page_cache_bytes(&state->cache, step->mapping, gone));
        return;
    }

    /* If memory runs out, the estimate only has fewer samples. */
    state->anonymous_gone += gone.end - gone.start;
    for (; state->next_frame < frames->count; state->next_frame++) {
        const struct mr_frame_sample sample = frames->items[state->next_frame];

        if (sample.address >= gone.end)
            break;
        if (sample.address >= gone.start)
            (void)mr_frame_samples_offer(&state->frames_gone, sample);
    }
}

/* Without frames this uses the rise of the host's SwapCached, which other processes move too. */
static uint64_t estimate_swap_cache(const struct measurement *state, const struct mr_swap *now,
                                    uint64_t page_size)
{
    const uint64_t before = state->plan->conditions.swap.cached;
    const uint64_t pages =
        mr_frame_samples_in_swap_cache(&state->frames_gone, state->anonymous_gone / page_size);

    if (state->anonymous_gone == 0)
        return 0;
    if (pages != MR_ABSENT)
        return pages * page_size;
    if (before == MR_ABSENT || now->cached == MR_ABSENT)
        return MR_ABSENT;
    return MR_MIN(mr_bytes_less(now->cached, before), state->anonymous_gone);
}

static enum mr_skip why_refused(int refusal)
{
    if (refusal == -EPERM || refusal == -EACCES)
        return MR_SKIP_NOT_PERMITTED;
    return refusal == -ENOMEM ? MR_SKIP_UNMAPPED : MR_SKIP_REFUSED;
}

int mr_plan_measure(struct mr_effect *effect, const struct mr_plan *plan,
                    const struct mr_process *process, const struct mr_pagemap *pagemap)
{
    MR_CLEANUP(mr_spans_free) struct mr_spans stayed = {0};
    struct measurement state = {
        .effect = effect,
        .plan = plan,
        .cache = MR_PAGE_CACHE(process),
        .frames_gone.limit = SIZE_MAX,
    };
    struct mr_swap swap;
    bool swap_is_out;
    int result = 0;

    *effect = (struct mr_effect){0};
    memcpy(effect->skipped, plan->skipped, sizeof effect->skipped);
    mr_swap_read(&swap, process->dir_fd);
    swap_is_out = mr_swap_room(&swap) < MR_SWAP_USEFUL_ROOM;

    MR_FOR_EACH(step, &plan->steps) {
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
    effect->in_swap_cache = estimate_swap_cache(&state, &swap, pagemap->page_size);
    free(state.frames_gone.items);
    mr_page_cache_close(&state.cache);
    return MR_MIN(result, 0);
}
