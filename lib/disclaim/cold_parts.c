#include "disclaim/cold_parts.h"

#include <errno.h>

#include "base/containers.h"
#include "model/metric.h"

/* The zones of one kind make one group. What was mapped during the wait has no zone. */
#define GROUP_OLD MR_CATEGORY_COUNT
#define GROUP_NEW (MR_CATEGORY_COUNT + 1)
#define GROUP_COUNT (MR_CATEGORY_COUNT + 2)

struct groups {
    struct mr_picks picks[GROUP_COUNT];
};

static void free_groups(struct groups *groups)
{
    for (size_t i = 0; i < GROUP_COUNT; i++)
        free(groups->picks[i].items);
}

static int fill_groups(struct groups *groups, const struct mr_zones *zones, struct mr_span span,
                       const struct mr_mapping *mapping)
{
    for (size_t next = mr_zones_seek(zones, span.start); span.start < span.end;) {
        const struct mr_zone *zone = next < zones->count ? &zones->items[next] : NULL;
        struct mr_pick pick = {span, mapping, MR_UNKNOWN};
        size_t group = GROUP_NEW;

        if (zone && zone->span.start <= span.start) {
            pick.span.end = MR_MIN(span.end, zone->span.end);
            pick.category = zone->category;
            group = zone->is_old ? GROUP_OLD : zone->category;
            next++;
        } else if (zone) {
            pick.span.end = MR_MIN(span.end, zone->span.start);
        }

        if (MR_APPEND(&groups->picks[group], pick) < 0)
            return -ENOMEM;
        span.start = pick.span.end;
    }
    return 0;
}

struct division {
    struct mr_cold_parts *parts;
    const struct mr_divider *divider;
    const struct mr_mapping *mapping;
    bool separates_huge;
};

/* Adds to the part those pages of `run` that are of its size. */
static int add_run(const struct division *division, struct mr_cold_part *part, struct mr_span run)
{
    const struct mr_divider *divider = division->divider;
    const uint64_t huge_size = mr_pagemap_huge_size(divider->pagemap);
    const bool separates = division->separates_huge;

    for (struct mr_span piece = {.end = run.start}; piece.end < run.end;) {
        const uint64_t next_block = (piece.end / huge_size + 1) * huge_size;

        piece = (struct mr_span){piece.end, separates ? MR_MIN(next_block, run.end) : run.end};
        if (part->is_huge !=
            (separates && mr_pagemap_is_huge(divider->pagemap, division->mapping, piece.start)))
            continue;

        if (MR_APPEND(&division->parts->runs, piece) < 0)
            return -ENOMEM;
        part->run_count++;
        part->bytes += piece.end - piece.start;
    }
    return 0;
}

/* Adds a part for the small pages of `runs`, and one for the huge ones, unless it has none. */
static int add_part(const struct division *division, struct mr_cold_part kind,
                    const struct mr_spans *runs)
{
    struct mr_cold_parts *parts = division->parts;
    uint64_t bytes = 0;

    MR_FOR_EACH(run, runs)
        bytes += run->end - run->start;
    for (int is_huge = 0; is_huge <= 1; is_huge++) {
        struct mr_cold_part part = kind;

        part.is_huge = is_huge;
        part.first_run = parts->runs.count;
        MR_FOR_EACH(run, runs)
            if (add_run(division, &part, *run) < 0)
                return -ENOMEM;
        part.lazy_free = mr_bytes_share(kind.lazy_free, part.bytes, bytes);
        if (part.bytes == 0)
            continue;
        if (MR_APPEND(parts, part) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* Adds a part for each backing of the pages that would leave. */
static int add_leaving_parts(const struct division *division, const struct mr_plan *plan)
{
    MR_CLEANUP(mr_spans_free) struct mr_spans runs = {0};
    int result = 0;

    for (enum mr_backing backing = 0; result == 0 && backing <= MR_BACKING_FILE; backing++) {
        struct mr_cold_part part = {.skip = MR_SKIP_NONE, .backing = backing};
        uint64_t swap_backed = 0;

        runs.count = 0;
        MR_FOR_EACH(step, &plan->steps) {
            if (step->backing == backing && mr_spans_append(&runs, step->span) < 0)
                return -ENOMEM;
            if (step->backing != MR_BACKING_FILE)
                swap_backed += step->span.end - step->span.start;
        }
        if (backing == MR_BACKING_ANONYMOUS)
            part.lazy_free = mr_bytes_less(swap_backed, plan->swap_wanted);
        result = add_part(division, part, &runs);
    }
    return result;
}

/* Adds a part for each reason for which pages would stay. */
static int add_staying_parts(const struct division *division, const struct mr_plan *plan)
{
    MR_CLEANUP(mr_spans_free) struct mr_spans runs = {0};
    int result = 0;

    for (enum mr_skip skip = 0; result == 0 && skip < MR_SKIP_COUNT; skip++) {
        runs.count = 0;
        MR_FOR_EACH(run, &plan->skipped_runs)
            if (run->skip == skip && mr_spans_append(&runs, run->span) < 0)
                return -ENOMEM;
        result = add_part(division, (struct mr_cold_part){.skip = skip}, &runs);
    }
    return result;
}

static int add_parts(const struct division *division, struct mr_span span)
{
    MR_CLEANUP(free_groups) struct groups groups = {0};
    MR_CLEANUP(mr_plan_free) struct mr_plan plan = {0};
    int result = fill_groups(&groups, &division->divider->zones, span, division->mapping);

    for (size_t i = 0; result >= 0 && i < GROUP_COUNT; i++) {
        if (groups.picks[i].count == 0)
            continue;
        result = mr_plan_make(&plan, &groups.picks[i], &division->divider->conditions,
                              division->divider->process, division->divider->pagemap);
        if (result >= 0)
            result = add_leaving_parts(division, &plan);
        if (result >= 0)
            result = add_staying_parts(division, &plan);
    }
    return result;
}

/* smaps counts a mapping's dirty pages, and does not say which they are. */
static void share_dirty_bytes(struct mr_cold_part *parts, size_t count, uint64_t dirty)
{
    uint64_t file_bytes = 0;

    for (size_t i = 0; i < count; i++)
        if (parts[i].backing == MR_BACKING_FILE)
            file_bytes += parts[i].bytes;
    for (size_t i = 0; i < count; i++)
        if (parts[i].backing == MR_BACKING_FILE)
            parts[i].dirty = mr_bytes_share(parts[i].bytes, dirty, file_bytes);
}

static int compare_parts(const void *left, const void *right)
{
    const struct mr_cold_part *a = left, *b = right;
    const int huge = a->is_huge - b->is_huge;
    const int shared = (a->skip == MR_SKIP_SHARED) - (b->skip == MR_SKIP_SHARED);

    return huge ?: shared ?: (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

int mr_cold_parts_add(struct mr_cold_parts *parts, const struct mr_divider *divider,
                      struct mr_span span, const struct mr_mapping *mapping, uint64_t dirty)
{
    const size_t first = parts->count;
    const size_t first_run = parts->runs.count;
    struct division division = {parts, divider, mapping, false};
    int result = add_parts(&division, span);

    /* Pages of one kind need no telling apart, whatever their size. */
    if (result == 0 && parts->count - first > 1 && divider->separates_huge && mapping->huge_pages) {
        parts->count = first;
        parts->runs.count = first_run;
        division.separates_huge = true;
        result = add_parts(&division, span);
    }
    if (result < 0 || parts->count == first)
        return result;
    qsort(&parts->items[first], parts->count - first, sizeof(*parts->items), compare_parts);
    share_dirty_bytes(&parts->items[first], parts->count - first, dirty);
    return 0;
}
