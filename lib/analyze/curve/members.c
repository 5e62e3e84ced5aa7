#include "analyze/curve/members.h"

#include <errno.h>
#include <stdio.h>

#include "analyze/curve/series.h"
#include "base/array.h"
#include "base/units.h"

struct mr_member_record {
    struct mr_process_report report; /* all but its figures */
    bool counted;
    uint64_t peak;             /* the highest that it is known to have been, beside its samples */
    struct mr_series rss, pss; /* sampled only around its changes */
};

static struct mr_member_record *entry_in(const struct mr_member_table *members, uint32_t slot)
{
    return slot < members->slots.count ? members->slots.items[slot] : NULL;
}

static void entry_free(struct mr_member_record *entry)
{
    if (entry) {
        mr_series_free(&entry->rss);
        mr_series_free(&entry->pss);
    }
    free(entry);
}

int mr_member_table_join(struct mr_member_table *members, const struct mr_join *join)
{
    if (!MR_EXTEND(&members->slots, (size_t)join->slot + 1))
        return -ENOMEM;

    struct mr_member_record *entry = members->slots.items[join->slot];
    if (!entry) {
        entry = calloc(1, sizeof(*entry));
        if (!entry)
            return -ENOMEM;
        members->slots.items[join->slot] = entry;
        members->seen++;
    }
    entry->report.pid = join->pid;
    (void)snprintf(entry->report.name, sizeof(entry->report.name), "%s",
                   join->name ? join->name : "");
    return 0;
}

int mr_member_table_add_light(struct mr_member_table *members, int64_t time,
                              const struct mr_light *light)
{
    for (size_t i = 0; i < light->count; i++) {
        const struct mr_reading *reading = &light->changed[i];
        struct mr_member_record *entry = entry_in(members, reading->slot);
        if (!entry)
            continue;

        /* Those of the first sample reach back to the run's start, as their sum does. */
        if (!entry->counted && members->most_counted > 0)
            entry->rss.time = entry->pss.time = time;
        mr_series_confirm(&entry->rss, members->sampled_at);
        int result = mr_series_add(&entry->rss, time, reading->rss);
        if (result < 0)
            return result;
        members->counted += !entry->counted;
        entry->counted = true;
    }
    members->most_counted = MR_MAX(members->most_counted, members->counted);
    if (members->counted > 0)
        members->sampled_at = time;
    return 0;
}

static int add_pss(const struct mr_member_table *members, uint32_t slot, int64_t time, uint64_t pss,
                   double progress)
{
    struct mr_member_record *entry = entry_in(members, slot);
    struct mr_series *series = entry && entry->counted ? &entry->pss : NULL;

    if (!series)
        return 0;

    /* The heavy samples that left it out found it unchanged. */
    const bool was_held = series->measured && !series->in_gap && series->time < members->walked_at;
    const int result = was_held ? mr_series_add(series, members->walked_at, series->last) : 0;
    return result < 0 ? result : mr_series_add_bent(series, time, pss, progress);
}

int mr_member_table_add_heavy(struct mr_member_table *members, int64_t time,
                              const struct mr_heavy *heavy, double progress)
{
    const bool is_gap = heavy->metrics[MR_RSS] == MR_ABSENT;
    int result = 0;

    for (uint32_t slot = 0; is_gap && slot < members->slots.count && result == 0; slot++)
        result = add_pss(members, slot, time, MR_ABSENT, progress);
    for (size_t i = 0; i < heavy->processes.count && result == 0; i++)
        result = add_pss(members, heavy->processes.items[i].slot, time,
                         heavy->processes.items[i].pss, progress);
    if (!heavy->estimated)
        members->walked_at = time;
    return result;
}

bool mr_member_table_add_peak(struct mr_member_table *members, const struct mr_peak *peak)
{
    struct mr_member_record *entry = entry_in(members, peak->slot);

    if (entry)
        entry->peak = MR_MAX(entry->peak, peak->rss);
    return entry != NULL;
}

static struct mr_process_report report_of(const struct mr_member_table *members,
                                          const struct mr_member_record *entry, int64_t end)
{
    struct mr_process_report report = entry->report;
    struct mr_series rss = entry->rss, pss = entry->pss;

    mr_series_confirm(&rss, members->sampled_at);
    report.rss = mr_series_stats(&rss, end);
    mr_series_confirm(&pss, members->walked_at);
    report.pss = mr_series_stats(&pss, end);
    report.rss.peak = MR_MAX(report.rss.peak, entry->peak);
    return report;
}

static int keep_departed(struct mr_member_table *members, const struct mr_process_report *report)
{
    struct mr_process_reports *kept = &members->departed;

    if (kept->count < MR_DEPARTED_MAX) {
        if (!MR_RESERVE(kept, kept->count + 1))
            return -ENOMEM;
        kept->items[kept->count++] = *report;
    } else if (report->rss.area > kept->items[members->least_departed].rss.area) {
        kept->items[members->least_departed] = *report;
    } else {
        return 0;
    }

    for (size_t i = 0; kept->count == MR_DEPARTED_MAX && i < kept->count; i++)
        if (kept->items[i].rss.area < kept->items[members->least_departed].rss.area)
            members->least_departed = i;
    return 0;
}

int mr_member_table_leave(struct mr_member_table *members, int64_t time, uint32_t slot)
{
    struct mr_member_record *entry = entry_in(members, slot);
    if (!entry)
        return 0;

    struct mr_process_report report = report_of(members, entry, time);
    members->counted -= entry->counted;
    entry_free(entry);
    members->slots.items[slot] = NULL;
    return keep_departed(members, &report);
}

static int largest_first(const void *left, const void *right)
{
    const struct mr_process_report *a = left;
    const struct mr_process_report *b = right;

    if (a->rss.area != b->rss.area)
        return a->rss.area > b->rss.area ? -1 : 1;
    return (a->pid > b->pid) - (a->pid < b->pid);
}

int mr_member_table_report(const struct mr_member_table *members, struct mr_report *report)
{
    struct mr_process_reports *all = &report->processes;

    report->processes_seen = members->seen;
    report->most_processes = members->most_counted;
    all->count = 0;
    if (!MR_RESERVE(all, members->departed.count + members->slots.count + 1))
        return -ENOMEM;
    MR_FOR_EACH(departed, &members->departed)
        all->items[all->count++] = *departed;
    MR_FOR_EACH(entry, &members->slots)
        if (*entry)
            all->items[all->count++] = report_of(members, *entry, report->duration);
    qsort(all->items, all->count, sizeof(*all->items), largest_first);
    return 0;
}

void mr_member_table_free(struct mr_member_table *members)
{
    MR_FOR_EACH(entry, &members->slots)
        entry_free(*entry);
    free((void *)members->slots.items);
    free(members->departed.items);
    *members = (struct mr_member_table){0};
}
