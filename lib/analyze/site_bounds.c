#include "analyze/site_bounds.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/macros.h"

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

void mr_bound_sites(struct mr_allocation_report *report)
{
    const struct mr_account_reports *libraries = &report->libraries;

    if (report->sample_bytes <= 1 || libraries->count == 0)
        return;
    qsort(libraries->items, libraries->count, sizeof(*libraries->items), by_library);
    MR_FOR_EACH(site, &report->sites) {
        const struct mr_account_report *library =
            bsearch(site, libraries->items, libraries->count, sizeof(*site), by_library);

        if (library)
            cap_site(site, library);
    }
}
