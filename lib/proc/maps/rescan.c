#include "proc/maps/rescan.h"

#include <string.h>

#include "base/containers.h"
#include "base/units.h"
#include "proc/maps/smaps.h"
#include "proc/process.h"

/* With less anonymous memory, smaps takes about as long as a failed attempt. */
#define ANONYMOUS_MIN (32 * MR_MIB)

/* A scan may cover a sixth at most: it holds the target's mmap lock, unlike a recent smaps. */
#define SCANNED_SHARE 6

/* Pages that come or go during the scan may shift the remainder by one part in this many. */
#define ERROR_SHARE 1024

#define BACKOFF_MAX 7

#define FIGURE_FLAGS ((unsigned)(MR_MAP_SHARES_ANON | MR_MAP_INEXACT))

/* The mappings' figures, as /proc/PID/status groups them. */
struct sums {
    uint64_t anonymous, file, swap;
};

struct attempt {
    const struct mr_pagemap *pagemap;
    struct mr_space *space;
    struct mr_mapping *remainder; /* the one that is not scanned; NULL skips the full ones */
    struct mr_spans runs;
};

static bool cache_mapping(struct mr_smaps_cache *cache, const struct mr_mapping *mapping)
{
    if (mapping->anonymous == MR_ABSENT || mapping->swap == MR_ABSENT)
        return false;
    if (!mr_mapping_is_anonymous(mapping)) {
        struct mr_mapping *other = MR_PUSH(&cache->others);
        if (!other)
            return false;
        *other = *mapping;
        other->name = NULL;
        return true;
    }

    /* Another process's write changes a shared page's PSS, and no kernel total shows it. */
    if (!mr_mapping_is_unshared(mapping) || mapping->swap_pss != mapping->swap)
        return false;
    /* A scan cannot count lazily freed or huge pages. Huge pages make smaps cheap in any case. */
    if (mapping->lazy_free > 0 || (mapping->flags & MR_MAP_HAS_HUGE))
        return false;
    struct mr_cached_mapping *entry = MR_PUSH(&cache->anonymous);
    if (!entry)
        return false;
    *entry = (struct mr_cached_mapping){mapping->start, mapping->end, mapping->rss, mapping->swap,
                                        mapping->flags & ~FIGURE_FLAGS};
    return true;
}

/* Returns false if an anonymous page is shared, huge or lazily freed, or if memory is out. */
static bool cache_space(struct mr_smaps_cache *cache, const struct mr_space *space)
{
    cache->anonymous.count = cache->others.count = 0;
    MR_FOR_EACH(mapping, space) {
        if (!cache_mapping(cache, mapping))
            return false;
    }
    return true;
}

static bool restore_other(const struct mr_mapping *old, struct mr_mapping *mapping)
{
    const char *name = mapping->name;

    if (old->start != mapping->start || old->end != mapping->end ||
        old->offset != mapping->offset || old->inode != mapping->inode ||
        old->device != mapping->device || (old->flags & MR_MAP_OF_HEADER) != mapping->flags)
        return false;
    *mapping = *old;
    mapping->name = name;
    return true;
}

static bool touches_previous(const struct mr_smaps_cache *cache, size_t index,
                             const struct mr_space *space, const struct mr_mapping *mapping)
{
    const struct mr_cached_mapping *entries = cache->anonymous.items;

    return index > 0 && entries[index - 1].end == entries[index].start && mapping > space->items &&
           mapping[-1].end == mapping->start && mr_mapping_is_anonymous(&mapping[-1]);
}

/*
 * A mapping of another size may be a new one, with other VmFlags, in the place of the old. It is
 * the same one if it is the heap or the stack, or if only the border with a neighbour has moved, as
 * when a runtime commits more of what it has reserved.
 */
static bool is_same_mapping(const struct mr_smaps_cache *cache, size_t index,
                            const struct mr_space *space, const struct mr_mapping *mapping)
{
    const struct mr_cached_mapping *old = &cache->anonymous.items[index];
    const bool keeps_start = old->start == mapping->start, keeps_end = old->end == mapping->end;

    if ((old->flags & MR_MAP_OF_HEADER) != mapping->flags)
        return false;
    if (keeps_start == keeps_end)
        return keeps_start;
    if (keeps_end)
        return strcmp(mapping->name, "[stack]") == 0 ||
               touches_previous(cache, index, space, mapping);
    return strcmp(mapping->name, "[heap]") == 0 ||
           (index + 1 < cache->anonymous.count && mapping + 1 < space->items + space->count &&
            touches_previous(cache, index + 1, space, mapping + 1));
}

/*
 * Gives the mappings of `space`, which come from maps, the flags and figures that they had. The RSS
 * of an anonymous one is then only a guess. Returns false if a mapping has come, gone or changed,
 * since its VmFlags are then not known.
 */
static bool restore_space(const struct mr_smaps_cache *cache, struct mr_space *space)
{
    size_t other = 0, anonymous = 0;

    if (space->count != cache->anonymous.count + cache->others.count)
        return false;
    MR_FOR_EACH(mapping, space) {
        if (!mr_mapping_is_anonymous(mapping)) {
            if (other == cache->others.count ||
                !restore_other(&cache->others.items[other++], mapping))
                return false;
            continue;
        }
        if (anonymous == cache->anonymous.count ||
            !is_same_mapping(cache, anonymous, space, mapping))
            return false;
        const struct mr_cached_mapping *old = &cache->anonymous.items[anonymous++];

        /* Swapped pages may have moved across the border. */
        if (old->swap > 0 && old->end - old->start > mapping->end - mapping->start)
            return false;
        mapping->flags = old->flags;
        mapping->rss = MR_MIN(old->rss, mapping->end - mapping->start);
        mapping->swap = mapping->swap_pss = old->swap;
        mapping->hugetlb = mapping->lazy_free = mapping->huge_pages = 0;
    }
    return true;
}

static bool is_full(const struct mr_mapping *mapping)
{
    return mapping->rss == mapping->end - mapping->start;
}

static struct sums sum_mappings(const struct mr_space *space)
{
    struct sums sums = {0};

    MR_FOR_EACH(mapping, space) {
        const uint64_t anonymous =
            mr_mapping_is_anonymous(mapping) ? mapping->rss : mapping->anonymous;

        sums.anonymous += anonymous;
        sums.file += mapping->rss - anonymous;
        sums.swap += mapping->flags & MR_MAP_SHARED ? 0 : mapping->swap;
    }
    return sums;
}

static uint64_t file_bytes(const struct mr_status *status)
{
    return status->rss - status->rss_anon;
}

static bool are_files_unchanged(const struct mr_smaps_cache *cache, const struct mr_status *status)
{
    uint64_t bytes = 0;

    MR_FOR_EACH(mapping, &cache->others)
        bytes += mapping->rss - mapping->anonymous;
    return bytes == file_bytes(status);
}

/* Returns false if both methods would scan too much of `anonymous`, the kernel's total. */
static bool choose_method(struct attempt *attempt, uint64_t anonymous)
{
    const uint64_t enough = anonymous - anonymous / SCANNED_SHARE;
    struct mr_mapping *largest = NULL;
    uint64_t full = 0;

    MR_FOR_EACH(mapping, attempt->space) {
        if (!mr_mapping_is_anonymous(mapping))
            continue;
        if (!largest || mapping->rss > largest->rss)
            largest = mapping;
        full += is_full(mapping) ? mapping->rss : 0;
    }
    attempt->remainder = largest && largest->rss >= enough ? largest : NULL;
    return attempt->remainder || full >= enough;
}

static bool needs_scan(const struct attempt *attempt, const struct mr_mapping *mapping)
{
    const unsigned kind = MR_MAP_WRITE | MR_MAP_SHARED | MR_MAP_DEVICE | MR_MAP_HUGETLB;

    if (mr_mapping_is_anonymous(mapping))
        return attempt->remainder ? mapping != attempt->remainder : !is_full(mapping);
    /* A first write to a private page of a file adds an anonymous page, and takes none away. */
    return (mapping->flags & kind) == MR_MAP_WRITE;
}

/* Counts the pages of consecutive mappings in one scan. Returns false if a file's RSS changed. */
static bool scan_neighbours(struct attempt *attempt, struct mr_mapping *mapping,
                            const struct mr_mapping *last)
{
    const struct mr_spans *runs = &attempt->runs;

    if (mr_pagemap_find(attempt->pagemap, (struct mr_span){mapping->start, last->end},
                        MR_PAGE_PRESENT, true, &attempt->runs) < 0)
        return false;
    for (size_t first = 0; mapping <= last; mapping++) {
        uint64_t rss = 0;

        while (first < runs->count && runs->items[first].end <= mapping->start)
            first++;
        for (size_t i = first; i < runs->count && runs->items[i].start < mapping->end; i++)
            rss += MR_MIN(runs->items[i].end, mapping->end) -
                   MR_MAX(runs->items[i].start, mapping->start);
        if (mr_mapping_is_anonymous(mapping))
            mapping->rss = rss;
        else if (mapping->rss != rss)
            return false;
    }
    return true;
}

static bool scan(struct attempt *attempt)
{
    struct mr_space *space = attempt->space;

    for (size_t i = 0; i < space->count; i++) {
        struct mr_mapping *first = &space->items[i];

        if (!needs_scan(attempt, first))
            continue;
        while (i + 1 < space->count && needs_scan(attempt, &space->items[i + 1]))
            i++;
        if (!scan_neighbours(attempt, first, &space->items[i]))
            return false;
    }
    return true;
}

/* `low` and `high` are the kernel's counts from before and after the scan, in order of size. */
static bool deduce_remainder(struct mr_mapping *remainder, uint64_t others, uint64_t low,
                             uint64_t high)
{
    if (low < others || low - others > remainder->end - remainder->start ||
        high - low > (low - others) / ERROR_SHARE)
        return false;
    remainder->rss = MR_MIN(MR_MAX(remainder->rss, low - others), high - others);
    if (low != high)
        remainder->flags |= MR_MAP_INEXACT;
    return true;
}

static bool reconcile_with_totals(struct attempt *attempt, const struct mr_status *before,
                                  const struct mr_status *after)
{
    const struct sums sums = sum_mappings(attempt->space);

    if (sums.file != file_bytes(after) || sums.swap != after->swap)
        return false;
    if (!attempt->remainder)
        return sums.anonymous == before->rss_anon || sums.anonymous == after->rss_anon;
    return deduce_remainder(attempt->remainder, sums.anonymous - attempt->remainder->rss,
                            MR_MIN(before->rss_anon, after->rss_anon),
                            MR_MAX(before->rss_anon, after->rss_anon));
}

/* Returns true if no page can have become shared, huge or lazily freed since smaps was read. */
static bool pages_are_as_before(const struct mr_staleness *staleness,
                                const struct mr_process *process)
{
    struct mr_page_events events = {0};

    return staleness->sees_forks &&
           mr_staleness_check(staleness, process, &events) == MR_WALK_FRESH &&
           events.huge_faults == staleness->events.huge_faults;
}

static bool try_rescan(struct mr_rescan *rescan, const struct mr_process *process,
                       const struct mr_pagemap *pagemap, struct mr_space *space)
{
    MR_CLEANUP(mr_closep) int status_fd = -1;
    struct attempt attempt = {.pagemap = pagemap, .space = space};
    struct mr_status before, after;

    if (mr_status_reread(process, &status_fd, &before) < 0 ||
        !are_files_unchanged(&rescan->cache, &before) ||
        !pages_are_as_before(&rescan->staleness, process))
        return false;

    const bool done = mr_maps_read(process, space) == 0 && restore_space(&rescan->cache, space) &&
                      choose_method(&attempt, before.rss_anon) && scan(&attempt) &&
                      mr_status_reread(process, &status_fd, &after) == 0 &&
                      reconcile_with_totals(&attempt, &before, &after);
    mr_spans_free(&attempt.runs);
    if (!done) {
        rescan->backoff = MR_MIN(rescan->failures / 2, BACKOFF_MAX);
        rescan->failures++;
        return false;
    }
    rescan->failures = 0;
    MR_FOR_EACH(mapping, space) {
        if (mr_mapping_is_anonymous(mapping))
            mapping->pss = mapping->uss = mapping->anonymous = mapping->rss;
    }
    return true;
}

static bool is_worth_caching(const struct mr_pagemap *pagemap, struct mr_space *space)
{
    if (!pagemap->can_scan)
        return false;
    const uint64_t anonymous = sum_mappings(space).anonymous;

    return anonymous >= ANONYMOUS_MIN &&
           choose_method(&(struct attempt){.space = space}, anonymous) &&
           mr_kernel_totals_are_exact();
}

static int read_smaps(struct mr_rescan *rescan, const struct mr_process *process,
                      const struct mr_pagemap *pagemap, struct mr_space *space)
{
    mr_staleness_begin(&rescan->staleness, process);
    const int result = mr_smaps_read(process, space);

    if (result == 0)
        mr_staleness_end(&rescan->staleness, pagemap, space);
    return result;
}

int mr_rescan_read(struct mr_rescan *rescan, const struct mr_process *process,
                   const struct mr_pagemap *pagemap, struct mr_space *space)
{
    bool done = false;

    if (rescan->backoff > 0)
        rescan->backoff--;
    else if (rescan->cache.anonymous.count > 0 && pagemap->can_scan)
        done = try_rescan(rescan, process, pagemap, space);
    rescan->streak = done ? rescan->streak + 1 : 0;

    const int result = done ? 0 : read_smaps(rescan, process, pagemap, space);
    if (result < 0 || !is_worth_caching(pagemap, space) || !cache_space(&rescan->cache, space))
        mr_rescan_forget(rescan);
    return result;
}

void mr_rescan_forget(struct mr_rescan *rescan)
{
    free(rescan->cache.anonymous.items);
    free(rescan->cache.others.items);
    rescan->cache = (struct mr_smaps_cache){0};
}

void mr_rescan_free(struct mr_rescan *rescan)
{
    mr_rescan_forget(rescan);
    free(rescan->staleness.sampled_pages.items);
    rescan->staleness = (struct mr_staleness){0};
}
