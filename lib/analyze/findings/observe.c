/* Reduces a snapshot or a run to the one state that the rules judge. */
#include "analyze/findings/findings.h"

#include <errno.h>
#include <string.h>

#include "analyze/findings/rules.h"

int mr_snapshot_add_findings(struct mr_snapshot *snapshot)
{
    const struct mr_layout *layout = &snapshot->layout;
    struct mr_observation seen = {
        .target = &snapshot->target,
        .traits = layout->traits,
        .is_tree = snapshot->processes.count > 1,
        .counters = layout->counters,
        .trimmable = layout->malloc.trimmable,
    };

    if (snapshot->cgroup) {
        seen.cgroup = &snapshot->cgroup->name;
        seen.breakdown = &snapshot->cgroup->breakdown;
        seen.charges = snapshot->cgroup->sample;
    }
    memcpy(seen.metrics, snapshot->totals.metrics, sizeof(seen.metrics));
    memcpy(seen.categories, layout->categories, sizeof(seen.categories));
    return mr_apply_finding_rules(&seen, &snapshot->findings);
}

static int compare_sizes(const void *left, const void *right)
{
    const uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

    return (a > b) - (a < b);
}

/*
 * Returns a quantile of the second half of the load, or without one of the run. That leaves out the
 * start-up. The median also leaves out what a program frees as it exits.
 */
static uint64_t late_size(const struct mr_report *report, const struct mr_timeline *timeline,
                          double quantile)
{
    const struct mr_phase *load = mr_phases_find(&report->phases, MR_PHASE_LOAD);
    const int64_t start = ((load ? load->start : 0) + report->duration) / 2;
    uint64_t sizes[MR_TIMELINE_MAX];
    size_t count = 0;

    for (size_t i = 0; i < timeline->count; i++)
        if ((int64_t)(i + 1) * timeline->step > start && timeline->bytes[i] != MR_ABSENT)
            sizes[count++] = timeline->bytes[i];
    qsort(sizes, count, sizeof(*sizes), compare_sizes);
    return count > 0 ? sizes[(size_t)(quantile * (double)count)] : MR_ABSENT;
}

static uint64_t usual_size(const struct mr_report *report, const struct mr_timeline *timeline)
{
    return late_size(report, timeline, 0.5);
}

/* Old garbage comes and goes in what collections leave, so its low points are nearest to the truth.
 */
static uint64_t usual_counter(const struct mr_report *report,
                              const struct mr_counter_report *counter)
{
    const struct mr_footprint *footprint = &report->footprint;

    if (strcmp(counter->name, MR_AFTER_COLLECTION_COUNTER) != 0)
        return usual_size(report, &counter->timeline);
    return MR_MIN(late_size(report, &counter->timeline, 0.1),
                  footprint->basis == MR_BASIS_REQUESTED ? footprint->counters[MR_HEAP_LIVE].last
                                                         : MR_ABSENT);
}

/* A counter that is costly to read may have only its last value in that time. */
static bool add_usual_counters(struct mr_observation *seen, const struct mr_report *report)
{
    MR_FOR_EACH(counter, &report->counters) {
        struct mr_counter *usual = MR_PUSH(&seen->counters);

        if (!usual)
            return false;
        *usual = (struct mr_counter){.category = counter->category,
                                     .bytes = usual_counter(report, counter)};
        memcpy(usual->name, counter->name, sizeof(usual->name));
        if (usual->bytes == MR_ABSENT && counter->stats.measured)
            usual->bytes = counter->stats.last;
    }
    return true;
}

int mr_report_add_findings(struct mr_report *report)
{
    const struct mr_footprint *footprint = &report->footprint;
    struct mr_observation seen = {
        .target = &report->target,
        .report = report,
        .traits = report->traits,
        .is_tree = report->most_processes > 1,
        .trimmable = MR_ABSENT,
        .cgroup = mr_report_has_cgroup(report) ? &report->start.cgroup : NULL,
        .breakdown = &report->cgroup.last_minute.after,
        .charges = mr_report_last_charges(report),
    };

    for (size_t i = 0; i < MR_METRIC_COUNT; i++)
        seen.metrics[i] = usual_size(report, &footprint->timelines[i]);
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++)
        seen.categories[i] = (struct mr_usage){
            usual_size(report, &footprint->categories[i].timeline),
            usual_size(report, &footprint->categories[i].pss_timeline), MR_ABSENT};

    const int result = add_usual_counters(&seen, report)
                           ? mr_apply_finding_rules(&seen, &report->findings)
                           : -ENOMEM;

    mr_counter_list_free(&seen.counters);
    return result;
}
