/* Turns a report's JSON back into plain data. */
#include "analyze/results/results.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "analyze/results/parser.h"
#include "base/clock.h"
#include "base/containers.h"
#include "base/input/names.h"
#include "base/units.h"

static int integer_or(const cJSON *parent, const char *key, int otherwise)
{
    int64_t value;

    return mr_json_get_integer(mr_parse_item(parent, key), 0, INT32_MAX, &value) ? (int)value
                                                                                 : otherwise;
}

/* The reports of release 0.1.0 only warn of gaps, but a mean is an area over the time measured. */
static double coverage_by_time(const struct mr_stats *stats, int64_t duration)
{
    const double whole_area = (double)stats->mean * mr_clock_seconds(duration);

    return stats->area < whole_area * 0.999 ? stats->area / whole_area : stats->measured;
}

static struct mr_stats parse_stats(struct mr_parser *parser, const cJSON *parent, const char *key,
                                   int64_t duration)
{
    const cJSON *object = mr_parse_item(parent, key);

    if (object && !mr_parse_item(object, "mean_bytes"))
        mr_parser_reject(parser, parent, key, "null or an object with mean_bytes");

    struct mr_stats stats = {
        .measured = object != NULL,
        .coverage = mr_parse_number(parser, object, "coverage", 0, 1),
        .area = mr_parse_number(parser, object, "auc_byte_seconds", 0,
                                MR_PARSED_SIZE_MAX * MR_PARSED_SECONDS_MAX),
        .growth = mr_parse_number(parser, object, "growth_bytes_per_second", -MR_PARSED_SIZE_MAX,
                                  MR_PARSED_SIZE_MAX),
        .mean = mr_parse_bytes(parser, object, "mean_bytes"),
        .peak = mr_parse_bytes(parser, object, "peak_bytes"),
        .p50 = mr_parse_bytes(parser, object, "p50_bytes"),
        .p95 = mr_parse_bytes(parser, object, "p95_bytes"),
        .first = mr_parse_bytes(parser, object, "first_bytes"),
        .last = mr_parse_bytes(parser, object, "last_bytes"),
    };
    if (isnan(stats.coverage))
        stats.coverage = parser->has_gaps ? coverage_by_time(&stats, duration) : stats.measured;
    return stats;
}

static void parse_counters(struct mr_parser *parser, const cJSON *counters, int64_t duration,
                           struct mr_footprint *footprint)
{
    /* Release 0.1.0 did not warn of a counter's gaps. The short wait for the first walk is none. */
    const int64_t walked = duration - MR_MIN(parser->interval, duration / 10);

    for (size_t i = 0; i < MR_COMMON_COUNTER_COUNT; i++) {
        const cJSON *object = mr_parse_item(counters, mr_common_counter_names[i]);

        footprint->counters[i] = parse_stats(parser, object, "stats", duration);
        if (!mr_parse_item(mr_parse_item(object, "stats"), "coverage"))
            footprint->counters[i].coverage = coverage_by_time(&footprint->counters[i], walked);
        if (i == MR_HEAP_LIVE)
            footprint->basis = mr_basis_find(mr_parse_string(object, "basis"));
    }
}

static void parse_footprint(struct mr_parser *parser, const cJSON *parent, int64_t duration,
                            struct mr_footprint *footprint)
{
    const cJSON *metrics = mr_parse_item(parent, "footprint"),
                *categories = mr_parse_item(parent, "categories"),
                *cgroup = mr_parse_item(parent, "cgroup");

    if (!cJSON_IsObject(metrics))
        mr_parser_reject(parser, parent, "footprint", "an object");
    for (size_t i = 0; i < MR_METRIC_COUNT; i++)
        footprint->metrics[i] = parse_stats(parser, metrics, mr_metrics[i].name, duration);
    footprint->unwalked = parse_stats(parser, parent, "unwalked", duration);
    footprint->missed_peak = mr_parse_bytes(parser, parent, "missed_peak_bytes");
    parse_counters(parser, mr_parse_item(parent, "counters"), duration, footprint);
    for (int i = 0; i < MR_CGROUP_SIZE_COUNT; i++)
        footprint->cgroup[i] =
            parse_stats(parser, i < MR_PART_PROCESSES ? cgroup : mr_parse_item(cgroup, "parts"),
                        mr_cgroup_sizes[i].key, duration);
    footprint->classified = cJSON_IsObject(categories) && categories->child;
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++) {
        const cJSON *object = mr_parse_item(categories, mr_categories[i].name);

        footprint->categories[i].present = object != NULL;
        footprint->categories[i].rss = parse_stats(parser, object, "rss", duration);
        footprint->categories[i].pss = parse_stats(parser, object, "pss", duration);
        footprint->categories[i].swap = parse_stats(parser, object, "swap", duration);
    }
}

static struct mr_traffic parse_traffic(struct mr_parser *parser, const cJSON *object)
{
    return (struct mr_traffic){
        .paged_out = mr_parse_count(parser, object, "paged_out_bytes"),
        .refaulted = mr_parse_count(parser, object, "refaulted_bytes"),
        .marked = mr_parse_count(parser, object, "marked_cold_bytes"),
    };
}

static void parse_page_locations(struct mr_parser *parser, const cJSON *object,
                                 uint64_t sizes[MR_PAGE_LOCATION_COUNT])
{
    for (int i = 0; i < MR_PAGE_LOCATION_COUNT; i++)
        sizes[i] = mr_parse_bytes(parser, object, mr_page_location_keys[i]);
}

static void parse_skipped(struct mr_parser *parser, const cJSON *list,
                          uint64_t skipped[MR_SKIP_COUNT])
{
    const cJSON *item = NULL;

    cJSON_ArrayForEach(item, list) {
        const int skip = mr_skip_find(mr_parse_string(item, "reason"));

        if (skip >= 0)
            skipped[skip] = mr_parse_count(parser, item, "bytes");
    }
}

/* `parent` is a report or a phase. */
static void parse_reclaim(struct mr_parser *parser, const cJSON *parent,
                          struct mr_disclaim_report *disclaim, struct mr_trim_report *trim)
{
    const cJSON *object = mr_parse_item(parent, "disclaim"), *trims = mr_parse_item(parent, "trim");
    const cJSON *categories = mr_parse_item(object, "categories");

    disclaim->seen = object != NULL;
    disclaim->rounds = mr_parse_count(parser, object, "rounds");
    disclaim->held = mr_parse_count(parser, object, "held_rounds");
    disclaim->gentle = mr_parse_count(parser, object, "gentle_rounds");
    disclaim->total = parse_traffic(parser, object);
    disclaim->major_faults = mr_parse_bytes(parser, object, "major_faults");
    disclaim->stall = mr_parse_item(object, "stall_seconds")
                          ? (uint64_t)mr_parse_time(parser, object, "stall_seconds")
                          : MR_ABSENT;
    parse_skipped(parser, mr_parse_item(object, "skipped"), disclaim->skipped);
    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        disclaim->categories[i] =
            parse_traffic(parser, mr_parse_item(categories, mr_categories[i].name));
    parse_page_locations(parser, mr_parse_item(object, "mean"), disclaim->mean);
    parse_page_locations(parser, mr_parse_item(object, "last"), disclaim->last);
    trim->count = mr_parse_count(parser, trims, "count");
    trim->released = mr_parse_bytes(parser, trims, "released_bytes");
}

static void parse_phases(struct mr_parser *parser, const cJSON *root, struct mr_phases *phases)
{
    const cJSON *list = mr_parse_item(root, "phases"), *object;

    if (cJSON_GetArraySize(list) > MR_PHASES_MAX)
        mr_parser_reject(parser, root, "phases", "a shorter list");
    cJSON_ArrayForEach(object, list) {
        struct mr_phase *phase =
            parser->result == 0 ? mr_parser_check(parser, MR_PUSH(phases)) : NULL;

        if (!phase)
            return;
        memset(phase, 0, sizeof(*phase));
        MR_PARSE_TEXT(phase->name, object, "name");
        phase->start = mr_parse_time(parser, object, "start_seconds");
        phase->duration = mr_parse_time(parser, object, "duration_seconds");
        parse_footprint(parser, object, phase->duration, &phase->footprint);
        parse_reclaim(parser, object, &phase->disclaim, &phase->trim);
    }
}

static void parse_processes(struct mr_parser *parser, const cJSON *root, struct mr_report *report)
{
    const cJSON *list = mr_parse_item(root, "processes"), *object;

    report->processes_seen = (uint64_t)integer_or(root, "processes_seen", 0);
    cJSON_ArrayForEach(object, list) {
        struct mr_process_report *process =
            parser->result == 0 ? mr_parser_check(parser, MR_PUSH(&report->processes)) : NULL;

        if (!process)
            return;
        /* A process's figures cover its own life, whose length the report does not give. */
        *process = (struct mr_process_report){
            .pid = integer_or(object, "pid", 0),
            .rss = parse_stats(parser, object, "rss", 0),
            .pss = parse_stats(parser, object, "pss", 0),
        };
        MR_PARSE_TEXT(process->name, object, "name");
    }
}

static void parse_first_response(struct mr_parser *parser, const cJSON *object,
                                 struct mr_first_response *response)
{
    const cJSON *categories = mr_parse_item(object, "categories");

    response->seen = object != NULL;
    response->time = mr_parse_time(parser, object, "seconds");
    for (size_t i = 0; i < MR_METRIC_COUNT; i++)
        response->metrics[i] = mr_parse_bytes(parser, object, mr_metrics[i].key);
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++) {
        const cJSON *category = mr_parse_item(categories, mr_categories[i].name);

        if (category)
            response->categories[i] = mr_parse_bytes(parser, category, "rss_bytes");
        else
            response->categories[i] = categories ? 0 : MR_ABSENT;
    }
}

static struct mr_breakdown parse_breakdown(struct mr_parser *parser, const cJSON *object)
{
    struct mr_breakdown breakdown;

    for (int row = 0; row < MR_ROW_COUNT; row++)
        breakdown.rows[row] = (row < MR_CATEGORY_COUNT ? mr_parse_count : mr_parse_bytes)(
            parser, object, mr_breakdown_row_name(row));
    return breakdown;
}

static void parse_cgroup(struct mr_parser *parser, const cJSON *cgroup, struct mr_report *report)
{
    const cJSON *object = mr_parse_item(cgroup, "last_minute"),
                *victim = mr_parse_item(object, "victim");
    struct mr_cgroup_name *name = &report->start.cgroup;
    struct mr_last_minute *minute = &report->cgroup.last_minute;

    MR_PARSE_TEXT(name->path, cgroup, "path");
    MR_PARSE_TEXT(name->id, cgroup, "container_id");
    MR_PARSE_TEXT(name->container, cgroup, "container");
    MR_PARSE_TEXT(name->pod, cgroup, "pod");
    MR_PARSE_TEXT(name->pod_namespace, cgroup, "namespace");
    name->is_target = cJSON_IsTrue(mr_parse_item(cgroup, "is_target"));
    report->cgroup.oom_kills = mr_parse_bytes(parser, cgroup, "oom_kills");
    report->cgroup.growth = NAN;
    report->cgroup.mean = parse_breakdown(parser, mr_parse_item(cgroup, "breakdown"));
    *minute = (struct mr_last_minute){
        .seen = object != NULL,
        .killed = cJSON_IsTrue(mr_parse_item(object, "killed")),
        .from = mr_parse_time(parser, object, "from_seconds"),
        .to = mr_parse_time(parser, object, "to_seconds"),
        .before = parse_breakdown(parser, mr_parse_item(object, "before")),
        .after = parse_breakdown(parser, mr_parse_item(object, "after")),
        .victim = integer_or(victim, "pid", 0),
        .grew_by = mr_parse_count(parser, object, "grew_by_bytes"),
    };
    MR_PARSE_TEXT(minute->victim_name, victim, "name");
    MR_PARSE_TEXT(minute->grew, object, "grew");
}

static void parse_budgets(struct mr_parser *parser, const cJSON *list, struct mr_budgets *budgets)
{
    const cJSON *object;

    cJSON_ArrayForEach(object, list) {
        struct mr_budget parsed = {
            .limit = mr_parse_number(parser, object, "limit", -HUGE_VAL, HUGE_VAL),
            .value = mr_parse_number(parser, object, "value", -HUGE_VAL, HUGE_VAL),
            .passes = cJSON_IsTrue(mr_parse_item(object, "passed")),
        };

        if (mr_figure_parse(&parsed.figure, mr_parse_string(object, "name"), NULL) < 0)
            mr_parser_reject(parser, list, "name", "a figure, such as rss.peak");
        else if (MR_APPEND(budgets, parsed) < 0)
            mr_parser_check(parser, NULL);
    }
}

static void parse_target(struct mr_parser *parser, const cJSON *object, struct mr_target *target)
{
    const cJSON *command = mr_parse_item(object, "command"), *word;
    size_t count = 0;

    target->pid = integer_or(object, "pid", 0);
    target->exit_code = integer_or(object, "exit_code", -1);
    target->signal = integer_or(object, "signal", 0);
    target->runtime = mr_runtime_find(mr_parse_string(object, "runtime"));
    if (!command)
        return;

    MR_CLEANUP(mr_freep)
    char **words =
        mr_parser_check(parser, calloc((size_t)cJSON_GetArraySize(command) + 1, sizeof(*words)));
    cJSON_ArrayForEach(word, command) {
        if (words && cJSON_IsString(word))
            words[count++] = word->valuestring;
    }
    if (mr_target_set_command(target, words) < 0)
        mr_parser_check(parser, NULL);
}

static void parse_recorder(struct mr_parser *parser, const cJSON *object, struct mr_report *report)
{
    const int detail =
        mr_names_find(mr_parse_string(object, "detail"), mr_detail_names, MR_DETAIL_COUNT);

    report->start.detail = detail < 0 ? MR_DETAIL_AUTO : (enum mr_detail)detail;
    report->start.interval = mr_parse_time(parser, object, "interval_seconds");
    report->start.page_size = (uint64_t)integer_or(object, "page_size", 0);
    MR_PARSE_TEXT(report->start.kernel, object, "kernel");
    report->recorder = (struct mr_recorder_report){
        .light_samples = (uint64_t)integer_or(object, "light_samples", 0),
        .heavy_samples = (uint64_t)integer_or(object, "heavy_samples", 0),
        .reused_samples = (uint64_t)integer_or(object, "reused_samples", 0),
        .missed_samples = (uint64_t)integer_or(object, "missed_samples", 0),
        .cpu = mr_parse_item(object, "cpu_seconds") ? mr_parse_time(parser, object, "cpu_seconds")
                                                    : -1,
    };
}

int mr_results_parse_report(struct mr_report *report, const cJSON *root, struct mr_error *error)
{
    struct mr_parser parser = {.error = error};
    const int outcome =
        mr_names_find(mr_parse_string(root, "outcome"), mr_outcome_names, MR_OUTCOME_COUNT);
    const cJSON *warnings = mr_parse_item(root, "warnings"), *warning;

    mr_report_free(report);
    if (outcome < 0)
        mr_parser_reject(&parser, root, "outcome", "ok, command_failed, over_budget or error");
    if (!cJSON_IsBool(mr_parse_item(root, "complete")))
        mr_parser_reject(&parser, root, "complete", "true or false");
    report->outcome = outcome < 0 ? MR_OUTCOME_ERROR : (enum mr_outcome)outcome;
    report->complete = cJSON_IsTrue(mr_parse_item(root, "complete"));
    report->duration = mr_parse_time(&parser, root, "duration_seconds");
    report->score = mr_parse_number(&parser, root, "score", -HUGE_VAL, HUGE_VAL);
    report->has_score = isfinite(report->score);
    report->most_processes = (uint32_t)integer_or(root, "most_processes", 0);

    cJSON_ArrayForEach(warning, warnings)
        mr_warnings_add(&report->warnings, mr_parse_string(warning, "code"), "%s",
                        mr_parse_string(warning, "message"));
    parser.has_gaps = mr_warnings_find(&report->warnings, "gaps") != NULL;
    parse_target(&parser, mr_parse_item(root, "target"), &report->target);
    report->start.pid = report->target.pid;
    report->start.command = report->target.command;
    parse_recorder(&parser, mr_parse_item(root, "recorder"), report);
    parser.interval = report->start.interval;
    parse_footprint(&parser, root, report->duration, &report->footprint);
    parse_cgroup(&parser, mr_parse_item(root, "cgroup"), report);
    parse_phases(&parser, root, &report->phases);
    parse_processes(&parser, root, report);
    parse_first_response(&parser, mr_parse_item(root, "first_response"), &report->first_response);
    parse_reclaim(&parser, root, &report->disclaim, &report->trim);
    mr_parse_allocations(&parser, root, &report->allocations);
    parse_budgets(&parser, mr_parse_item(root, "budgets"), &report->budgets);
    return parser.result
               ?: mr_results_parse_findings(&report->findings, mr_parse_item(root, "findings"),
                                            error);
}
