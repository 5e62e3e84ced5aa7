#include "analyze/allocations/allocation_report.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/containers.h"
#include "base/macros.h"

const char *const mr_holding_keys[MR_HOLDING_COUNT] = {
    [MR_HELD_LIVE] = "live_bytes",
    [MR_HELD_BLOCKS] = "live_blocks",
    [MR_HELD_ALLOCATED] = "allocated_bytes",
    [MR_HELD_MAPPED] = "mapped_bytes",
};

const char *const mr_trend_names[MR_TREND_COUNT] = {
    [MR_TREND_NONE] = "none",
    [MR_TREND_RISING_FLOOR] = "rising_floor",
    [MR_TREND_ONLY_GROWS] = "only_grows",
};

const uint64_t *mr_account_held(const struct mr_account_report *account, size_t phase)
{
    for (size_t i = 0; phase != MR_RUN_END && i < account->milestone_count; i++)
        if (phase < account->milestones[i].until)
            return account->milestones[i].held;
    return account->held_at_end ?: account->held;
}

#define SAMPLING_SIGMAS 4

static int by_library(const void *one, const void *other)
{
    const struct mr_account_report *a = one, *b = other;

    return strcmp(a->origin->library, b->origin->library);
}

/* Lowers `*bytes` to `most`, and `*blocks` in proportion. */
static void cap_blocks(uint64_t *bytes, uint64_t *blocks, uint64_t most)
{
    if (*bytes <= most)
        return;
    *blocks = (uint64_t)ceil((double)*blocks * (double)most / (double)*bytes);
    *bytes = most;
}

static void cap_held(uint64_t held[MR_HOLDING_COUNT], uint64_t live, uint64_t allocated)
{
    cap_blocks(&held[MR_HELD_LIVE], &held[MR_HELD_BLOCKS], live);
    held[MR_HELD_ALLOCATED] = MR_MIN(held[MR_HELD_ALLOCATED], allocated);
}

static void cap_site(struct mr_account_report *site, const struct mr_account_report *library)
{
    uint64_t before_exit = site->held[MR_HELD_LIVE] + site->freed_at_exit;

    cap_held(site->held, library->held[MR_HELD_LIVE], library->held[MR_HELD_ALLOCATED]);
    site->left = MR_MIN(site->left, library->left);
    site->peak = MR_MIN(site->peak, library->peak);
    cap_blocks(&before_exit, &site->blocks_before_exit, site->peak);
    if (site->freed_at_exit > 0)
        site->freed_at_exit = before_exit - site->held[MR_HELD_LIVE];
    for (size_t i = 0; i < MR_ACCOUNT_STEPS; i++)
        site->series[i] = MR_MIN(site->series[i], library->series[i]);
    for (size_t i = 0; i < site->milestone_count; i++)
        cap_held(site->milestones[i].held, site->peak, site->held[MR_HELD_ALLOCATED]);
}

/*
 * What a library freed at a teardown is known exactly, and its sites' estimates say who had what
 * share. A larger difference than sampling explains means that sites are missing.
 */
static void scale_teardown(struct mr_account_report *site, const struct mr_account_report *library,
                           double estimated, uint64_t sample_bytes)
{
    const double exact = (double)library->freed_at_exit;
    const uint64_t live = site->held[MR_HELD_LIVE];

    if (site->freed_at_exit == 0 ||
        fabs(exact - estimated) > SAMPLING_SIGMAS * sqrt(exact * (double)sample_bytes))
        return;

    const double freed = (double)site->freed_at_exit * exact / estimated;
    const double factor = ((double)live + freed) / (double)(live + site->freed_at_exit);

    site->freed_at_exit = (uint64_t)round(freed);
    site->blocks_before_exit =
        (uint64_t)fmin(round((double)site->blocks_before_exit * factor), (double)MR_ACCOUNT_MAX);
    site->peak = MR_MAX(site->peak, live + site->freed_at_exit);
    site->held[MR_HELD_ALLOCATED] = MR_MAX(site->held[MR_HELD_ALLOCATED], site->peak);
}

static const struct mr_account_report *library_of(const struct mr_account_report *site,
                                                  const struct mr_account_reports *libraries)
{
    return bsearch(site, libraries->items, libraries->count, sizeof(*site), by_library);
}

/* A site's figures are estimates, which can come out above the exact count of its whole library. */
static int cap_sites(struct mr_allocation_report *report)
{
    const struct mr_account_reports *libraries = &report->libraries;

    if (report->sample_bytes <= 1 || libraries->count == 0)
        return 0;

    MR_CLEANUP(mr_freep) double *freed = calloc(libraries->count, sizeof(*freed));
    if (!freed)
        return -ENOMEM;
    MR_SORT(libraries, by_library);
    MR_FOR_EACH(site, &report->sites) {
        const struct mr_account_report *library = library_of(site, libraries);

        if (library)
            freed[library - libraries->items] += (double)site->freed_at_exit;
    }
    MR_FOR_EACH(site, &report->sites) {
        const struct mr_account_report *library = library_of(site, libraries);

        if (!library)
            continue;
        scale_teardown(site, library, freed[library - libraries->items], report->sample_bytes);
        cap_site(site, library);
    }
    return 0;
}

static int descending(uint64_t a, uint64_t b)
{
    return (a < b) - (a > b);
}

static int by_size(const void *one, const void *other)
{
    const struct mr_account_report *a = one, *b = other;
    int order = descending(a->held[MR_HELD_LIVE], b->held[MR_HELD_LIVE]);

    order = order ?: descending(a->peak, b->peak);
    order = order ?: descending(a->held[MR_HELD_ALLOCATED], b->held[MR_HELD_ALLOCATED]);
    return order ?: mr_origin_compare(a->origin, b->origin);
}

static int by_suspicion(const void *one, const void *other)
{
    const struct mr_suspicion *a = &((const struct mr_account_report *)one)->suspicion;
    const struct mr_suspicion *b = &((const struct mr_account_report *)other)->suspicion;
    int order = descending(a->trend, b->trend);

    order = order ?: (a->rate < b->rate) - (a->rate > b->rate);
    return order ?: by_size(one, other);
}

/* The suspected sites of a library say more than it does, if they make up half of its growth. */
static bool is_explained(const struct mr_account_report *library,
                         const struct mr_account_reports *suspects)
{
    double rate = 0;

    MR_FOR_EACH(suspect, suspects) {
        if (suspect->origin->depth > 0 &&
            strcmp(suspect->origin->library, library->origin->library) == 0)
            rate += suspect->suspicion.rate;
    }
    return rate >= library->suspicion.rate / 2;
}

static int add_suspects(struct mr_account_reports *suspects, const struct mr_account_reports *from)
{
    MR_FOR_EACH(account, from) {
        if (account->suspicion.trend == MR_TREND_NONE ||
            (account->origin->depth == 0 && is_explained(account, suspects)))
            continue;
        if (!MR_RESERVE(suspects, MR_SUSPECTS_MAX + 1))
            return -ENOMEM;

        struct mr_account_report suspect = *account;
        size_t at = suspects->count;

        if (suspect.freed_at_exit > 0) {
            suspect.held[MR_HELD_LIVE] += suspect.freed_at_exit;
            suspect.held[MR_HELD_BLOCKS] = suspect.blocks_before_exit;
            suspect.held_at_end = account->held;
        }
        for (; at > 0 && by_suspicion(&suspect, &suspects->items[at - 1]) < 0; at--)
            suspects->items[at] = suspects->items[at - 1];
        suspects->items[at] = suspect;
        suspects->count = MR_MIN(suspects->count + 1, MR_SUSPECTS_MAX);
    }
    return 0;
}

int mr_allocation_report_finish(struct mr_allocation_report *report)
{
    report->sites_seen = report->sites.count;
    MR_FOR_EACH(library, &report->libraries) {
        for (int i = 0; i < MR_HOLDING_COUNT; i++)
            report->held[i] = mr_account_add(report->held[i], library->held[i]);
        report->left = mr_account_add(report->left, library->left);
    }
    if (cap_sites(report) < 0)
        return -ENOMEM;
    MR_SORT(&report->libraries, by_size);
    MR_SORT(&report->sites, by_size);
    return add_suspects(&report->suspects, &report->sites)
               ?: add_suspects(&report->suspects, &report->libraries);
}

void mr_allocation_report_free(struct mr_allocation_report *report)
{
    free(report->libraries.items);
    free(report->sites.items);
    free(report->suspects.items);
    free(report->milestones);
    mr_origins_releasep(&report->origins);
    memset(report, 0, sizeof(*report));
}
