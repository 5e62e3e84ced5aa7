#include "analyze/curve/processes.h"

#include <errno.h>
#include <stdio.h>

#include "analyze/curve/series.h"
#include "base/containers.h"
#include "base/units.h"

bool mr_tree_sum_has(const struct mr_tree_sum *tree, uint32_t slot)
{
    return slot < tree->count && tree->items[slot].joined;
}

static void replace_part(struct mr_running_sum *sum, uint64_t before, uint64_t now)
{
    sum->absent_parts = sum->absent_parts - (before == MR_ABSENT) + (now == MR_ABSENT);
    sum->bytes = sum->bytes - mr_bytes_or_zero(before) + mr_bytes_or_zero(now);
}

/* A process that leaves has a reading of 0. */
static void update_member(struct mr_tree_sum *tree, const struct mr_reading *reading, bool stays)
{
    if (!mr_tree_sum_has(tree, reading->slot))
        return;

    struct mr_tree_sum_member *member = &tree->items[reading->slot];
    tree->joined -= !stays;
    tree->counted = tree->counted - member->counted + stays;
    replace_part(&tree->rss, member->rss, reading->rss);
    replace_part(&tree->swap, member->swap, reading->swap);
    member->joined = member->counted = stays;
    member->rss = reading->rss;
    member->swap = reading->swap;
}

static int add_member(struct mr_tree_sum *tree, const struct mr_join *join, int64_t time)
{
    if (!MR_EXTEND(tree, (size_t)join->slot + 1))
        return -ENOMEM;

    struct mr_tree_sum_member *member = &tree->items[join->slot];
    tree->joined += !member->joined;
    if (!member->joined)
        member->join_time = time;
    member->joined = true;
    member->pid = join->pid;
    return 0;
}

int mr_tree_sum_take(struct mr_tree_sum *tree, const struct mr_event *event)
{
    if (event->kind == MR_EVENT_JOIN)
        return add_member(tree, &event->join, event->time);
    if (event->kind == MR_EVENT_LEAVE)
        update_member(tree, &(struct mr_reading){.slot = event->leave}, false);
    for (size_t i = 0; event->kind == MR_EVENT_LIGHT && i < event->light.count; i++)
        update_member(tree, &event->light.changed[i], true);
    return 0;
}

uint64_t mr_running_sum_bytes(struct mr_running_sum sum)
{
    return sum.absent_parts ? MR_ABSENT : sum.bytes;
}

void mr_tree_sum_free(struct mr_tree_sum *tree)
{
    free(tree->items);
    *tree = (struct mr_tree_sum){0};
}

struct mr_process_series {
    struct mr_process_report report; /* all but its figures */
    bool joined, counted;
    uint64_t peak;             /* a high-water mark that its samples may have missed */
    struct mr_series rss, pss; /* sampled only around its changes */
};

static struct mr_process_series *process_in(const struct mr_process_table *table, uint32_t slot)
{
    return slot < table->slots.count && table->slots.items[slot].joined ? &table->slots.items[slot]
                                                                        : NULL;
}

static void process_free(struct mr_process_series *process)
{
    mr_series_free(&process->rss);
    mr_series_free(&process->pss);
    *process = (struct mr_process_series){0};
}

static int add_process(struct mr_process_table *table, const struct mr_join *join)
{
    if (!MR_EXTEND(&table->slots, (size_t)join->slot + 1))
        return -ENOMEM;

    struct mr_process_series *process = &table->slots.items[join->slot];
    table->seen += !process->joined;
    process->joined = true;
    process->report.pid = join->pid;
    (void)snprintf(process->report.name, sizeof(process->report.name), "%s",
                   join->name ? join->name : "");
    return 0;
}

static int add_light(struct mr_process_table *table, int64_t time, const struct mr_light *light)
{
    for (size_t i = 0; i < light->count; i++) {
        struct mr_process_series *process = process_in(table, light->changed[i].slot);
        if (!process)
            continue;

        /* The processes of the first sample reach back to the run's start, as their sum does. */
        if (!process->counted && table->most_counted > 0)
            process->rss.area.time = process->pss.area.time = time;
        process->counted = true;
        process->rss.confirmed = table->sampled_at;
        if (mr_series_add(&process->rss, time, light->changed[i].rss, MR_PROGRESS_LINEAR) < 0)
            return -ENOMEM;
    }
    table->most_counted = MR_MAX(table->most_counted, table->sum.counted);
    if (table->sum.counted > 0)
        table->sampled_at = time;
    return 0;
}

static void raise_peak(struct mr_process_table *table, uint32_t slot, uint64_t rss)
{
    struct mr_process_series *process = process_in(table, slot);

    if (process)
        process->peak = MR_MAX(process->peak, rss);
}

static int add_pss(const struct mr_process_table *table, uint32_t slot, int64_t time, uint64_t pss,
                   double progress)
{
    struct mr_process_series *process = process_in(table, slot);

    if (!process || !process->counted)
        return 0;
    /* The heavy samples that left the process out found it unchanged. */
    process->pss.confirmed = table->walked_at;
    return mr_series_add(&process->pss, time, pss, progress);
}

static int add_heavy(struct mr_process_table *table, int64_t time, const struct mr_heavy *heavy,
                     double progress)
{
    const bool is_gap = heavy->metrics[MR_RSS] == MR_ABSENT;
    int result = 0;

    for (uint32_t slot = 0; is_gap && slot < table->slots.count && result == 0; slot++)
        result = add_pss(table, slot, time, MR_ABSENT, progress);
    for (size_t i = 0; i < heavy->processes.count && result == 0; i++)
        result = add_pss(table, heavy->processes.items[i].slot, time, heavy->processes.items[i].pss,
                         progress);
    if (heavy->estimated)
        return result;
    table->walked_at = time;
    if (table->seen == 1 && !is_gap)
        raise_peak(table, 0, heavy->metrics[MR_RSS]);
    return result;
}

static struct mr_process_report report_of(const struct mr_process_table *table,
                                          const struct mr_process_series *process, int64_t end)
{
    struct mr_process_report report = process->report;
    struct mr_series rss = process->rss, pss = process->pss;

    rss.confirmed = table->sampled_at;
    pss.confirmed = table->walked_at;
    report.rss = mr_series_stats(&rss, end);
    report.pss = mr_series_stats(&pss, end);
    report.rss.peak = MR_MAX(report.rss.peak, process->peak);
    return report;
}

struct mr_process_report mr_process_table_peek(const struct mr_process_table *table, uint32_t slot,
                                               int64_t now)
{
    const struct mr_process_series *process = process_in(table, slot);

    return process ? report_of(table, process, now) : (struct mr_process_report){0};
}

static int keep_departed(struct mr_process_table *table, const struct mr_process_report *report)
{
    struct mr_process_reports *kept = &table->departed;

    if (kept->count < MR_DEPARTED_MAX) {
        if (MR_APPEND(kept, *report) < 0)
            return -ENOMEM;
    } else if (report->rss.area > kept->items[table->least_departed].rss.area) {
        kept->items[table->least_departed] = *report;
    } else {
        return 0;
    }

    for (size_t i = 0; kept->count == MR_DEPARTED_MAX && i < kept->count; i++)
        if (kept->items[i].rss.area < kept->items[table->least_departed].rss.area)
            table->least_departed = i;
    return 0;
}

static int remove_process(struct mr_process_table *table, int64_t time, uint32_t slot)
{
    struct mr_process_series *process = process_in(table, slot);
    if (!process)
        return 0;

    struct mr_process_report report = report_of(table, process, time);
    process_free(process);
    return keep_departed(table, &report);
}

int mr_process_table_take(struct mr_process_table *table, int64_t time,
                          const struct mr_event *event, double progress)
{
    switch (event->kind) {
    case MR_EVENT_JOIN:
        return add_process(table, &event->join);
    case MR_EVENT_LEAVE:
        return remove_process(table, time, event->leave);
    case MR_EVENT_LIGHT:
        return add_light(table, time, &event->light);
    case MR_EVENT_HEAVY:
        return add_heavy(table, time, event->heavy, progress);
    case MR_EVENT_PEAK:
        raise_peak(table, event->peak.slot, event->peak.rss);
        return 0;
    default:
        return 0;
    }
}

static int largest_first(const void *left, const void *right)
{
    const struct mr_process_report *a = left;
    const struct mr_process_report *b = right;

    if (a->rss.area != b->rss.area)
        return a->rss.area > b->rss.area ? -1 : 1;
    return (a->pid > b->pid) - (a->pid < b->pid);
}

int mr_process_table_report(const struct mr_process_table *table, struct mr_report *report)
{
    struct mr_process_reports *all = &report->processes;

    report->processes_seen = table->seen;
    report->most_processes = table->most_counted;
    all->count = 0;
    if (!MR_RESERVE(all, table->departed.count + table->slots.count + 1))
        return -ENOMEM;
    MR_FOR_EACH(departed, &table->departed)
        all->items[all->count++] = *departed;
    MR_FOR_EACH(process, &table->slots)
        if (process->joined)
            all->items[all->count++] = report_of(table, process, report->duration);
    MR_SORT(all, largest_first);
    return 0;
}

void mr_process_table_free(struct mr_process_table *table)
{
    MR_FOR_EACH(process, &table->slots)
        process_free(process);
    free(table->slots.items);
    free(table->departed.items);
    mr_tree_sum_free(&table->sum);
    *table = (struct mr_process_table){0};
}
