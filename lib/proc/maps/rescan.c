#include "proc/maps/rescan.h"

#include "base/array.h"
#include "base/units.h"
#include "proc/counters.h"
#include "proc/maps/smaps.h"

/* With less, smaps takes about as long as a failed attempt, and a memo is not worth its memory. */
#define ANONYMOUS_MIN (32 * MR_MIB)

/* A scan holds the target's mmap lock, which smaps does not on recent kernels. */
#define SCANNED_SHARE 6

/* What comes and goes elsewhere during the scan lands in the remainder: at most this share. */
#define DOUBT_SHARE 1024

#define REST_MAX 7

/* The mappings' figures, as the counters in `status` group them. */
struct sums {
    uint64_t anonymous, file, swap;
};

struct attempt {
    const struct mr_pagemap *pagemap;
    struct mr_space *space;
    struct mr_mapping *remainder; /* is not scanned; if NULL, the wholly resident ones are not */
    struct mr_spans runs;
};

static bool is_full(const struct mr_mapping *mapping)
{
    return mapping->rss == mapping->end - mapping->start;
}

static void set_rss(struct mr_mapping *mapping, uint64_t rss)
{
    mapping->rss = mapping->pss = mapping->uss = mapping->anonymous = rss;
}

static void add_mapping(struct sums *sums, const struct mr_mapping *mapping)
{
    const uint64_t anonymous = mr_mapping_is_anonymous(mapping) ? mapping->rss : mapping->anonymous;

    sums->anonymous += anonymous;
    sums->file += mapping->rss - anonymous;
    sums->swap += mapping->flags & MR_MAP_SHARED ? 0 : mapping->swap;
}

static struct sums add_up(const struct mr_space *space)
{
    struct sums sums = {0};

    MR_FOR_EACH(mapping, space)
        add_mapping(&sums, mapping);
    return sums;
}

static uint64_t file_bytes(const struct mr_counters *counters)
{
    return counters->rss - counters->rss_anon;
}

static bool files_stood_still(const struct mr_smaps_memo *memo, const struct mr_counters *counters)
{
    uint64_t bytes = 0;

    MR_FOR_EACH(mapping, &memo->others)
        bytes += mapping->rss - mapping->anonymous;
    return bytes == file_bytes(counters);
}

/* False if either way would scan too much of `anonymous`, which is the kernel's count. */
static bool choose_way(struct attempt *attempt, uint64_t anonymous)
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

/* Counts the pages of a row of mappings in one scan. False if a file's have changed. */
static bool scan_row(struct attempt *attempt, struct mr_mapping *mapping,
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
        if (!scan_row(attempt, first, &space->items[i]))
            return false;
    }
    return true;
}

/* `low` and `high` are the kernel's counts from before and after the scan, in order of size. */
static bool deduce_remainder(struct mr_mapping *remainder, uint64_t others, uint64_t low,
                             uint64_t high)
{
    if (low < others || low - others > remainder->end - remainder->start ||
        high - low > (low - others) / DOUBT_SHARE)
        return false;
    remainder->rss = MR_MIN(MR_MAX(remainder->rss, low - others), high - others);
    if (low != high)
        remainder->flags |= MR_MAP_INEXACT;
    return true;
}

static bool settle(struct attempt *attempt, const struct mr_counters *before,
                   const struct mr_counters *after)
{
    const struct sums sums = add_up(attempt->space);

    if (sums.file != file_bytes(after) || sums.swap != after->swap)
        return false;
    if (!attempt->remainder)
        return sums.anonymous == before->rss_anon || sums.anonymous == after->rss_anon;
    return deduce_remainder(attempt->remainder, sums.anonymous - attempt->remainder->rss,
                            MR_MIN(before->rss_anon, after->rss_anon),
                            MR_MAX(before->rss_anon, after->rss_anon));
}

/* True if no page can have become shared, huge or lazily freed since smaps was read. */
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
    struct mr_counters before, after;

    if (mr_counters_read(process, &status_fd, &before) < 0 ||
        !files_stood_still(&rescan->memo, &before) ||
        !pages_are_as_before(&rescan->staleness, process))
        return false;

    const bool done =
        mr_maps_read(process, space) == 0 && mr_smaps_memo_recall(&rescan->memo, space) &&
        choose_way(&attempt, before.rss_anon) && scan(&attempt) &&
        mr_counters_read(process, &status_fd, &after) == 0 && settle(&attempt, &before, &after);
    mr_spans_free(&attempt.runs);
    if (!done) {
        rescan->rest = MR_MIN(rescan->failures / 2, REST_MAX);
        rescan->failures++;
        return false;
    }
    rescan->failures = 0;
    MR_FOR_EACH(mapping, space) {
        if (mr_mapping_is_anonymous(mapping))
            set_rss(mapping, mapping->rss);
    }
    return true;
}

static bool is_promising(const struct mr_pagemap *pagemap, struct mr_space *space)
{
    if (!pagemap->can_scan)
        return false;
    const uint64_t anonymous = add_up(space).anonymous;

    return anonymous >= ANONYMOUS_MIN && choose_way(&(struct attempt){.space = space}, anonymous) &&
           mr_counters_are_exact();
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

    if (rescan->rest > 0)
        rescan->rest--;
    else if (rescan->memo.anonymous.count > 0 && pagemap->can_scan)
        done = try_rescan(rescan, process, pagemap, space);
    rescan->streak = done ? rescan->streak + 1 : 0;

    const int result = done ? 0 : read_smaps(rescan, process, pagemap, space);
    if (result < 0 || !is_promising(pagemap, space) || !mr_smaps_memo_keep(&rescan->memo, space))
        mr_rescan_forget(rescan);
    return result;
}

void mr_rescan_forget(struct mr_rescan *rescan)
{
    mr_smaps_memo_free(&rescan->memo);
}

void mr_rescan_free(struct mr_rescan *rescan)
{
    mr_rescan_forget(rescan);
    mr_staleness_free(&rescan->staleness);
}
