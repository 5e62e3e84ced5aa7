/* A snapshot of a tree is the sum of its processes. */
#include "sample/snapshot.h"

#include <errno.h>
#include <string.h>

#include "base/containers.h"
#include "base/units.h"
#include "model/warning.h"

static uint64_t sum_metric(const struct mr_process_snapshots *processes, enum mr_metric metric)
{
    uint64_t sum = 0, rss = 0, covered = 0;

    MR_FOR_EACH(process, processes) {
        const uint64_t *metrics = process->snapshot.totals.metrics;

        rss += metrics[MR_RSS];
        if (metrics[metric] != MR_ABSENT) {
            sum += metrics[metric];
            covered += metrics[MR_RSS];
        }
    }
    return (double)covered >= MR_COVERAGE_MIN * (double)rss ? sum : MR_ABSENT;
}

static void add_malloc(struct mr_malloc_summary *sum, const struct mr_malloc_summary *part)
{
    if (!sum->allocator) {
        *sum = *part;
    } else if (part->allocator) {
        if (strcmp(sum->allocator, part->allocator) != 0)
            sum->allocator = "mixed";
        sum->in_use = mr_bytes_add(sum->in_use, part->in_use);
        sum->free = mr_bytes_add(sum->free, part->free);
        sum->trimmable = mr_bytes_add(sum->trimmable, part->trimmable);
        sum->complete &= part->complete;
    }
}

static int add_layout(struct mr_layout *sum, const struct mr_layout *part)
{
    if (!MR_RESERVE(&sum->ranges, sum->ranges.count + part->ranges.count))
        return -ENOMEM;
    MR_FOR_EACH(range, &part->ranges)
        sum->ranges.items[sum->ranges.count++] = *range;
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++) {
        mr_usage_add(&sum->categories[i], &part->categories[i]);
        sum->reserved[i] += part->reserved[i];
        sum->copied[i] += part->copied[i];
        sum->estimated[i] += part->estimated[i];
        sum->unrecognised[i] |= part->unrecognised[i];
    }
    /* A JVM outranks the shell that started it. */
    sum->runtime = MR_MAX(sum->runtime, part->runtime);
    mr_counter_list_merge(&sum->counters, &part->counters);
    add_malloc(&sum->malloc, &part->malloc);
    return 0;
}

/* For each code, this adds the warning of the first process that has it. */
static void add_warnings(struct mr_warnings *sum, const struct mr_process_snapshots *processes)
{
    MR_FOR_EACH(process, processes) {
        MR_FOR_EACH(warning, &process->snapshot.layout.warnings) {
            size_t count = 0;

            /* A rule that matches in one process of the tree is in use. */
            if (mr_warnings_find(sum, warning->code) || strcmp(warning->code, "rule_unused") == 0)
                continue;
            MR_FOR_EACH(other, processes)
                count += mr_warnings_find(&other->snapshot.layout.warnings, warning->code) != NULL;
            if (count == processes->count)
                mr_warnings_add(sum, warning->code, "%s", warning->message);
            else
                mr_warnings_add(sum, warning->code, "in %zu of %zu processes, such as %d (%s): %s",
                                count, processes->count, (int)process->snapshot.target.pid,
                                process->name, warning->message);
        }
    }
}

/* A parent comes before its children, which mostly follow each other. */
static void count_unshared(struct mr_counter_list *counters,
                           const struct mr_process_snapshots *processes)
{
    const struct mr_process_snapshot *parent = processes->items;

    MR_FOR_EACH(child, processes) {
        if (!child->is_fork || child == processes->items)
            continue;
        if (parent->snapshot.target.pid != child->parent)
            parent = child;
        while (parent > processes->items && parent->snapshot.target.pid != child->parent)
            parent--;
        if (parent->snapshot.target.pid == child->parent)
            mr_count_unshared(counters, mr_anonymous_of_space(&parent->snapshot.space),
                              mr_anonymous_of_space(&child->snapshot.space), MR_ABSENT);
    }
}

static struct mr_traits traits_of_tree(const struct mr_process_snapshots *processes)
{
    struct mr_tree_traits tree = {0};

    MR_FOR_EACH(process, processes)
        mr_tree_traits_add(&tree, &process->snapshot.layout.traits,
                           process->snapshot.totals.metrics[MR_RSS]);
    return tree.traits;
}

int mr_snapshot_sum(struct mr_snapshot *sum)
{
    const struct mr_process_snapshots *processes = &sum->processes;
    const struct mr_target *root = &processes->items->snapshot.target;
    struct mr_layout *layout = &sum->layout;
    int result = mr_target_set_command(&sum->target, root->command);

    for (enum mr_metric i = 0; i < MR_METRIC_COUNT; i++)
        sum->totals.metrics[i] = sum_metric(processes, i);
    MR_FOR_EACH(process, processes) {
        const struct mr_snapshot *part = &process->snapshot;
        const uint64_t *metrics = part->totals.metrics;

        sum->mapped_shmem += part->mapped_shmem;
        if (part->layout.ranges.count == 0)
            mr_usage_add(&layout->categories[MR_UNKNOWN],
                         &(struct mr_usage){
                             .rss = metrics[MR_RSS],
                             .pss = sum->totals.metrics[MR_PSS] == MR_ABSENT ? MR_ABSENT : 0,
                             .swap = metrics[MR_SWAP],
                         });
        else if (result == 0)
            result = add_layout(layout, &part->layout);
    }
    /* A category is known if any process has it. The others' shares count as unknown. */
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++)
        layout->unrecognised[i] &= layout->reserved[i] == 0;
    add_warnings(&layout->warnings, processes);
    count_unshared(&layout->counters, processes);
    layout->traits = traits_of_tree(processes);
    sum->target.pid = root->pid;
    sum->target.exit_code = -1;
    sum->target.runtime = layout->runtime;
    return result;
}

enum mr_metric mr_snapshot_headline_metric(const struct mr_snapshot *snapshot)
{
    const bool has_pss = snapshot->totals.metrics[MR_PSS] != MR_ABSENT;

    return snapshot->processes.count > 1 && has_pss ? MR_PSS : MR_RSS;
}

void mr_snapshot_warn_of_unknown(struct mr_snapshot *snapshot)
{
    const enum mr_metric metric = mr_snapshot_headline_metric(snapshot);
    const char *rss_name = snapshot->processes.count > 1 ? "summed RSS" : "RSS";

    mr_unknown_warn(&snapshot->layout.warnings,
                    mr_usage_bytes(&snapshot->layout.categories[MR_UNKNOWN], metric),
                    snapshot->totals.metrics[metric], metric == MR_PSS ? "PSS" : rss_name,
                    snapshot->target.pid == 0);
}
