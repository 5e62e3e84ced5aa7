#include "disclaim/cold.h"

#include <string.h>

#include "base/clock.h"
#include "base/containers.h"
#include "disclaim/periodic/cost.h"
#include "disclaim/periodic/policy.h"
#include "disclaim/zones.h"
#include "model/metric.h"
#include "proc/privilege.h"

/* For a swap that is not there yet. */
#define SSD_FAULT_TIME (100 * MR_MICROSECOND)

static const struct mr_skip_info dirty_reason = {"dirty", "of a file, and not yet written to it"};
static const struct mr_skip_info cached_reason = {"swap_cache",
                                                  "tmpfs, or swap would be over half full"};
static const struct mr_skip_info compressed_reason = {"compressed",
                                                      "what zram or zswap would keep"};

/* Cold bytes that can leave the process. */
struct leaving {
    uint64_t without_swap, to_swap;
    uint64_t tmpfs; /* the part of `to_swap` that cannot be dropped from the swap cache */
};

struct tally {
    struct mr_cold_result *result;
    const struct mr_cold_request *request;
    enum mr_skip obstacle; /* keeps every page; or MR_SKIP_NONE */
    struct leaving all[MR_CATEGORY_COUNT], automatic[MR_CATEGORY_COUNT];
    uint64_t skipped[MR_SKIP_COUNT], dirty, cached;
    bool has_slow_disk, crowds_swap;
};

/* A zeroed policy is that for a busy process of which nothing has been learnt yet. */
static bool is_taken_by_auto(const struct tally *tally, const struct mr_zone *zone)
{
    static const struct mr_policy busy;
    static const struct mr_disclaim_options options = {.automatic = true};

    return mr_policy_of_category(&busy, &options, tally->request->layout, zone->category) ==
               MR_SKIP_NONE &&
           (zone->category != MR_HEAP || zone->is_old);
}

static void add_leaving(struct leaving *sum, struct leaving more)
{
    sum->without_swap += more.without_swap;
    sum->to_swap += more.to_swap;
    sum->tmpfs += more.tmpfs;
}

/* Counts `bytes` of a part, of which `cold` are cold, under a zone's category. */
static void add_bytes(struct tally *tally, const struct mr_cold_part *part,
                      const struct mr_zone *zone, uint64_t bytes, uint64_t cold)
{
    struct mr_cold_figures *figures = &tally->result->categories[zone->category];
    const enum mr_skip skip = part->skip != MR_SKIP_NONE ? part->skip : tally->obstacle;

    figures->rss += bytes;
    figures->cold += cold;
    figures->estimated += part->estimated ? cold : 0;
    if (skip != MR_SKIP_NONE) {
        tally->skipped[skip] += cold;
        return;
    }

    /* MADV_FREE clears a page's accessed bit, so lazily freed pages are among the cold ones. */
    const uint64_t dirty = mr_bytes_share(cold, part->dirty, part->bytes);
    const uint64_t without_swap = part->backing == MR_BACKING_FILE
                                      ? cold - dirty
                                      : mr_bytes_share(cold, part->lazy_free, part->cold);
    const uint64_t to_swap = cold - dirty - without_swap;
    const struct leaving leaving = {without_swap, to_swap,
                                    part->backing == MR_BACKING_TMPFS ? to_swap : 0};

    tally->dirty += dirty;
    add_leaving(&tally->all[zone->category], leaving);
    tally->has_slow_disk |= part->on_slow_disk;
    if (is_taken_by_auto(tally, zone) && !part->on_slow_disk)
        add_leaving(&tally->automatic[zone->category], leaving);
}

/* A part lies in zones of one kind, unless the process has changed its use during the wait. */
static void add_part(struct tally *tally, const struct mr_cold_part *part,
                     const struct mr_span *runs, const struct mr_zones *zones)
{
    uint64_t bytes_left = part->bytes, cold_left = part->cold;

    for (const struct mr_span *run = runs; run < runs + part->run_count; run++) {
        for (size_t i = mr_zones_seek(zones, run->start);
             i < zones->count && zones->items[i].span.start < run->end; i++) {
            const struct mr_zone *zone = &zones->items[i];
            const uint64_t bytes =
                MR_MIN(run->end, zone->span.end) - MR_MAX(run->start, zone->span.start);
            const uint64_t cold = mr_bytes_share(bytes, cold_left, bytes_left);

            add_bytes(tally, part, zone, bytes, MR_MIN(cold, cold_left));
            bytes_left -= bytes;
            cold_left -= MR_MIN(cold, cold_left);
        }
    }
}

static uint64_t swap_wanted(const struct leaving leaving[MR_CATEGORY_COUNT])
{
    uint64_t bytes = 0;

    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        bytes += leaving[i].to_swap;
    return bytes;
}

/* Where the pages that need swap would end up. */
struct swap_outlook {
    uint64_t wanted, room;
    bool stays_cached; /* they would fill over half of a disk's swap, and so keep their RAM */
};

static struct swap_outlook outlook_for(const struct leaving leaving[MR_CATEGORY_COUNT],
                                       const struct mr_swap *swap,
                                       const struct mr_swap_yield *yield)
{
    const uint64_t wanted = swap_wanted(leaving), room = mr_swap_room(swap);
    const uint64_t until_crowded =
        MR_MIN(mr_bytes_less(swap->free, swap->total / 2), swap->cgroup_room / 2);

    return (struct swap_outlook){wanted, room,
                                 !yield->store && (swap->crowded || wanted > until_crowded)};
}

struct outcome {
    struct mr_cold_saving saving;
    uint64_t no_swap, cached, compressed;
};

/* Where swap is short, each category gets the same share of it. */
static struct outcome predict(struct leaving leaving, const struct swap_outlook *outlook,
                              const struct mr_swap_yield *yield)
{
    const uint64_t swapped = mr_bytes_share(leaving.to_swap, outlook->room, outlook->wanted);
    const uint64_t tmpfs_cached =
        yield->store ? 0 : mr_bytes_share(swapped, leaving.tmpfs, leaving.to_swap);
    struct outcome outcome = {
        .no_swap = leaving.to_swap - swapped,
        .cached = outlook->stays_cached ? swapped : tmpfs_cached,
        .compressed = yield->store ? (uint64_t)((double)swapped * (1 - yield->freed_share)) : 0,
    };

    outcome.saving.freed = leaving.without_swap + swapped - outcome.cached - outcome.compressed;
    outcome.saving.swap_would_add =
        mr_bytes_share(outlook->stays_cached ? leaving.to_swap : outcome.no_swap,
                       leaving.to_swap - leaving.tmpfs, leaving.to_swap);
    return outcome;
}

/* `auto` keeps no more heap out than a full collection could read back within --disclaim-pause. */
static void limit_heap(struct tally *tally)
{
    const struct mr_swap_survey *swap = &tally->result->swap;
    const int64_t fault = swap->fault_time && !swap->too_slow ? swap->fault_time : SSD_FAULT_TIME;
    const uint64_t limit =
        mr_heap_pages_allowed(tally->request->pause, fault) * tally->request->page_size;
    uint64_t *heap = &tally->automatic[MR_HEAP].to_swap;

    if (*heap <= limit)
        return;
    mr_warnings_add(
        &tally->result->warnings, mr_skips[MR_SKIP_PAUSE_LIMIT].name,
        "--disclaim auto would take %s of the %s that are cold in the old generation, "
        "so that faults add at most %s to a full collection. --disclaim-pause sets that.",
        mr_units_size(limit).text, mr_units_size(*heap).text,
        mr_units_duration(tally->request->pause).text);
    tally->automatic[MR_HEAP].tmpfs = mr_bytes_share(tally->automatic[MR_HEAP].tmpfs, limit, *heap);
    *heap = limit;
}

static void add_saving(struct mr_cold_saving *sum, struct mr_cold_saving saving)
{
    sum->freed += saving.freed;
    sum->swap_would_add += saving.swap_would_add;
}

static void add_remainder(struct mr_cold_result *result, const struct mr_skip_info *reason,
                          uint64_t bytes)
{
    if (bytes)
        result->staying.items[result->staying.count++] = (struct mr_cold_remainder){reason, bytes};
}

static void predict_savings(struct tally *tally, const struct mr_swap *swap)
{
    struct mr_cold_result *result = tally->result;
    struct mr_cold_figures *total = &result->total;
    const struct mr_swap_yield *yield = &result->swap.yield;
    const struct swap_outlook outlook = outlook_for(tally->all, swap, yield);
    struct swap_outlook auto_outlook = outlook_for(tally->automatic, swap, yield);
    uint64_t compressed = 0;

    tally->crowds_swap = outlook.stays_cached;
    if (result->swap.too_slow)
        auto_outlook.room = 0;
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        struct mr_cold_figures *figures = &result->categories[i];
        const struct outcome outcome = predict(tally->all[i], &outlook, yield);

        figures->all = outcome.saving;
        figures->automatic = predict(tally->automatic[i], &auto_outlook, yield).saving;
        tally->skipped[MR_SKIP_NO_SWAP] += outcome.no_swap;
        tally->cached += outcome.cached;
        compressed += outcome.compressed;
        total->rss += figures->rss;
        total->cold += figures->cold;
        total->estimated += figures->estimated;
        add_saving(&total->all, figures->all);
        add_saving(&total->automatic, figures->automatic);
    }
    for (int i = 0; i < MR_SKIP_COUNT; i++)
        add_remainder(result, &mr_skips[i], tally->skipped[i]);
    add_remainder(result, &dirty_reason, tally->dirty);
    add_remainder(result, &cached_reason, tally->cached);
    add_remainder(result, &compressed_reason, compressed);
}

static void add_warnings(const struct tally *tally, const struct mr_cold_pages *pages,
                         const struct mr_conditions *conditions)
{
    struct mr_cold_result *result = tally->result;
    struct mr_warnings *warnings = &result->warnings;

    if (pages->interrupted)
        mr_warnings_add(warnings, "interrupted",
                        "A signal ended the watch after %s. More looks cold in a shorter time.",
                        mr_units_duration(pages->duration).text);
    mr_obstacle_warn(warnings, mr_obstacle_to_advice(conditions->access));
    mr_obstacle_warn(warnings, mr_obstacle_to_swapping(&conditions->swap, swap_wanted(tally->all)));
    if (tally->skipped[MR_SKIP_NOT_OWNER])
        mr_obstacle_warn(warnings, &mr_obstacle_of_foreign_files);
    if (result->swap.too_slow || tally->has_slow_disk)
        mr_obstacle_warn(warnings, &mr_obstacle_of_slow_device);
    if (tally->crowds_swap && tally->cached)
        mr_warnings_add(warnings, MR_WARNING_SWAP_CACHE,
                        "Swap would be over half full, and the kernel then keeps pages in the swap "
                        "cache. %s",
                        mr_obstacle_of_crowded_swap.remedy);
    if (result->total.estimated)
        mr_warnings_add(
            warnings, "cold_estimated",
            "%s of cold memory is in mappings whose pages could not be told apart, "
            "and was divided among their categories, generations and reasons by size. %s",
            mr_units_size(result->total.estimated).text,
            pages->memory_unreadable ? mr_privilege_memory_remedy()
            : pages->huge_untested
                ? "They are huge pages. Telling those apart needs CAP_SYS_NICE, and "
                  "fails for any that are in constant use."
                : "They are locked or unreadable, or changed.");
}

int mr_cold_predict(struct mr_cold_result *result, const struct mr_cold_request *request)
{
    const struct mr_cold_pages *pages = request->pages;
    const struct mr_layout *layout = request->layout;
    const struct mr_conditions *conditions = &request->conditions;
    const struct mr_obstacle *obstacle = mr_obstacle_to_advice(conditions->access);
    /* A missing privilege is only a warning, since whoever goes on to page out will have it. */
    const bool is_blocked = obstacle && obstacle->skip != MR_SKIP_NOT_PERMITTED;
    struct tally tally = {.result = result,
                          .request = request,
                          .obstacle = is_blocked ? obstacle->skip : MR_SKIP_NONE};
    struct mr_zones zones = {0};
    const int status = mr_zones_of_layout(&zones, layout, request->page_size);

    for (size_t i = 0; status == 0 && i < pages->parts.count; i++)
        add_part(&tally, &pages->parts.items[i],
                 &pages->parts.runs.items[pages->parts.items[i].first_run], &zones);
    free(zones.items);
    if (status < 0)
        return status;

    result->duration = pages->duration;
    result->method = pages->method;
    memcpy(result->unmeasured, layout->unrecognised, sizeof result->unmeasured);
    limit_heap(&tally);
    predict_savings(&tally, &conditions->swap);
    add_warnings(&tally, pages, conditions);
    mr_warnings_merge(&result->warnings, &layout->warnings);
    return 0;
}
