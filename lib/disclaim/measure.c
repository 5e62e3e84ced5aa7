#include "disclaim/measure.h"

#include <errno.h>
#include <string.h>

#include "base/array.h"
#include "base/units.h"
#include "proc/cache_probe.h"
#include "proc/page_cache.h"

struct meter {
    struct mr_effect *effect;
    const struct mr_plan *plan;
    uint64_t page_size;
    struct mr_cache_probe probe;

    int frames_fd;
    size_t next_tag;
    uint64_t anonymous_gone, tags_gone, tags_cached;
};

static void follow_anonymous_pages(struct meter *meter, struct mr_span gone)
{
    meter->anonymous_gone += gone.end - gone.start;
    for (; meter->next_tag < meter->plan->tags.count; meter->next_tag++) {
        const struct mr_tag *tag = &meter->plan->tags.items[meter->next_tag];
        int cached;

        if (tag->address >= gone.end)
            break;
        if (tag->address < gone.start)
            continue;
        cached = mr_page_cache_frame_is_swap_cached(meter->frames_fd, tag->frame);
        meter->tags_gone += cached >= 0;
        meter->tags_cached += cached > 0;
    }
}

static void count_gone(struct meter *meter, const struct mr_step *step, struct mr_span gone)
{
    if (gone.start >= gone.end)
        return;
    meter->effect->paged_out[step->category] += gone.end - gone.start;
    if (step->backing == MR_BACKING_ANONYMOUS)
        follow_anonymous_pages(meter, gone);
    else
        meter->effect->in_page_cache = mr_bytes_add(
            meter->effect->in_page_cache, mr_cache_probe_bytes(&meter->probe, step->mapping, gone));
}

/* By the tagged pages; without them by the host's counter, which other processes move too. */
static uint64_t swap_cached(const struct meter *meter, const struct mr_swap *now)
{
    const uint64_t before = meter->plan->conditions.swap.cached;
    const uint64_t pages = meter->anonymous_gone / meter->page_size;

    if (pages == 0)
        return 0;
    if (meter->tags_gone)
        return pages * meter->tags_cached / meter->tags_gone * meter->page_size;
    if (before == MR_ABSENT || now->cached == MR_ABSENT)
        return MR_ABSENT;
    return MR_MIN(now->cached - MR_MIN(before, now->cached), meter->anonymous_gone);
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
    MR_CLEANUP(mr_closep) int frames_fd = plan->tags.count ? mr_page_cache_open_frames() : -1;
    struct meter meter = {
        .effect = effect,
        .plan = plan,
        .page_size = pagemap->page_size,
        .probe = MR_CACHE_PROBE(process),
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
            count_gone(&meter, step, (struct mr_span){from, run->start});
            effect->skipped[why_stayed] += run->end - run->start;
            from = run->end;
        }
        count_gone(&meter, step, (struct mr_span){from, step->span.end});
    }
    effect->in_swap_cache = swap_cached(&meter, &swap);
    mr_cache_probe_close(&meter.probe);
    return MR_MIN(result, 0);
}
