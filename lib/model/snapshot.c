#include "model/snapshot.h"

#include <string.h>

#include "base/containers.h"
#include "base/units.h"

void mr_layout_clear(struct mr_layout *layout)
{
    layout->runtime = MR_RUNTIME_UNSEEN;
    layout->ranges.count = 0;
    memset(layout->categories, 0, sizeof(layout->categories));
    memset(layout->reserved, 0, sizeof(layout->reserved));
    memset(layout->estimated, 0, sizeof(layout->estimated));
    memset(layout->unrecognised, 0, sizeof(layout->unrecognised));
    layout->counters.count = 0;
    layout->malloc =
        (struct mr_malloc_summary){.in_use = MR_ABSENT, .free = MR_ABSENT, .trimmable = MR_ABSENT};
    layout->hotspot = (struct mr_hotspot_flags){0};
    layout->site_count = 0;
    layout->warnings.count = 0;
    mr_arena_reset(&layout->labels);
}

void mr_layout_free(struct mr_layout *layout)
{
    free(layout->ranges.items);
    mr_counter_list_free(&layout->counters);
    mr_warnings_free(&layout->warnings);
    mr_arena_free(&layout->labels);
    *layout = (struct mr_layout){0};
}

/*
 * Bounds on a mapping's part of Pss_Anon. They meet unless the mapping holds file pages and
 * anonymous ones too, and some of the anonymous ones may be shared.
 */
static void bound_anonymous_pss(const struct mr_mapping *mapping, uint64_t *low, uint64_t *high)
{
    uint64_t file = mapping->rss - MR_MIN(mapping->anonymous, mapping->rss);

    *high = MR_MIN(mapping->anonymous, mapping->pss);
    if (!(mapping->flags & MR_MAP_SHARES_ANON))
        *low = *high;
    else
        *low = MR_MIN(mapping->pss - MR_MIN(file, mapping->pss), *high);
}

void mr_totals_of_space(struct mr_totals *totals, const struct mr_space *space)
{
    uint64_t *metrics = totals->metrics;
    uint64_t anon_low = 0, anon_high = 0, swap_pss = 0;

    mr_metrics_clear(metrics);
    metrics[MR_RSS] = metrics[MR_PSS] = metrics[MR_USS] = metrics[MR_SWAP] = 0;
    metrics[MR_HUGETLB] = metrics[MR_HUGE_PAGES] = metrics[MR_LAZY_FREE] = totals->anonymous = 0;
    MR_FOR_EACH(mapping, space) {
        uint64_t low, high;

        metrics[MR_RSS] += mapping->rss;
        metrics[MR_PSS] = mr_bytes_add(metrics[MR_PSS], mapping->pss);
        metrics[MR_USS] = mr_bytes_add(metrics[MR_USS], mapping->uss);
        metrics[MR_SWAP] = mr_bytes_add(metrics[MR_SWAP], mapping->swap);
        totals->anonymous = mr_bytes_add(totals->anonymous, mapping->anonymous);
        metrics[MR_HUGETLB] = mr_bytes_add(metrics[MR_HUGETLB], mapping->hugetlb);
        metrics[MR_HUGE_PAGES] = mr_bytes_add(metrics[MR_HUGE_PAGES], mapping->huge_pages);
        metrics[MR_LAZY_FREE] = mr_bytes_add(metrics[MR_LAZY_FREE], mapping->lazy_free);

        bound_anonymous_pss(mapping, &low, &high);
        anon_low += low;
        anon_high += high;
        swap_pss = mr_bytes_add(swap_pss, mapping->swap == 0 ? 0 : mapping->swap_pss);
        if (mapping->anonymous == MR_ABSENT || mapping->pss == MR_ABSENT)
            swap_pss = MR_ABSENT;
    }

    uint64_t doubt = (anon_high - anon_low) / 2 / MR_KIB * MR_KIB;
    uint64_t anon_swap = mr_bytes_add(anon_high - doubt, swap_pss);

    metrics[MR_ANON_SWAP] = doubt <= anon_swap / 200 ? anon_swap : MR_ABSENT;
}

static void free_figures(struct mr_snapshot *snapshot)
{
    mr_target_free(&snapshot->target);
    mr_space_free(&snapshot->space);
    mr_layout_free(&snapshot->layout);
}

void mr_snapshot_free(struct mr_snapshot *snapshot)
{
    free_figures(snapshot);
    MR_FOR_EACH(process, &snapshot->processes)
        free_figures(&process->snapshot);
    free(snapshot->processes.items);
    snapshot->processes = (struct mr_process_snapshots){0};
}
