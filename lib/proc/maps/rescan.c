#include "proc/maps/rescan.h"

#include "base/units.h"
#include "proc/maps/smaps.h"

/* With less anonymous memory, smaps takes about as long as a failed attempt. */
#define ANONYMOUS_MIN (32 * MR_MIB)

/*
 * A scan holds the target's mmap lock, unlike a recent smaps. So one that is repeated may cover a
 * sixth of the anonymous memory, and this much for each mapping, whose text it spares. On a kernel
 * without PAGEMAP_SCAN smaps holds the lock too, and a scan only has to be cheaper.
 */
#define SCANNED_SHARE 6
#define SCANNED_SHARE_WITHOUT_SCAN 2
#define SCANNED_BYTES_A_MAPPING (512 * MR_KIB)

/* Without PAGEMAP_SCAN, a page that is not resident costs a quarter as much as one that is. */
#define HOLE_COST_SHARE 4

/* Pages that come or go during the scan may shift an inferred figure by one part in this many. */
#define MOVEMENT_SHARE 1024

/* A kernel total that is summed lazily may be trusted to one part in this many. */
#define LAG_SHARE 400

#define BACKOFF_MAX 7

/* The mappings' figures, as /proc/PID/status groups them. */
struct sums {
    uint64_t anonymous, file;
};

struct attempt {
    struct mr_rescan *rescan;
    const struct mr_process *process;
    struct mr_recount recount;
    int status_fd;
    struct mr_status before, after;
    struct mr_dense_ranges found;
};

static struct sums sum_mappings(const struct mr_space *space)
{
    struct sums sums = {0};

    MR_FOR_EACH(mapping, space) {
        const uint64_t anonymous =
            mr_mapping_is_anonymous(mapping) ? mapping->rss : mapping->anonymous;

        sums.anonymous += anonymous;
        sums.file += mapping->rss - anonymous;
    }
    return sums;
}

static uint64_t sum_left_out(const struct attempt *attempt)
{
    uint64_t bytes = 0;

    MR_FOR_EACH(range, &attempt->rescan->dense)
        bytes += range->rss;
    MR_FOR_EACH(mapping, attempt->recount.space)
        bytes += mr_recount_is_small_and_full(mapping) ? mapping->rss : 0;
    return bytes;
}

static uint64_t file_total(const struct mr_status *status)
{
    return status->rss - status->rss_anon;
}

/* Returns by how much a kernel total may differ from the truth, and still count as agreeing. */
static uint64_t tolerance(const struct mr_status *status)
{
    return MR_MIN(mr_kernel_total_lag_max(status->threads), status->rss_anon / LAG_SHARE);
}

static bool is_near(uint64_t a, uint64_t b, uint64_t distance)
{
    return MR_MAX(a, b) - MR_MIN(a, b) <= distance;
}

/* Returns false if the scan would not be much cheaper than smaps. */
static bool is_scan_short(const struct attempt *attempt, uint64_t left_out)
{
    const uint64_t anonymous = attempt->before.rss_anon;
    const uint64_t allowance = attempt->recount.space->count * SCANNED_BYTES_A_MAPPING;
    uint64_t pages = 0, addresses = 0;

    MR_FOR_EACH(mapping, attempt->recount.space) {
        if (mr_recount_includes(&attempt->recount, mapping)) {
            pages += mapping->rss;
            addresses += mr_mapping_bytes(mapping);
        }
    }
    if (attempt->recount.pagemap->can_scan)
        return pages <= left_out + anonymous / SCANNED_SHARE + allowance;
    return pages + (addresses - pages) / HOLE_COST_SHARE <=
           left_out + anonymous / SCANNED_SHARE_WITHOUT_SCAN + allowance;
}

static bool choose_method(struct attempt *attempt)
{
    struct mr_rescan *rescan = attempt->rescan;
    struct mr_mapping *largest = NULL;

    MR_FOR_EACH(mapping, attempt->recount.space) {
        if (mr_mapping_is_anonymous(mapping) && (!largest || mapping->rss > largest->rss))
            largest = mapping;
    }
    if (largest && largest->rss >= attempt->before.rss_anon / 2 && mr_kernel_totals_are_exact()) {
        attempt->recount.remainder = largest;
        if (is_scan_short(attempt, 0))
            return true;
    }
    attempt->recount.remainder = NULL;

    /* The search for dense ranges is seldom made, and may cost as much as smaps. */
    if (is_scan_short(attempt,
                      rescan->has_searched ? sum_left_out(attempt) : attempt->before.rss_anon))
        return true;
    rescan->dense.count = 0;
    rescan->has_searched = false;
    return false;
}

/* `left_out` and `found` are as in struct mr_recount. */
static bool scan(struct attempt *attempt, const struct mr_dense_ranges *left_out,
                 struct mr_dense_ranges *found)
{
    const struct mr_rescan *rescan = attempt->rescan;

    attempt->recount.left_out = left_out;
    attempt->recount.found = found;

    /* What has been freed once is likely to be freed again, so a dense range never grows back. */
    attempt->recount.found_within = rescan->has_searched ? &rescan->dense : NULL;
    return mr_recount(&attempt->recount) == 0 &&
           mr_status_reread(attempt->process, &attempt->status_fd, &attempt->after) == 0;
}

/* The anonymous bytes at either end of the scan, in order of size. */
struct bounds {
    uint64_t low, high;
};

static struct bounds anonymous_total(const struct attempt *attempt)
{
    const int64_t before = (int64_t)attempt->before.rss_anon + attempt->rescan->unreported;
    const int64_t after = (int64_t)attempt->after.rss_anon + attempt->rescan->unreported;

    return (struct bounds){(uint64_t)MR_MAX(MR_MIN(before, after), 0),
                           (uint64_t)MR_MAX(MR_MAX(before, after), 0)};
}

static bool sum_agrees(const struct attempt *attempt, uint64_t distance)
{
    const struct bounds total = anonymous_total(attempt);
    const uint64_t sum = sum_mappings(attempt->recount.space).anonymous;

    return sum + distance >= total.low && sum <= total.high + distance;
}

static bool count_with_remainder(struct attempt *attempt)
{
    struct mr_mapping *remainder = attempt->recount.remainder;

    if (!scan(attempt, NULL, NULL))
        return false;
    const struct bounds total = anonymous_total(attempt);
    const uint64_t others = sum_mappings(attempt->recount.space).anonymous - remainder->rss;

    if (total.low < others || total.low - others > mr_mapping_bytes(remainder) ||
        total.high - total.low > (total.low - others) / MOVEMENT_SHARE)
        return false;

    /* The cache's guess for a mapping that has changed its size is not whole pages. */
    const uint64_t guess = remainder->rss & -attempt->recount.space->page_size;

    remainder->rss = MR_MIN(MR_MAX(guess, total.low - others), total.high - others);
    if (total.low != total.high)
        remainder->flags |= MR_MAP_INEXACT;
    return true;
}

/* Counts every page, and finds the dense ranges. */
static bool count_all(struct attempt *attempt)
{
    struct mr_rescan *rescan = attempt->rescan;

    if (!scan(attempt, NULL, &attempt->found))
        return false;
    MR_SWAP_VALUES(rescan->dense, attempt->found);
    rescan->has_searched = true;

    /* This only rules out a large change where no scan looks. */
    rescan->unreported = 0;
    return sum_agrees(attempt, attempt->after.rss_anon / LAG_SHARE +
                                   mr_kernel_total_lag_max(attempt->after.threads));
}

/* Call it after count_all(), which takes too long for the total to stand still meanwhile. */
static bool measure_unreported(struct attempt *attempt)
{
    attempt->before = attempt->after;
    if (!scan(attempt, &attempt->rescan->dense, NULL))
        return false;
    const struct bounds total = anonymous_total(attempt);

    attempt->rescan->unreported = (int64_t)sum_mappings(attempt->recount.space).anonymous -
                                  (int64_t)((total.low + total.high) / 2);
    return true;
}

/* When the sum does not agree, the rest is scanned twice. A few ranges do not repay that. */
static bool is_worth_leaving_out(const struct attempt *attempt)
{
    return attempt->rescan->has_searched && sum_left_out(attempt) >= attempt->before.rss_anon / 2;
}

static bool count_with_dense_ranges(struct attempt *attempt)
{
    if (is_worth_leaving_out(attempt)) {
        if (!scan(attempt, &attempt->rescan->dense, NULL))
            return false;
        const struct bounds total = anonymous_total(attempt);

        if (total.high - total.low <= total.low / MOVEMENT_SHARE &&
            sum_agrees(attempt, tolerance(&attempt->after)))
            return true;
    }
    return count_all(attempt) && (mr_kernel_totals_are_exact() || !is_worth_leaving_out(attempt) ||
                                  measure_unreported(attempt));
}

static bool are_files_and_swap_unchanged(const struct attempt *attempt)
{
    const struct mr_mapping *old = attempt->rescan->cache.others.items;
    const struct mr_status *status = &attempt->after;

    MR_FOR_EACH(mapping, attempt->recount.space) {
        if (!mr_mapping_is_anonymous(mapping) && mapping->rss != (old++)->rss)
            return false;
    }
    return is_near(file_total(status), attempt->rescan->file_total, tolerance(status)) &&
           is_near(status->swap, mr_space_private_swap(attempt->recount.space), tolerance(status));
}

/* Returns true if no page can have become shared, huge or lazily freed since smaps was read. */
static bool pages_are_as_before(const struct mr_staleness *staleness,
                                const struct mr_process *process)
{
    struct mr_page_events events = {0};

    return staleness->sees_forks &&
           mr_staleness_check(staleness, process, &events) == MR_WALK_FRESH &&
           (!staleness->may_fault_huge || events.huge_faults == staleness->events.huge_faults);
}

static void free_attempt(struct attempt *attempt)
{
    mr_closep(&attempt->status_fd);
    free(attempt->found.items);
}

static bool try_rescan(struct mr_rescan *rescan, const struct mr_process *process,
                       const struct mr_pagemap *pagemap, struct mr_space *space)
{
    MR_CLEANUP(free_attempt)
    struct attempt attempt = {.rescan = rescan,
                              .process = process,
                              .recount = {.pagemap = pagemap, .space = space},
                              .status_fd = -1};

    if (!pages_are_as_before(&rescan->staleness, process) ||
        mr_status_reread(process, &attempt.status_fd, &attempt.before) < 0 ||
        !is_near(file_total(&attempt.before), rescan->file_total, tolerance(&attempt.before)))
        return false;
    if (mr_maps_read(process, space) < 0 ||
        !mr_smaps_cache_restore(&rescan->cache, rescan->chunks, space) ||
        !choose_method(&attempt) ||
        !(attempt.recount.remainder ? count_with_remainder(&attempt)
                                    : count_with_dense_ranges(&attempt)) ||
        !are_files_and_swap_unchanged(&attempt)) {
        mr_rescan_reject(rescan);
        return false;
    }
    /* The search for dense ranges is an outlay, which only the rescans after it repay. */
    if (attempt.recount.remainder || rescan->streak > 0)
        rescan->failures = 0;
    MR_FOR_EACH(mapping, space) {
        if (mr_mapping_is_anonymous(mapping))
            mapping->pss = mapping->uss = mapping->anonymous = mapping->rss;
    }
    return true;
}

static int read_smaps(struct mr_rescan *rescan, const struct mr_process *process,
                      const struct mr_pagemap *pagemap, struct mr_space *space)
{
    struct mr_status status;

    mr_staleness_begin(&rescan->staleness, process);
    const int result = mr_smaps_read(process, space);

    if (result < 0)
        return result;
    mr_staleness_end(&rescan->staleness, pagemap, space);
    rescan->file_total = mr_kernel_totals_are_exact() || mr_status_read(process, &status) < 0
                             ? sum_mappings(space).file
                             : file_total(&status);
    return 0;
}

int mr_rescan_read(struct mr_rescan *rescan, const struct mr_process *process,
                   const struct mr_pagemap *pagemap, struct mr_space *space)
{
    bool done = false;

    if (rescan->backoff > 0)
        rescan->backoff--;
    else if (rescan->cache.anonymous.count > 0 && pagemap->fd >= 0)
        done = try_rescan(rescan, process, pagemap, space);
    rescan->streak = done ? rescan->streak + 1 : 0;

    const int result = done ? 0 : read_smaps(rescan, process, pagemap, space);
    if (result < 0 || pagemap->fd < 0 || sum_mappings(space).anonymous < ANONYMOUS_MIN ||
        !mr_smaps_cache_fill(&rescan->cache, space))
        mr_rescan_forget(rescan);
    return result;
}

void mr_rescan_reject(struct mr_rescan *rescan)
{
    rescan->backoff = MR_MIN(rescan->failures / 2, BACKOFF_MAX);
    rescan->failures++;
    mr_rescan_forget(rescan);
}

void mr_rescan_forget(struct mr_rescan *rescan)
{
    mr_smaps_cache_free(&rescan->cache);
}

void mr_rescan_free(struct mr_rescan *rescan)
{
    mr_rescan_forget(rescan);
    free(rescan->dense.items);
    free(rescan->staleness.sampled_pages.items);
    *rescan = (struct mr_rescan){0};
}
