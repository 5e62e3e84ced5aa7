/* A report's JSON, back into plain data. Fields that we do not know are passed over. */
#include "analyze/results/parts.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/names.h"
#include "base/units.h"

static int integer_or(const cJSON *parent, const char *key, int otherwise)
{
    int64_t value;

    return mr_json_get_integer(mr_parser_item(parent, key), 0, INT32_MAX, &value) ? (int)value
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
    const cJSON *object = mr_parser_item(parent, key);

    if (object && !mr_parser_item(object, "mean_bytes"))
        mr_parser_refuse(parser, parent, key, "null or an object with mean_bytes");

    struct mr_stats stats = {
        .measured = object != NULL,
        .coverage = mr_parser_number(parser, object, "coverage", 0, 1),
        .area = mr_parser_number(parser, object, "auc_byte_seconds", 0,
                                 MR_RESULT_SIZE_MAX * MR_RESULT_SECONDS_MAX),
        .growth = mr_parser_number(parser, object, "growth_bytes_per_second", -MR_RESULT_SIZE_MAX,
                                   MR_RESULT_SIZE_MAX),
        .mean = mr_parser_bytes(parser, object, "mean_bytes"),
        .peak = mr_parser_bytes(parser, object, "peak_bytes"),
        .p50 = mr_parser_bytes(parser, object, "p50_bytes"),
        .p95 = mr_parser_bytes(parser, object, "p95_bytes"),
        .first = mr_parser_bytes(parser, object, "first_bytes"),
        .last = mr_parser_bytes(parser, object, "last_bytes"),
    };
    if (isnan(stats.coverage))
        stats.coverage = parser->has_gaps ? coverage_by_time(&stats, duration) : stats.measured;
    return stats;
}

static void parse_footprint(struct mr_parser *parser, const cJSON *parent, int64_t duration,
                            struct mr_footprint *footprint)
{
    const cJSON *metrics = mr_parser_item(parent, "footprint"),
                *categories = mr_parser_item(parent, "categories");

    if (!cJSON_IsObject(metrics))
        mr_parser_refuse(parser, parent, "footprint", "an object");
    for (size_t i = 0; i < MR_METRIC_COUNT; i++)
        footprint->metrics[i] = parse_stats(parser, metrics, mr_metrics[i].name, duration);
    footprint->unwalked = parse_stats(parser, parent, "unwalked", duration);
    footprint->missed_peak = mr_parser_bytes(parser, parent, "missed_peak_bytes");
    footprint->classified = cJSON_IsObject(categories) && categories->child;
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++) {
        const cJSON *object = mr_parser_item(categories, mr_categories[i].name);

        footprint->categories[i].present = object != NULL;
        footprint->categories[i].rss = parse_stats(parser, object, "rss", duration);
        footprint->categories[i].pss = parse_stats(parser, object, "pss", duration);
        footprint->categories[i].swap = parse_stats(parser, object, "swap", duration);
    }
}

static void parse_phases(struct mr_parser *parser, const cJSON *root, struct mr_phases *phases)
{
    const cJSON *list = mr_parser_item(root, "phases"), *object;

    if (cJSON_GetArraySize(list) > MR_PHASES_MAX)
        mr_parser_refuse(parser, root, "phases", "a shorter list");
    cJSON_ArrayForEach(object, list) {
        struct mr_phase *phase =
            parser->result == 0 ? mr_parser_need(parser, MR_PUSH(phases)) : NULL;

        if (!phase)
            return;
        memset(phase, 0, sizeof(*phase));
        snprintf(phase->name, sizeof(phase->name), "%s", mr_parser_string(object, "name"));
        phase->start = mr_parser_time(parser, object, "start_seconds");
        phase->duration = mr_parser_time(parser, object, "duration_seconds");
        parse_footprint(parser, object, phase->duration, &phase->footprint);
        mr_parse_rounds(parser, object, &phase->disclaim, &phase->trim);
    }
}

static void parse_processes(struct mr_parser *parser, const cJSON *root, struct mr_report *report)
{
    const cJSON *list = mr_parser_item(root, "processes"), *object;

    report->processes_seen = (uint64_t)integer_or(root, "processes_seen", 0);
    cJSON_ArrayForEach(object, list) {
        struct mr_process_report *process =
            parser->result == 0 ? mr_parser_need(parser, MR_PUSH(&report->processes)) : NULL;

        if (!process)
            return;
        /* A process's figures cover its own life, whose length the report does not give. */
        *process = (struct mr_process_report){
            .pid = integer_or(object, "pid", 0),
            .rss = parse_stats(parser, object, "rss", 0),
            .pss = parse_stats(parser, object, "pss", 0),
        };
        snprintf(process->name, sizeof(process->name), "%s", mr_parser_string(object, "name"));
    }
}

static void parse_first_response(struct mr_parser *parser, const cJSON *object,
                                 struct mr_first_response *response)
{
    const cJSON *categories = mr_parser_item(object, "categories");

    response->seen = object != NULL;
    response->time = mr_parser_time(parser, object, "seconds");
    response->rss = mr_parser_bytes(parser, object, "rss_bytes");
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++) {
        const cJSON *category = mr_parser_item(categories, mr_categories[i].name);

        if (category)
            response->categories[i] = mr_parser_bytes(parser, category, "rss_bytes");
        else
            response->categories[i] = categories ? 0 : MR_ABSENT;
    }
}

static void parse_budgets(struct mr_parser *parser, const cJSON *list, struct mr_budgets *budgets)
{
    const cJSON *object;

    cJSON_ArrayForEach(object, list) {
        struct mr_budget parsed = {
            .limit = mr_parser_number(parser, object, "limit", -HUGE_VAL, HUGE_VAL),
            .value = mr_parser_number(parser, object, "value", -HUGE_VAL, HUGE_VAL),
            .passes = cJSON_IsTrue(mr_parser_item(object, "passed")),
        };

        if (mr_figure_parse(&parsed.figure, mr_parser_string(object, "name"), NULL) < 0)
            mr_parser_refuse(parser, list, "name", "a figure, such as rss.peak");
        else if (mr_parser_need(parser, MR_PUSH(budgets)))
            budgets->items[budgets->count - 1] = parsed;
    }
}

static void parse_target(struct mr_parser *parser, const cJSON *object, struct mr_target *target)
{
    const cJSON *command = mr_parser_item(object, "command"), *word;
    const int runtime = mr_runtime_find(mr_parser_string(object, "runtime"));
    size_t count = 0;

    target->pid = integer_or(object, "pid", 0);
    target->exit_code = integer_or(object, "exit_code", -1);
    target->signal = integer_or(object, "signal", 0);
    target->runtime = runtime < 0 ? MR_RUNTIME_UNSEEN : (enum mr_runtime)runtime;
    if (!command)
        return;

    MR_CLEANUP(mr_freep)
    char **words =
        mr_parser_need(parser, calloc((size_t)cJSON_GetArraySize(command) + 1, sizeof(*words)));
    cJSON_ArrayForEach(word, command) {
        if (words && cJSON_IsString(word))
            words[count++] = word->valuestring;
    }
    if (mr_target_set_command(target, words) < 0)
        mr_parser_need(parser, NULL);
}

static void parse_recorder(struct mr_parser *parser, const cJSON *object, struct mr_report *report)
{
    const int detail =
        mr_names_find(mr_parser_string(object, "detail"), mr_detail_names, MR_DETAIL_COUNT);

    report->start.detail = detail < 0 ? MR_DETAIL_AUTO : (enum mr_detail)detail;
    report->start.interval = mr_parser_time(parser, object, "interval_seconds");
    report->start.page_size = (uint64_t)integer_or(object, "page_size", 0);
    snprintf(report->start.kernel, sizeof(report->start.kernel), "%s",
             mr_parser_string(object, "kernel"));
    report->recorder = (struct mr_recorder_report){
        .light_samples = (uint64_t)integer_or(object, "light_samples", 0),
        .heavy_samples = (uint64_t)integer_or(object, "heavy_samples", 0),
        .reused_samples = (uint64_t)integer_or(object, "reused_samples", 0),
        .missed_samples = (uint64_t)integer_or(object, "missed_samples", 0),
        .cpu = mr_parser_item(object, "cpu_seconds") ? mr_parser_time(parser, object, "cpu_seconds")
                                                     : -1,
    };
}

int mr_results_parse_report(struct mr_report *report, const cJSON *root, struct mr_error *error)
{
    struct mr_parser parser = {.error = error};
    const int outcome =
        mr_names_find(mr_parser_string(root, "outcome"), mr_outcome_names, MR_OUTCOME_COUNT);
    const cJSON *warnings = mr_parser_item(root, "warnings"), *warning;

    mr_report_free(report);
    if (outcome < 0)
        mr_parser_refuse(&parser, root, "outcome", "ok, command_failed, over_budget or error");
    if (!cJSON_IsBool(mr_parser_item(root, "complete")))
        mr_parser_refuse(&parser, root, "complete", "true or false");
    report->outcome = outcome < 0 ? MR_OUTCOME_ERROR : (enum mr_outcome)outcome;
    report->complete = cJSON_IsTrue(mr_parser_item(root, "complete"));
    report->duration = mr_parser_time(&parser, root, "duration_seconds");
    report->score = mr_parser_number(&parser, root, "score", -HUGE_VAL, HUGE_VAL);
    report->has_score = isfinite(report->score);
    report->most_processes = (uint32_t)integer_or(root, "most_processes", 0);

    cJSON_ArrayForEach(warning, warnings)
        mr_warnings_add(&report->warnings, mr_parser_string(warning, "code"), "%s",
                        mr_parser_string(warning, "message"));
    parser.has_gaps = mr_warnings_find(&report->warnings, "gaps") != NULL;
    parse_target(&parser, mr_parser_item(root, "target"), &report->target);
    report->start.pid = report->target.pid;
    report->start.command = report->target.command;
    parse_recorder(&parser, mr_parser_item(root, "recorder"), report);
    parse_footprint(&parser, root, report->duration, &report->footprint);
    parse_phases(&parser, root, &report->phases);
    parse_processes(&parser, root, report);
    parse_first_response(&parser, mr_parser_item(root, "first_response"), &report->first_response);
    mr_parse_rounds(&parser, root, &report->disclaim, &report->trim);
    mr_parse_allocations(&parser, root, &report->allocations);
    parse_budgets(&parser, mr_parser_item(root, "budgets"), &report->budgets);
    return parser.result;
}
