#include "disclaim/cold_pages.h"

#include <errno.h>

#include "base/containers.h"
#include "disclaim/periodic/cost.h"
#include "disclaim/zones.h"
#include "proc/maps/smaps.h"
#include "proc/pages/remote.h"
#include "proc/pages/tlb.h"

/* Dividing a mapping into parts */

/* A mapping whose cold bytes have not all been assigned to a part yet. */
struct open_mapping {
    struct mr_span span;
    size_t next_part, end_part; /* those that have not been measured */
    uint64_t cold;              /* in those parts together */
    uint64_t unreferenced;      /* at the latest reading of smaps */
    bool can_probe;
};

struct counter {
    struct mr_cold_pages *pages;
    const struct mr_process *process;
    const struct mr_pagemap *pagemap;
    struct mr_idle idle;
    struct mr_zones zones;           /* as they were before the wait */
    struct mr_conditions conditions; /* those of a page-out that lacks nothing that can be had */
    struct mr_space space;           /* after the wait */
    struct mr_spans unused;          /* only with idle-page tracking */
    struct {
        struct open_mapping *items; /* by address */
        size_t count, capacity;
    } open;
};

static void free_counter(struct counter *counter)
{
    mr_idle_close(&counter->idle);
    free(counter->zones.items);
    mr_space_free(&counter->space);
    mr_spans_free(&counter->unused);
    free(counter->open.items);
}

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

        struct mr_pick *added = MR_PUSH(&groups->picks[group]);

        if (!added)
            return -ENOMEM;
        *added = pick;
        span.start = pick.span.end;
    }
    return 0;
}

/* Adds a part with these runs, unless there are none. */
static int add_part(struct mr_cold_pages *pages, struct mr_cold_part part,
                    const struct mr_spans *runs)
{
    if (runs->count == 0)
        return 0;
    if (!MR_RESERVE(&pages->runs, pages->runs.count + runs->count) ||
        !MR_RESERVE(pages, pages->count + 1))
        return -ENOMEM;
    part.first_run = pages->runs.count;
    part.run_count = runs->count;
    MR_FOR_EACH(run, runs) {
        pages->runs.items[pages->runs.count++] = *run;
        part.bytes += run->end - run->start;
    }
    pages->items[pages->count++] = part;
    return 0;
}

/* Adds a part for each backing of the pages that would leave. */
static int add_leaving_parts(struct mr_cold_pages *pages, const struct mr_plan *plan)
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
            part.lazy_free = swap_backed - MR_MIN(plan->swap_wanted, swap_backed);
        result = add_part(pages, part, &runs);
    }
    return result;
}

/* Adds a part for each reason for which pages would stay. */
static int add_staying_parts(struct mr_cold_pages *pages, const struct mr_plan *plan)
{
    MR_CLEANUP(mr_spans_free) struct mr_spans runs = {0};
    int result = 0;

    for (enum mr_skip skip = 0; result == 0 && skip < MR_SKIP_COUNT; skip++) {
        runs.count = 0;
        MR_FOR_EACH(run, &plan->skipped_runs)
            if (run->skip == skip && mr_spans_append(&runs, run->span) < 0)
                return -ENOMEM;
        result = add_part(pages, (struct mr_cold_part){.skip = skip}, &runs);
    }
    return result;
}

static int add_parts(struct counter *counter, struct mr_span span, const struct mr_mapping *mapping)
{
    MR_CLEANUP(free_groups) struct groups groups = {0};
    MR_CLEANUP(mr_plan_free) struct mr_plan plan = {0};
    int result = fill_groups(&groups, &counter->zones, span, mapping);

    for (size_t i = 0; result >= 0 && i < GROUP_COUNT; i++) {
        if (groups.picks[i].count == 0)
            continue;
        result = mr_plan_make(&plan, &groups.picks[i], &counter->conditions, counter->process,
                              counter->pagemap);
        if (result >= 0)
            result = add_leaving_parts(counter->pages, &plan);
        if (result >= 0)
            result = add_staying_parts(counter->pages, &plan);
    }
    return result;
}

/* Finding the cold bytes of each part */

/* The last part is never read. So that is the largest, or one that other processes map too. */
static int compare_parts(const void *left, const void *right)
{
    const struct mr_cold_part *a = left, *b = right;
    const int shared = (a->skip == MR_SKIP_SHARED) - (b->skip == MR_SKIP_SHARED);

    return shared ?: (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

static void settle_next_part(struct mr_cold_pages *pages, struct open_mapping *open, uint64_t cold)
{
    struct mr_cold_part *part = &pages->items[open->next_part++];

    part->cold = MR_MIN(MR_MIN(cold, part->bytes), open->cold);
    open->cold -= part->cold;
}

/* Shares the cold bytes by size. That is exact for one part, and if all or none are cold. */
static void settle_other_parts(struct mr_cold_pages *pages, struct open_mapping *open)
{
    uint64_t bytes = 0;

    for (size_t i = open->next_part; i < open->end_part; i++)
        bytes += pages->items[i].bytes;

    const bool is_exact =
        open->end_part - open->next_part == 1 || open->cold == 0 || open->cold >= bytes;

    while (open->next_part < open->end_part) {
        struct mr_cold_part *part = &pages->items[open->next_part];

        part->estimated = !is_exact;
        settle_next_part(pages, open, mr_bytes_share(open->cold, part->bytes, bytes));
        bytes -= part->bytes;
    }
}

static bool needs_probe(const struct mr_cold_pages *pages, const struct open_mapping *open)
{
    uint64_t bytes = 0;

    for (size_t i = open->next_part; i < open->end_part; i++)
        bytes += pages->items[i].bytes;
    return open->can_probe && open->end_part - open->next_part > 1 && open->cold > 0 &&
           open->cold < bytes;
}

static uint64_t count_unused(const struct counter *counter, const struct mr_cold_part *part)
{
    const struct mr_spans *unused = &counter->unused;
    const struct mr_span *runs = &counter->pages->runs.items[part->first_run];
    size_t k = 0;
    uint64_t bytes = 0;

    for (size_t high = unused->count; k < high;) {
        const size_t middle = k + (high - k) / 2;

        if (unused->items[middle].end <= runs[0].start)
            k = middle + 1;
        else
            high = middle;
    }
    for (size_t i = 0; i < part->run_count && k < unused->count;) {
        const uint64_t start = MR_MAX(runs[i].start, unused->items[k].start);
        const uint64_t end = MR_MIN(runs[i].end, unused->items[k].end);

        bytes += end - MR_MIN(start, end);
        if (runs[i].end == end)
            i++;
        else
            k++;
    }
    return bytes;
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

static int open_mapping(struct counter *counter, const struct mr_reference_count *count)
{
    struct mr_cold_pages *pages = counter->pages;
    const size_t index = mr_space_seek(&counter->space, count->span.start), first = pages->count;

    if (count->rss == 0 || index == counter->space.count)
        return 0;

    const struct mr_mapping *mapping = &counter->space.items[index];
    const int result = add_parts(counter, count->span, mapping);

    if (result < 0 || pages->count == first)
        return result;
    qsort(&pages->items[first], pages->count - first, sizeof(*pages->items), compare_parts);
    share_dirty_bytes(&pages->items[first], pages->count - first, count->dirty_file);

    struct open_mapping *open = MR_PUSH(&counter->open);

    if (!open)
        return -ENOMEM;
    /* With the multi-generational LRU, a read does not mark a locked page. */
    *open = (struct open_mapping){
        .span = count->span,
        .next_part = first,
        .end_part = pages->count,
        .cold = mr_unreferenced(count),
        .can_probe =
            (mapping->flags & (MR_MAP_READ | MR_MAP_LOCKED | MR_MAP_DEVICE)) == MR_MAP_READ,
    };
    /* Idle-page tracking has no bit for a shared page. */
    while (pages->method == MR_IDLE_PAGE_IDLE && open->next_part < open->end_part &&
           pages->items[open->next_part].skip != MR_SKIP_SHARED)
        settle_next_part(pages, open, count_unused(counter, &pages->items[open->next_part]));
    return 0;
}

/* Settles the mappings that need no probe, and drops them from the list. */
static void close_mappings(struct counter *counter)
{
    size_t kept = 0;

    MR_FOR_EACH(open, &counter->open) {
        if (needs_probe(counter->pages, open))
            counter->open.items[kept++] = *open;
        else
            settle_other_parts(counter->pages, open);
    }
    counter->open.count = kept;
}

/* A page that has left meanwhile is not read. */
static int touch_part(struct mr_remote *remote, const struct mr_cold_pages *pages,
                      const struct mr_cold_part *part)
{
    for (size_t i = part->first_run; i < part->first_run + part->run_count; i++) {
        const struct mr_span run = pages->runs.items[i];
        char byte;

        for (uint64_t at = run.start; at < run.end; at += remote->pagemap->page_size)
            if (mr_remote_read(remote, at, &byte, 1) == -ESRCH)
                return -ESRCH;
    }
    return 0;
}

/*
 * Reads smaps again. If `touched`, the fall in each mapping's unreferenced bytes is the cold part
 * of what was touched. A page that comes in meanwhile is referenced, and so changes nothing.
 */
static int reread_mappings(struct counter *counter, bool touched)
{
    MR_CLEANUP(mr_reference_counts_free) struct mr_reference_counts counts = {0};
    const int result = mr_idle_count_references(&counter->idle, &counts);
    size_t next = 0;

    if (result < 0)
        return result;
    MR_FOR_EACH(open, &counter->open) {
        uint64_t now = 0;

        /* The mapping may have been split since, or merged with one that has no cold page. */
        while (next < counts.count && counts.items[next].span.end <= open->span.start)
            next++;
        for (size_t i = next; i < counts.count && counts.items[i].span.start < open->span.end; i++)
            now += mr_unreferenced(&counts.items[i]);
        if (touched && now > open->unreferenced + open->cold)
            open->can_probe = false;
        else if (touched)
            settle_next_part(counter->pages, open,
                             open->unreferenced - MR_MIN(now, open->unreferenced));
        open->unreferenced = now;
    }
    return 0;
}

/* Each round measures one part of every open mapping. */
static int probe_mappings(struct counter *counter)
{
    MR_CLEANUP(mr_remote_close) struct mr_remote remote = MR_REMOTE_NONE;
    struct mr_cold_pages *pages = counter->pages;

    close_mappings(counter);
    if (counter->open.count == 0)
        return 0;
    if (mr_remote_open(&remote, counter->process, counter->pagemap, &counter->space) < 0) {
        pages->memory_unreadable = true;
        MR_FOR_EACH(open, &counter->open)
            settle_other_parts(pages, open);
        return 0;
    }

    int result = reread_mappings(counter, false);

    while (result >= 0 && counter->open.count > 0) {
        for (size_t i = 0; result >= 0 && i < counter->open.count; i++)
            result = touch_part(&remote, pages, &pages->items[counter->open.items[i].next_part]);
        if (result >= 0)
            result = reread_mappings(counter, true);
        close_mappings(counter);
    }
    return result;
}

/* The watch */

/* This comes last, since a slow disk takes a while to time. */
static void find_slow_disks(struct counter *counter)
{
    struct mr_devices devices = {0};

    MR_FOR_EACH(part, counter->pages) {
        const struct mr_mapping *mapping =
            mr_space_find(&counter->space, counter->pages->runs.items[part->first_run].start);

        if (part->backing == MR_BACKING_FILE && part->cold && mapping)
            part->on_slow_disk = mr_devices_read_time(&devices, counter->process, &counter->space,
                                                      mapping) > MR_SLOW_READ;
    }
}

static int mark(struct counter *counter, const struct mr_spans *spans)
{
    int result = mr_idle_mark(&counter->idle, spans);

    /* Idle-page tracking moves the accessed bits to a flag that smaps counts as referenced. */
    if (result >= 0 && counter->idle.method == MR_IDLE_PAGE_IDLE)
        result = mr_idle_clear_references(counter->process);
    counter->pages->method = counter->idle.method;
    return result < 0 ? result : mr_tlb_evict(counter->process);
}

static int count_cold(struct counter *counter, const struct mr_spans *spans)
{
    MR_CLEANUP(mr_reference_counts_free) struct mr_reference_counts counts = {0};
    int result = mr_idle_count_references(&counter->idle, &counts);

    if (result >= 0 && counter->idle.method == MR_IDLE_PAGE_IDLE)
        result = mr_idle_find(&counter->idle, spans, &counter->unused);
    if (result >= 0)
        result = mr_smaps_read(counter->process, &counter->space);
    for (size_t i = 0; result >= 0 && i < counts.count; i++)
        result = open_mapping(counter, &counts.items[i]);
    if (result >= 0)
        result = probe_mappings(counter);
    if (result >= 0)
        find_slow_disks(counter);
    return result;
}

int mr_cold_pages_watch(struct mr_cold_pages *pages, const struct mr_cold_watch *watch)
{
    MR_CLEANUP(free_counter)
    struct counter counter = {.pages = pages, .process = watch->process, .pagemap = watch->pagemap};
    MR_CLEANUP(mr_spans_free) struct mr_spans spans = {0};
    struct mr_conditions *conditions = &counter.conditions;

    mr_idle_open(&counter.idle, watch->process, watch->pagemap);
    mr_conditions_read(conditions, watch->process);
    conditions->access = MR_ADVISE_ALLOWED;
    conditions->swap.free = conditions->swap.cgroup_room = MR_ABSENT;

    int result = mr_zones_of_layout(&counter.zones, watch->layout, watch->pagemap->page_size);

    MR_FOR_EACH(range, &watch->layout->ranges)
        if (result >= 0 && range->mapping->rss && range->start == range->mapping->start)
            result = mr_spans_append(&spans, mr_mapping_span(range->mapping));
    if (result >= 0)
        result = mark(&counter, &spans);
    if (result < 0)
        return result;

    const int64_t waited = mr_idle_wait(&counter.idle, watch->duration, watch->stop);

    if (waited < 0)
        return (int)waited;
    pages->duration = waited;
    pages->interrupted = waited < watch->duration;
    return count_cold(&counter, &spans);
}

void mr_cold_pages_free(struct mr_cold_pages *pages)
{
    free(pages->items);
    mr_spans_free(&pages->runs);
    *pages = (struct mr_cold_pages){0};
}
