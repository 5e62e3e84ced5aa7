/* The JSON of a cgroup, in a snapshot, a report or a phase. */
#include "output/formats/json.h"

#include "base/clock.h"

static void add_name(cJSON *object, const struct mr_cgroup_name *name)
{
    mr_json_nonempty(object, "path", name->path);
    mr_json_nonempty(object, "container_id", name->id);
    mr_json_nonempty(object, "container", name->container);
    mr_json_nonempty(object, "pod", name->pod);
    mr_json_nonempty(object, "namespace", name->pod_namespace);
    mr_json_bool(object, "is_target", name->is_target);
}

/* A category that has nothing is left out. */
static void add_breakdown(cJSON *parent, const char *key, const struct mr_breakdown *breakdown)
{
    cJSON *object = mr_json_object(parent, key);

    for (int row = 0; row < MR_ROW_COUNT; row++)
        if (row >= MR_CATEGORY_COUNT || breakdown->rows[row] > 0)
            mr_json_bytes(object, mr_breakdown_row_name(row), breakdown->rows[row]);
}

void mr_output_cgroup_json(cJSON *parent, const struct mr_cgroup_snapshot *cgroup)
{
    cJSON *object = mr_json_object_if(parent, "cgroup", cgroup), *holder = object;

    if (!cgroup)
        return;
    add_name(object, &cgroup->name);
    for (int i = 0; i < MR_CGROUP_SIZE_COUNT; i++) {
        holder = i == MR_PART_PROCESSES ? mr_json_object(object, "parts") : holder;
        mr_json_bytes(holder, mr_cgroup_sizes[i].key, cgroup->sample.bytes[i]);
    }
    add_breakdown(object, "breakdown", &cgroup->breakdown);
    mr_json_bytes(object, "oom_kills", cgroup->sample.oom_kills);
}

static void add_last_minute(cJSON *parent, const struct mr_last_minute *minute)
{
    cJSON *object = mr_json_object_if(parent, "last_minute", minute->seen);

    mr_json_bool(object, "killed", minute->killed);

    cJSON *victim = mr_json_object_if(object, "victim", minute->victim > 0);

    mr_json_integer(victim, "pid", minute->victim);
    mr_json_string(victim, "name", minute->victim_name);
    mr_json_nonempty(object, "grew", minute->grew);
    mr_json_integer_if(object, "grew_by_bytes", minute->grew[0], (int64_t)minute->grew_by);
    mr_json_number(object, "from_seconds", mr_clock_seconds(minute->from));
    mr_json_number(object, "to_seconds", mr_clock_seconds(minute->to));
    add_breakdown(object, "before", &minute->before);
    add_breakdown(object, "after", &minute->after);
}

void mr_output_report_cgroup_json(cJSON *parent, const struct mr_report *report,
                                  const struct mr_phase *phase)
{
    const struct mr_footprint *footprint = phase ? &phase->footprint : &report->footprint;
    cJSON *object = mr_json_object_if(parent, "cgroup", mr_report_has_cgroup(report));
    cJSON *holder = object;

    if (!phase)
        add_name(object, &report->start.cgroup);
    for (int i = 0; i < MR_CGROUP_SIZE_COUNT; i++) {
        holder = i == MR_PART_PROCESSES ? mr_json_object(object, "parts") : holder;
        mr_output_stats_json(holder, mr_cgroup_sizes[i].key, &footprint->cgroup[i]);
    }
    if (phase)
        return;
    add_breakdown(object, "breakdown", &report->cgroup.mean);
    mr_json_bytes(object, "oom_kills", report->cgroup.oom_kills);
    add_last_minute(object, &report->cgroup.last_minute);
}
