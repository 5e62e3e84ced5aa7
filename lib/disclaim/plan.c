#include "disclaim/plan.h"

#include <errno.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>

#include "base/containers.h"
#include "base/units.h"
#include "proc/files.h"

#define ENTRIES_AT_ONCE 512
#define WINDOW_BYTES MR_GIB
#define VAST_BYTES (16 * MR_GIB)

/* These samples take 256 KiB. They cover every page up to 64 MiB, and estimate more to about 1%. */
#define FRAMES_MAX 16384

/* Pages are chosen by a hash, since every n-th page would alias with a heap of equal objects. */
static bool is_sampled(uint64_t address, unsigned halvings)
{
    uint64_t hash = address * UINT64_C(0x9e3779b97f4a7c15);

    hash = (hash ^ hash >> 32) * UINT64_C(0xd6e8feb86659fd93);
    return (hash >> 32) % (UINT64_C(1) << halvings) == 0;
}

static void halve_samples(struct mr_frame_samples *frames)
{
    size_t kept = 0;

    frames->halvings++;
    MR_FOR_EACH(sample, frames)
        if (is_sampled(sample->address, frames->halvings))
            frames->items[kept++] = *sample;
    frames->count = kept;
}

int mr_frame_samples_offer(struct mr_frame_samples *frames, struct mr_frame_sample sample)
{
    if (frames->count == 0)
        frames->halvings = 0;
    else if (frames->count >= frames->limit)
        halve_samples(frames);
    if (!sample.frame || !is_sampled(sample.address, frames->halvings))
        return 0;

    return MR_APPEND(frames, sample);
}

uint64_t mr_frame_samples_in_swap_cache(const struct mr_frame_samples *frames, uint64_t pages)
{
    MR_CLEANUP(mr_closep) int flags_fd = frames->count ? mr_page_flags_open() : -1;
    uint64_t known = 0, cached = 0;

    MR_FOR_EACH(sample, frames) {
        const int is_cached = mr_page_flags_test(flags_fd, sample->frame, KPF_SWAPCACHE);

        known += is_cached >= 0;
        cached += is_cached > 0;
    }
    return known ? pages * cached / known : MR_ABSENT;
}

/* What is true of all the pages of one mapping. */
struct mapping_facts {
    const struct mr_mapping *mapping;
    enum mr_skip skip;
    enum mr_backing file_backing;
    bool foreign_file;
    uint64_t lazy_left; /* lazily freed bytes that no page has been counted as yet */
    uint64_t found;     /* the resident bytes that have been found so far */
};

struct planner {
    struct mr_plan *plan;
    const struct mr_process *process;
    const struct mr_pagemap *pagemap;
    const struct mr_obstacle *obstacle;
    struct mapping_facts facts;
    uint64_t swap_left;
};

static enum mr_skip why_mapping_stays(const struct mr_mapping *mapping)
{
    bool is_kernels = mapping->name[0] == '[' && !mapping->inode &&
                      !mr_mapping_is_anonymous(mapping); /* [vdso] and the like */

    if (mapping->flags & MR_MAP_HUGETLB)
        return MR_SKIP_HUGETLB;
    if (mapping->flags & MR_MAP_DEVICE || is_kernels)
        return MR_SKIP_SPECIAL;
    return mapping->flags & MR_MAP_LOCKED ? MR_SKIP_LOCKED : MR_SKIP_NONE;
}

static struct mapping_facts examine_mapping(const struct mr_process *process,
                                            const struct mr_pick *pick)
{
    const struct mr_mapping *mapping = pick->mapping;
    MR_CLEANUP(mr_closep) int fd = -1;
    struct statfs filesystem;
    struct mapping_facts facts = {
        .mapping = mapping,
        .skip = why_mapping_stays(mapping),
        .file_backing = pick->category == MR_SHARED_MEMORY ? MR_BACKING_TMPFS : MR_BACKING_FILE,
        .lazy_left = mapping->lazy_free,
    };

    if (facts.skip != MR_SKIP_NONE || mapping->rss == mapping->anonymous)
        return facts;
    /* A file that we cannot open is tried all the same, and the effect is measured. */
    fd = mr_files_open_mapped(process, mapping);
    if (fd < 0)
        return facts;
    facts.foreign_file = !mr_page_cache_is_ours(fd);
    if (fstatfs(fd, &filesystem) == 0 && filesystem.f_type == TMPFS_MAGIC)
        facts.file_backing = MR_BACKING_TMPFS;
    return facts;
}

static enum mr_skip why_page_stays(const struct mapping_facts *facts, uint64_t entry)
{
    if (facts->skip != MR_SKIP_NONE)
        return facts->skip;
    if (!(entry & MR_PAGE_EXCLUSIVE))
        return MR_SKIP_SHARED;
    return entry & MR_PAGE_FILE && facts->foreign_file ? MR_SKIP_NOT_OWNER : MR_SKIP_NONE;
}

static bool try_to_subtract(uint64_t *left, uint64_t bytes)
{
    if (*left < bytes)
        return false;
    *left -= bytes;
    return true;
}

/* With 64 KiB pages a huge page is 512 MiB, so steps are that long only where one may exist. */
static uint64_t step_boundary(const struct mr_pagemap *pagemap, const struct mr_mapping *mapping)
{
    const uint64_t huge_size = mr_pagemap_huge_size(pagemap);
    const bool may_have_huge =
        (mapping->flags & MR_MAP_HAS_HUGE) || !mr_mapping_is_anonymous(mapping);

    return may_have_huge ? huge_size : MR_MIN(huge_size, MR_PLAN_BATCH_BYTES);
}

static int add_step(struct planner *planner, struct mr_step page)
{
    const uint64_t boundary = step_boundary(planner->pagemap, page.mapping);
    struct mr_plan *plan = planner->plan;
    struct mr_step *last = plan->steps.count ? &plan->steps.items[plan->steps.count - 1] : NULL;

    if (last && last->span.end == page.span.start && page.span.start % boundary &&
        last->mapping == page.mapping && last->category == page.category &&
        last->backing == page.backing) {
        last->span.end = page.span.end;
        return 0;
    }
    return MR_APPEND(&plan->steps, page);
}

static int add_skipped(struct mr_plan *plan, struct mr_skipped_run page)
{
    const size_t count = plan->skipped_runs.count;
    struct mr_skipped_run *last = count ? &plan->skipped_runs.items[count - 1] : NULL;

    plan->skipped[page.skip] += page.span.end - page.span.start;
    if (last && last->span.end == page.span.start && last->skip == page.skip) {
        last->span.end = page.span.end;
        return 0;
    }
    return MR_APPEND(&plan->skipped_runs, page);
}

static int plan_page(struct planner *planner, const struct mr_pick *pick, uint64_t address,
                     uint64_t entry)
{
    const uint64_t size = planner->pagemap->page_size;
    struct mr_plan *plan = planner->plan;
    struct mapping_facts *facts = &planner->facts;
    enum mr_backing backing = entry & MR_PAGE_FILE ? facts->file_backing : MR_BACKING_ANONYMOUS;
    enum mr_skip skip = why_page_stays(facts, entry);
    /* Lazily freed pages need no swap. smaps says how many there are, but not which. */
    bool may_be_lazy = backing == MR_BACKING_ANONYMOUS && facts->mapping->lazy_free;
    bool needs_swap = skip == MR_SKIP_NONE && backing != MR_BACKING_FILE &&
                      !(may_be_lazy && try_to_subtract(&facts->lazy_left, size));
    bool lacks_swap = needs_swap && !try_to_subtract(&planner->swap_left, size);
    int result;

    plan->selected[pick->category] += size;
    if (needs_swap)
        plan->swap_wanted += size;
    if (planner->obstacle)
        skip = planner->obstacle->skip;
    else if (lacks_swap && !may_be_lazy)
        skip = MR_SKIP_NO_SWAP; /* a tmpfs page would leave RSS and still stay in RAM */
    if (skip != MR_SKIP_NONE)
        return add_skipped(plan, (struct mr_skipped_run){{address, address + size}, skip});

    if (lacks_swap)
        plan->maybe_lazy_free += size;
    else
        plan->expected[pick->category] += size;
    result = add_step(planner, (struct mr_step){.span = {address, address + size},
                                                .mapping = pick->mapping,
                                                .category = pick->category,
                                                .backing = backing});
    if (result == 0 && backing == MR_BACKING_ANONYMOUS)
        result = mr_frame_samples_offer(&plan->frames,
                                        (struct mr_frame_sample){address, entry & MR_PAGE_FRAME});
    return result;
}

static int plan_run(struct planner *planner, const struct mr_pick *pick, struct mr_span run)
{
    const uint64_t page_size = planner->pagemap->page_size;
    uint64_t entries[ENTRIES_AT_ONCE];
    int result = 0;

    while (result >= 0 && run.start < run.end) {
        size_t count = (size_t)MR_MIN((run.end - run.start) / page_size, ENTRIES_AT_ONCE);

        result = mr_pagemap_read(planner->pagemap, run.start, entries, count);
        for (size_t i = 0; result >= 0 && i < count; i++, run.start += page_size)
            if (entries[i] & MR_PAGE_PRESENT)
                result = plan_page(planner, pick, run.start, entries[i]);
    }
    return result;
}

/*
 * Without PAGEMAP_SCAN a hole is read page by page. In a vast range the search therefore ends once
 * the mapping's whole RSS has been found.
 */
static int plan_pick(struct planner *planner, const struct mr_pick *pick, struct mr_spans *runs)
{
    const struct mr_mapping *mapping = pick->mapping;
    const bool unshared = mr_mapping_is_unshared(mapping) && !mapping->hugetlb;
    const bool may_stop = unshared && !planner->pagemap->can_scan;
    int result = 0;

    for (uint64_t at = pick->span.start; result >= 0 && at < pick->span.end;) {
        const uint64_t left = pick->span.end - at;
        const bool vast = may_stop && left > VAST_BYTES;
        const struct mr_span window = {at, at + (vast ? WINDOW_BYTES : left)};

        if (vast && planner->facts.found >= mapping->rss)
            break;
        result = mr_pagemap_find(planner->pagemap, window, MR_PAGE_PRESENT, unshared, runs);
        for (size_t i = 0; result >= 0 && i < runs->count; i++) {
            planner->facts.found += runs->items[i].end - runs->items[i].start;
            result = plan_run(planner, pick, runs->items[i]);
        }
        at = window.end;
    }
    return result;
}

int mr_plan_make(struct mr_plan *plan, const struct mr_picks *picks,
                 const struct mr_conditions *conditions, const struct mr_process *process,
                 const struct mr_pagemap *pagemap)
{
    MR_CLEANUP(mr_spans_free) struct mr_spans runs = {0};
    struct planner planner = {
        .plan = plan,
        .process = process,
        .pagemap = pagemap,
        .obstacle = mr_obstacle_to_advice(conditions->access),
        .swap_left = mr_swap_room(&conditions->swap),
    };

    mr_plan_free(plan);
    plan->conditions = *conditions;
    plan->advice = MADV_PAGEOUT;
    plan->frames.limit = FRAMES_MAX;
    MR_FOR_EACH(pick, picks) {
        const struct mr_mapping *mapping = pick->mapping;

        if (!mapping->rss && !mapping->hugetlb)
            continue;
        if (planner.facts.mapping != mapping)
            planner.facts = examine_mapping(process, pick);
        int result = plan_pick(&planner, pick, &runs);
        if (result < 0)
            return result;
    }
    return 0;
}

void mr_plan_free(struct mr_plan *plan)
{
    free(plan->steps.items);
    free(plan->skipped_runs.items);
    free(plan->frames.items);
    *plan = (struct mr_plan){0};
}
