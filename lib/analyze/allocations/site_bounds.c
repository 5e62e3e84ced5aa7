#include "analyze/allocations/site_bounds.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/macros.h"

#define SIGMAS 4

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
static void share_out(struct mr_account_report *site, const struct mr_account_report *library,
                      double estimated, uint64_t sample_bytes)
{
    const double exact = (double)library->freed_at_exit;
    const uint64_t live = site->held[MR_HELD_LIVE];

    if (site->freed_at_exit == 0 ||
        fabs(exact - estimated) > SIGMAS * sqrt(exact * (double)sample_bytes))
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

int mr_bound_sites(struct mr_allocation_report *report)
{
    const struct mr_account_reports *libraries = &report->libraries;

    if (report->sample_bytes <= 1 || libraries->count == 0)
        return 0;

    MR_CLEANUP(mr_freep) double *freed = calloc(libraries->count, sizeof(*freed));
    if (!freed)
        return -ENOMEM;
    qsort(libraries->items, libraries->count, sizeof(*libraries->items), by_library);
    MR_FOR_EACH(site, &report->sites) {
        const struct mr_account_report *library = library_of(site, libraries);

        if (library)
            freed[library - libraries->items] += (double)site->freed_at_exit;
    }
    MR_FOR_EACH(site, &report->sites) {
        const struct mr_account_report *library = library_of(site, libraries);

        if (!library)
            continue;
        share_out(site, library, freed[library - libraries->items], report->sample_bytes);
        cap_site(site, library);
    }
    return 0;
}
