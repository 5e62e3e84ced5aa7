#include "output/json.h"

#include <math.h>

#include "analyze/report.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/units.h"
#include "output/allocations.h"
#include "output/rounds.h"

static void add_stats(cJSON *parent, const char *key, const struct mr_stats *stats)
{
    if (!stats->measured) {
        mr_json_null(parent, key);
        return;
    }

    cJSON *object = mr_json_object(parent, key);

    mr_json_number(object, "auc_byte_seconds", stats->area);
    mr_json_bytes(object, "mean_bytes", stats->mean);
    mr_json_bytes(object, "peak_bytes", stats->peak);
    mr_json_bytes(object, "p50_bytes", stats->p50);
    mr_json_bytes(object, "p95_bytes", stats->p95);
    mr_json_bytes(object, "first_bytes", stats->first);
    mr_json_bytes(object, "last_bytes", stats->last);
    mr_json_number(object, "growth_bytes_per_second", stats->growth);
    mr_json_number(object, "coverage", stats->coverage);
}

static void add_footprint(cJSON *parent, const struct mr_footprint *footprint)
{
    cJSON *metrics = mr_json_object(parent, "footprint");
    cJSON *categories = mr_output_json_categories(parent, footprint->classified);

    for (size_t i = 0; i < MR_METRIC_COUNT; i++)
        add_stats(metrics, mr_metrics[i].name, &footprint->metrics[i]);
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++) {
        const struct mr_category_report *category = &footprint->categories[i];

        if (!category->present)
            continue;

        cJSON *object = mr_json_object(categories, mr_categories[i].name);

        add_stats(object, "rss", &category->rss);
        add_stats(object, "pss", &category->pss);
        add_stats(object, "swap", &category->swap);
    }
    add_stats(parent, "unwalked", &footprint->unwalked);
    mr_json_bytes(parent, "missed_peak_bytes", footprint->missed_peak);
}

static void add_gauge_reports(cJSON *root, const struct mr_gauge_reports *gauges)
{
    cJSON *counters = mr_json_object(root, "counters");

    MR_FOR_EACH(gauge, gauges) {
        cJSON *object = mr_json_object(counters, gauge->name);

        mr_json_string(object, "category", mr_categories[gauge->category].name);
        add_stats(object, "stats", &gauge->stats);
    }
}

static void add_growing_range(cJSON *list, const struct mr_growing_range *range)
{
    cJSON *object = mr_json_object(list, NULL);

    mr_json_integer(object, "pid", range->place.pid);
    mr_json_address(object, "start", range->place.start);
    mr_json_address(object, "end", range->place.end);
    mr_json_string(object, "label", range->place.label);
    mr_json_number(object, "growth_bytes_per_second", range->rate);
}

static void add_growing(cJSON *root, const struct mr_report *report)
{
    if (!report->footprint.classified) {
        mr_json_null(root, "growing");
        return;
    }

    cJSON *list = mr_json_array(root, "growing");

    MR_FOR_EACH(growing, &report->growing) {
        cJSON *object = mr_json_object(list, NULL);

        mr_json_string(object, "category", mr_categories[growing->category].name);
        mr_json_string(object, "counter", growing->gauge[0] ? growing->gauge : NULL);
        mr_json_number(object, "growth_bytes_per_second", growing->rate);
        mr_json_number(object, "since_seconds", mr_clock_seconds(growing->since));

        cJSON *ranges = mr_json_array(object, "ranges");
        for (size_t i = 0; i < growing->range_count; i++)
            add_growing_range(ranges, &growing->ranges[i]);
    }
}

static void add_processes(cJSON *root, const struct mr_report *report)
{
    cJSON *list = mr_json_array(root, "processes");

    MR_FOR_EACH(process, &report->processes) {
        cJSON *object = mr_json_object(list, NULL);

        mr_json_integer(object, "pid", process->pid);
        mr_json_string(object, "name", process->name);
        add_stats(object, "rss", &process->rss);
        add_stats(object, "pss", &process->pss);
    }
    mr_json_integer(root, "processes_seen", (int64_t)report->processes_seen);
    mr_json_integer(root, "most_processes", report->most_processes);
}

static void add_recorder(cJSON *root, const struct mr_report *report)
{
    const struct mr_recorder_report *recorder = &report->recorder;
    cJSON *object = mr_json_object(root, "recorder");

    mr_json_string(object, "detail", mr_detail_names[report->start.detail]);
    mr_json_number(object, "interval_seconds", mr_clock_seconds(report->start.interval));
    mr_json_string(object, "kernel", report->start.kernel);
    mr_json_bytes(object, "page_size", report->start.page_size);
    mr_json_integer(object, "light_samples", (int64_t)recorder->light_samples);
    mr_json_integer(object, "heavy_samples", (int64_t)recorder->heavy_samples);
    mr_json_integer(object, "reused_samples", (int64_t)recorder->reused_samples);
    mr_json_integer(object, "missed_samples", (int64_t)recorder->missed_samples);
    if (recorder->cpu >= 0)
        mr_json_number(object, "cpu_seconds", mr_clock_seconds(recorder->cpu));
    else
        mr_json_null(object, "cpu_seconds");
}

static void add_phases(cJSON *root, const struct mr_report *report)
{
    cJSON *list = mr_json_array(root, "phases");

    MR_FOR_EACH(phase, &report->phases) {
        cJSON *object = mr_json_object(list, NULL);

        mr_json_string(object, "name", phase->name);
        mr_json_number(object, "start_seconds", mr_clock_seconds(phase->start));
        mr_json_number(object, "duration_seconds", mr_clock_seconds(phase->duration));
        add_footprint(object, &phase->footprint);
        mr_output_rounds_json(object, report, phase);
    }
}

static void add_first_response(cJSON *root, const struct mr_first_response *response)
{
    if (!response->seen) {
        mr_json_null(root, "first_response");
        return;
    }

    cJSON *object = mr_json_object(root, "first_response");

    mr_json_number(object, "seconds", mr_clock_seconds(response->time));
    mr_json_bytes(object, "rss_bytes", response->rss);

    bool classified = response->categories[MR_UNKNOWN] != MR_ABSENT;
    cJSON *categories = mr_output_json_categories(object, classified);

    for (size_t i = 0; classified && i < MR_CATEGORY_COUNT; i++) {
        if (response->categories[i] > 0)
            mr_json_bytes(mr_json_object(categories, mr_categories[i].name), "rss_bytes",
                          response->categories[i]);
    }
}

static void add_budgets(cJSON *root, const struct mr_budgets *budgets)
{
    cJSON *list = mr_json_array(root, "budgets");

    MR_FOR_EACH(budget, budgets) {
        cJSON *object = mr_json_object(list, NULL);

        mr_json_string(object, "name", mr_figure_name(&budget->figure).text);
        mr_json_number(object, "limit", budget->limit);
        mr_json_number(object, "value", budget->value);
        mr_json_bool(object, "passed", budget->passes);
    }
}

int mr_output_report_json(struct mr_buffer *out, const struct mr_report *report)
{
    cJSON *root = mr_output_json_begin("memrecorder.report/1");

    mr_output_json_target(root, &report->target);
    mr_json_number(root, "duration_seconds", mr_clock_seconds(report->duration));
    mr_json_string(root, "outcome", mr_outcome_names[report->outcome]);
    mr_json_bool(root, "complete", report->complete);
    add_footprint(root, &report->footprint);
    add_gauge_reports(root, &report->gauges);
    add_growing(root, report);
    add_processes(root, report);
    add_phases(root, report);
    add_first_response(root, &report->first_response);
    mr_json_number(root, "score", report->has_score ? report->score : (double)NAN);
    mr_output_rounds_json(root, report, NULL);
    mr_output_allocations_json(root, report);
    add_budgets(root, &report->budgets);
    add_recorder(root, report);
    return mr_output_json_finish(out, root, &report->warnings);
}
