#include "disclaim/cold_pages.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/containers.h"
#include "disclaim/periodic/cost.h"
#include "model/metric.h"
#include "proc/maps/smaps.h"
#include "proc/pages/remote.h"
#include "proc/pages/tlb.h"

/* A mapping whose cold bytes have not all been assigned to a part yet. */
struct open_mapping {
    struct mr_span span;
    size_t next_part, end_part; /* those that have not been measured */
    size_t next_huge;           /* the first of those whose huge pages have not been tested */
    uint64_t cold;              /* in those parts together */
    uint64_t unreferenced;      /* at the latest reading of smaps */
    bool can_probe;
};

struct counter {
    struct mr_cold_pages *pages;
    const struct mr_process *process;
    const struct mr_pagemap *pagemap;
    struct mr_idle idle;
    struct mr_divider divider; /* with the zones as they were before the wait */
    bool may_advise;
    struct mr_space space;  /* after the wait */
    struct mr_spans unused; /* only with idle-page tracking */
    struct {
        struct open_mapping *items; /* by address */
        size_t count, capacity;
    } open;
};

static void free_counter(struct counter *counter)
{
    mr_idle_close(&counter->idle);
    free(counter->divider.zones.items);
    mr_space_free(&counter->space);
    mr_spans_free(&counter->unused);
    free(counter->open.items);
}

/* Finding the cold bytes of each part */

static void settle_next_part(struct mr_cold_pages *pages, struct open_mapping *open, uint64_t cold)
{
    struct mr_cold_part *part = &pages->parts.items[open->next_part++];

    part->cold = MR_MIN(MR_MIN(cold, part->bytes), open->cold);
    open->cold -= part->cold;
}

static uint64_t may_be_cold(const struct mr_cold_part *part)
{
    return mr_bytes_less(part->bytes, part->used);
}

/* Shares the cold bytes by what each part may have. That is exact if only one way fits. */
static void settle_other_parts(struct mr_cold_pages *pages, struct open_mapping *open)
{
    uint64_t bytes = 0;
    size_t candidates = 0;

    for (size_t i = open->next_part; i < open->end_part; i++) {
        bytes += may_be_cold(&pages->parts.items[i]);
        candidates += may_be_cold(&pages->parts.items[i]) > 0;
    }

    const bool is_exact = candidates == 1 || open->cold == 0 || open->cold >= bytes;

    while (open->next_part < open->end_part) {
        struct mr_cold_part *part = &pages->parts.items[open->next_part];

        part->estimated = !is_exact;
        pages->huge_untested |= !is_exact && part->is_huge;
        settle_next_part(pages, open, mr_bytes_share(open->cold, may_be_cold(part), bytes));
        bytes -= may_be_cold(part);
    }
}

/* The last part gets what the others leave, and so is not read. */
static bool needs_probe(const struct counter *counter, const struct open_mapping *open)
{
    const struct mr_cold_pages *pages = counter->pages;
    uint64_t bytes = 0;

    for (size_t i = open->next_part; i < open->end_part; i++)
        bytes += may_be_cold(&pages->parts.items[i]);
    if (!open->can_probe || open->end_part - open->next_part < 2 || open->cold == 0 ||
        open->cold >= bytes)
        return false;
    return !pages->parts.items[open->next_part].is_huge ||
           (counter->may_advise && open->next_huge < open->end_part);
}

static uint64_t count_unused(const struct counter *counter, const struct mr_cold_part *part)
{
    const struct mr_spans *unused = &counter->unused;
    const struct mr_span *runs = &counter->pages->parts.runs.items[part->first_run];
    size_t k = MR_SEEK(span, unused, span->end > runs[0].start);
    uint64_t bytes = 0;

    for (size_t i = 0; i < part->run_count && k < unused->count;) {
        const uint64_t start = MR_MAX(runs[i].start, unused->items[k].start);
        const uint64_t end = MR_MIN(runs[i].end, unused->items[k].end);

        bytes += mr_bytes_less(end, start);
        if (runs[i].end == end)
            i++;
        else
            k++;
    }
    return bytes;
}

static int open_mapping(struct counter *counter, const struct mr_reference_count *count)
{
    struct mr_cold_pages *pages = counter->pages;
    const size_t index = mr_space_seek(&counter->space, count->span.start),
                 first = pages->parts.count;

    if (count->rss == 0 || index == counter->space.count)
        return 0;

    const struct mr_mapping *mapping = &counter->space.items[index];
    const int result = mr_cold_parts_add(&pages->parts, &counter->divider, count->span, mapping,
                                         count->dirty_file);

    if (result < 0 || pages->parts.count == first)
        return result;

    struct open_mapping *open = MR_PUSH(&counter->open);

    if (!open)
        return -ENOMEM;
    /* With the multi-generational LRU, a read does not mark a locked page. */
    *open = (struct open_mapping){
        .span = count->span,
        .next_part = first,
        .end_part = pages->parts.count,
        .next_huge = first,
        .cold = mr_unreferenced(count),
        .can_probe =
            (mapping->flags & (MR_MAP_READ | MR_MAP_LOCKED | MR_MAP_DEVICE)) == MR_MAP_READ,
    };
    while (open->next_huge < open->end_part && !pages->parts.items[open->next_huge].is_huge)
        open->next_huge++;
    /* Idle-page tracking has no bit for a shared page. */
    while (pages->method == MR_IDLE_PAGE_IDLE && open->next_part < open->end_part &&
           pages->parts.items[open->next_part].skip != MR_SKIP_SHARED)
        settle_next_part(pages, open, count_unused(counter, &pages->parts.items[open->next_part]));
    return 0;
}

/* Settles the mappings that need no probe, and drops them from the list. */
static void close_mappings(struct counter *counter)
{
    size_t kept = 0;

    MR_FOR_EACH(open, &counter->open) {
        if (needs_probe(counter, open))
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
        const struct mr_span run = pages->parts.runs.items[i];
        char byte;

        for (uint64_t at = run.start; at < run.end; at += remote->pagemap->page_size)
            if (mr_remote_read(remote, at, &byte, 1) == -ESRCH)
                return -ESRCH;
    }
    return 0;
}

/* A huge page that lies in two parts is left alone, since advice on one would split it. */
static int clear_huge_part(const struct counter *counter, const struct mr_cold_part *part)
{
    const uint64_t huge_size = mr_pagemap_huge_size(counter->pagemap);
    const int result = mr_pagemap_check_space(counter->pagemap);

    for (size_t i = part->first_run; result >= 0 && i < part->first_run + part->run_count; i++) {
        const struct mr_span *run = &counter->pages->parts.runs.items[i];

        if (run->end - run->start == huge_size)
            (void)mr_advise(counter->process->pidfd, MADV_COLD, run, 1);
    }
    return result;
}

static int probe_next_part(const struct counter *counter, struct mr_remote *remote,
                           const struct open_mapping *open)
{
    const struct mr_cold_pages *pages = counter->pages;

    if (pages->parts.items[open->next_part].is_huge)
        return clear_huge_part(counter, &pages->parts.items[open->next_huge]);
    return touch_part(remote, pages, &pages->parts.items[open->next_part]);
}

static void judge_probe(struct mr_cold_pages *pages, struct open_mapping *open, uint64_t now)
{
    if (pages->parts.items[open->next_part].is_huge)
        pages->parts.items[open->next_huge++].used = mr_bytes_less(now, open->unreferenced);
    else if (now > open->unreferenced + open->cold)
        open->can_probe = false;
    else
        settle_next_part(pages, open, mr_bytes_less(open->unreferenced, now));
}

/*
 * Reads smaps again. If `probed`, the change in each mapping's unreferenced bytes is the result of
 * its probe. A page that comes in meanwhile is referenced, and so changes nothing.
 */
static int reread_mappings(struct counter *counter, bool probed)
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
        if (probed)
            judge_probe(counter->pages, open, now);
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
            result = probe_next_part(counter, &remote, &counter->open.items[i]);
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

    MR_FOR_EACH(part, &counter->pages->parts) {
        const struct mr_mapping *mapping =
            mr_space_find(&counter->space, counter->pages->parts.runs.items[part->first_run].start);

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
    counter->divider.separates_huge = counter->idle.method != MR_IDLE_PAGE_IDLE;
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
    struct mr_conditions *conditions = &counter.divider.conditions;

    mr_idle_open(&counter.idle, watch->process, watch->pagemap);
    mr_conditions_read(conditions, watch->process);
    counter.may_advise = conditions->access == MR_ADVISE_ALLOWED;
    counter.divider.process = watch->process;
    counter.divider.pagemap = watch->pagemap;
    /* The parts are those of a page-out that has the privilege, and enough swap. */
    conditions->access = MR_ADVISE_ALLOWED;
    conditions->swap.free = conditions->swap.cgroup_room = MR_ABSENT;

    int result =
        mr_zones_of_layout(&counter.divider.zones, watch->layout, watch->pagemap->page_size);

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
    free(pages->parts.items);
    mr_spans_free(&pages->parts.runs);
    *pages = (struct mr_cold_pages){0};
}
