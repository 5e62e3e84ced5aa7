/* The JSON of a snapshot. */
#include "output/formats/json.h"

#include "base/containers.h"

static void add_totals(cJSON *root, const struct mr_totals *totals)
{
    cJSON *object = mr_json_object(root, "totals");

    for (size_t i = 0; i < MR_METRIC_COUNT; i++)
        mr_json_bytes(object, mr_metrics[i].key, totals->metrics[i]);
}

static void add_usage(cJSON *object, const struct mr_usage *usage)
{
    mr_json_bytes(object, "rss_bytes", usage->rss);
    mr_json_bytes(object, "pss_bytes", usage->pss);
    mr_json_bytes(object, "swap_bytes", usage->swap);
}

static void add_categories(cJSON *parent, const struct mr_layout *layout)
{
    cJSON *categories = mr_json_object_if(parent, "categories", layout->ranges.count > 0);

    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++) {
        if (layout->unrecognised[i]) {
            mr_json_null(categories, mr_categories[i].name);
        } else if (layout->reserved[i] > 0 || layout->categories[i].rss > 0) {
            cJSON *object = mr_json_object(categories, mr_categories[i].name);

            add_usage(object, &layout->categories[i]);
            mr_json_bytes(object, "reserved_bytes", layout->reserved[i]);
            mr_json_bytes(object, "estimated_bytes", layout->estimated[i]);
        }
    }
}

/* `pid` is 0 unless the snapshot is of a tree. */
static void add_ranges(cJSON *ranges, const struct mr_layout *layout, pid_t pid)
{
    MR_FOR_EACH(range, &layout->ranges) {
        cJSON *object = mr_json_object(ranges, NULL);

        if (pid > 0)
            mr_json_integer(object, "pid", pid);
        mr_json_address(object, "start", range->start);
        mr_json_address(object, "end", range->end);
        mr_json_string(object, "category", mr_categories[range->category].name);
        mr_json_string(object, "label", range->label);
        if (range->owner)
            mr_json_string(object, "owner", range->owner);
        mr_json_string(object, "evidence", mr_evidence_name(range->evidence));
        mr_json_bool(object, "estimated", range->estimated);
        add_usage(object, &range->usage);
        mr_json_fold(ranges, object);
    }
}

static void add_counters(cJSON *root, const struct mr_counter_list *counters)
{
    cJSON *all = mr_json_object(root, "counters");

    MR_FOR_EACH(counter, counters) {
        cJSON *object =
            mr_output_json_counter(all, counter->name, counter->category, counter->basis);

        mr_json_bytes(object, "bytes", counter->bytes);
    }
}

static void add_malloc(cJSON *root, const struct mr_malloc_summary *summary)
{
    cJSON *object = mr_json_object_if(root, "malloc", summary->allocator);

    mr_json_string(object, "allocator", summary->allocator);
    mr_json_bytes(object, "in_use_bytes", summary->in_use);
    mr_json_bytes(object, "free_bytes", summary->free);
    mr_json_bytes(object, "trimmable_bytes", summary->trimmable);
    mr_json_bool(object, "complete", summary->complete);
}

static void add_sites(cJSON *root, const struct mr_layout *layout)
{
    cJSON *list = mr_json_array_if(root, "call_sites", layout->site_count > 0);

    for (size_t i = 0; i < layout->site_count; i++) {
        cJSON *object = mr_json_object(list, NULL);

        mr_json_string(object, "site", layout->sites[i].name);
        mr_json_bytes(object, "live_bytes", layout->sites[i].bytes);
        mr_json_integer(object, "blocks", (int64_t)layout->sites[i].blocks);
    }
}

static void add_processes(cJSON *root, cJSON *ranges, const struct mr_process_snapshots *processes)
{
    cJSON *list = mr_json_array(root, "processes");

    MR_FOR_EACH(process, processes) {
        const struct mr_snapshot *snapshot = &process->snapshot;
        cJSON *object = mr_json_object(list, NULL);

        mr_json_integer(object, "pid", snapshot->target.pid);
        mr_json_integer(object, "parent_pid", process->parent);
        mr_json_string(object, "name", process->name);
        mr_output_json_target(object, &snapshot->target);
        add_totals(object, &snapshot->totals);
        add_categories(object, &snapshot->layout);
        add_counters(object, &snapshot->layout.counters);
        add_malloc(object, &snapshot->layout.malloc);
        mr_json_fold(list, object);
        add_ranges(ranges, &snapshot->layout, snapshot->target.pid);
    }
}

int mr_output_snapshot_json(struct mr_buffer *out, const struct mr_snapshot *snapshot,
                            const struct mr_report *tracked)
{
    cJSON *root = mr_output_json_begin("memrecorder.snapshot/1");

    mr_output_json_target(root, &snapshot->target);
    add_totals(root, &snapshot->totals);
    add_categories(root, &snapshot->layout);
    mr_output_cgroup_json(root, snapshot->cgroup);

    cJSON *ranges = mr_json_array(root, "ranges");
    if (snapshot->processes.count == 0 && !(snapshot->cgroup && snapshot->cgroup->name.is_target))
        add_ranges(ranges, &snapshot->layout, 0);
    else
        add_processes(root, ranges, &snapshot->processes);
    add_counters(root, &snapshot->layout.counters);
    add_malloc(root, &snapshot->layout.malloc);
    add_sites(root, &snapshot->layout);
    if (tracked)
        mr_output_allocations_json(root, tracked);
    mr_output_findings_json(root, &snapshot->findings);
    return mr_output_json_finish(out, root, &snapshot->layout.warnings);
}
