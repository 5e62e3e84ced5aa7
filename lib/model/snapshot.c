#include "model/snapshot.h"

#include <string.h>

#include "base/containers.h"
#include "base/units.h"

void mr_layout_clear(struct mr_layout *layout)
{
    layout->runtime = MR_RUNTIME_UNSEEN;
    layout->traits = (struct mr_traits){0};
    layout->ranges.count = 0;
    memset(layout->categories, 0, sizeof(layout->categories));
    memset(layout->reserved, 0, sizeof(layout->reserved));
    memset(layout->copied, 0, sizeof(layout->copied));
    memset(layout->estimated, 0, sizeof(layout->estimated));
    memset(layout->unrecognised, 0, sizeof(layout->unrecognised));
    layout->old_generation.count = layout->young_generation.count = 0;
    layout->vm_tables.count = 0;
    layout->counters.count = 0;
    layout->malloc =
        (struct mr_malloc_summary){.in_use = MR_ABSENT, .free = MR_ABSENT, .trimmable = MR_ABSENT};
    layout->hotspot = (struct mr_hotspot_flags){0};
    layout->site_count = 0;
    layout->may_be_outdated = false;
    layout->chunks = (struct mr_chunk_kind){0};
    layout->warnings.count = 0;
    mr_arena_reset(&layout->labels);
}

void mr_layout_free(struct mr_layout *layout)
{
    free(layout->ranges.items);
    mr_spans_free(&layout->old_generation);
    mr_spans_free(&layout->young_generation);
    mr_spans_free(&layout->vm_tables);
    mr_counter_list_free(&layout->counters);
    mr_warnings_free(&layout->warnings);
    mr_arena_free(&layout->labels);
    *layout = (struct mr_layout){0};
}

/*
 * Sets bounds on a mapping's part of Pss_Anon. The bounds are equal unless the mapping holds both
 * file pages and anonymous pages that may be shared.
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

static uint64_t sum_member(const struct mr_space *space, size_t offset)
{
    uint64_t sum = 0;

    MR_FOR_EACH(mapping, space)
        sum = mr_bytes_add(sum, *(const uint64_t *)(const void *)((const char *)mapping + offset));
    return sum;
}

void mr_totals_of_space(struct mr_totals *totals, const struct mr_space *space)
{
    uint64_t *metrics = totals->metrics;
    uint64_t anon_low = 0, anon_high = 0, swap_pss = 0;

    for (int i = 0; i < MR_METRIC_COUNT; i++) {
        const size_t offset = mr_metrics[i].mapping_offset;

        metrics[i] = offset ? sum_member(space, offset) : MR_ABSENT;
    }
    totals->anonymous = sum_member(space, offsetof(struct mr_mapping, anonymous));
    metrics[MR_IMAGE_MAPPED] = 0;
    MR_FOR_EACH(mapping, space) {
        uint64_t low, high;

        /* A page that the process has written to is its own copy. */
        if (mapping->flags & MR_MAP_IMAGE)
            metrics[MR_IMAGE_MAPPED] =
                mr_bytes_add(metrics[MR_IMAGE_MAPPED],
                             mapping->anonymous == MR_ABSENT
                                 ? MR_ABSENT
                                 : mapping->rss - MR_MIN(mapping->anonymous, mapping->rss));
        bound_anonymous_pss(mapping, &low, &high);
        anon_low += low;
        anon_high += high;
        swap_pss = mr_bytes_add(swap_pss, mapping->swap == 0 ? 0 : mapping->swap_pss);
        if (mapping->anonymous == MR_ABSENT || mapping->pss == MR_ABSENT)
            swap_pss = MR_ABSENT;
    }

    uint64_t uncertainty = (anon_high - anon_low) / 2 / MR_KIB * MR_KIB;
    uint64_t anon_swap = mr_bytes_add(anon_high - uncertainty, swap_pss);

    metrics[MR_ANON_SWAP] = uncertainty <= anon_swap / 200 ? anon_swap : MR_ABSENT;
}

struct mr_anonymous mr_anonymous_of_space(const struct mr_space *space)
{
    struct mr_anonymous sum = {0};

    MR_FOR_EACH(mapping, space) {
        if (!mr_mapping_is_anonymous(mapping))
            continue;
        if (mapping->uss == MR_ABSENT)
            return (struct mr_anonymous){MR_ABSENT, MR_ABSENT};
        sum.all += mapping->rss;
        sum.shared += mapping->rss - MR_MIN(mapping->uss, mapping->rss);
    }
    return space->count > 0 ? sum : (struct mr_anonymous){MR_ABSENT, MR_ABSENT};
}

/* The pages are of no one category, and so the counter explains none. */
void mr_count_unshared(struct mr_counter_list *counters, struct mr_anonymous parent,
                       struct mr_anonymous child, uint64_t inherited)
{
    const uint64_t most = MR_MIN(inherited, MR_MIN(parent.all, child.all));

    if (parent.all != MR_ABSENT && child.all != MR_ABSENT)
        mr_counter_add(counters, MR_UNSHARED_COUNTER, MR_UNKNOWN,
                       most - MR_MIN(most, child.shared));
}

static void free_one(struct mr_snapshot *snapshot)
{
    mr_findings_free(&snapshot->findings);
    mr_target_free(&snapshot->target);
    mr_space_free(&snapshot->space);
    mr_layout_free(&snapshot->layout);
}

void mr_snapshot_free(struct mr_snapshot *snapshot)
{
    free_one(snapshot);
    MR_FOR_EACH(process, &snapshot->processes)
        free_one(&process->snapshot);
    free(snapshot->processes.items);
    mr_freep((void *)&snapshot->cgroup);
    snapshot->processes = (struct mr_process_snapshots){0};
}
