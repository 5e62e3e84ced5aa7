/* A report's JSON, back into plain data. Fields that we do not know are passed over. */
#include "analyze/results.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

#define BYTES_MAX 0x1p60
#define SECONDS_MAX 1e9

/* The first fault stands, so parsing goes on with no check at each step. */
struct parser {
    int result;
    struct mr_error *error;
};

static const cJSON *item(const cJSON *parent, const char *key)
{
    const cJSON *found = cJSON_GetObjectItem(parent, key);

    return cJSON_IsNull(found) ? NULL : found;
}

static const char *string(const cJSON *parent, const char *key)
{
    return cJSON_GetStringValue(item(parent, key)) ?: "";
}

static void refuse(struct parser *parser, const cJSON *parent, const char *key, const char *wanted)
{
    const char *owner = parent && parent->string ? parent->string : "";

    if (parser->result == 0)
        parser->result = mr_error_set(parser->error, -EBADMSG, "%.64s%s%s must be %s", owner,
                                      owner[0] ? "." : "", key, wanted);
}

/* Notes that memory ran out if `pointer` is NULL. */
static void *need(struct parser *parser, void *pointer)
{
    if (!pointer)
        parser->result = mr_error_set(parser->error, -ENOMEM, "out of memory");
    return pointer;
}

/* NaN if it is null or missing. */
static double number(struct parser *parser, const cJSON *parent, const char *key, double min,
                     double max)
{
    const cJSON *found = item(parent, key);

    if (found && cJSON_IsNumber(found) && found->valuedouble >= min && found->valuedouble <= max)
        return found->valuedouble;
    if (found)
        refuse(parser, parent, key, min == 0 ? "a number that is not negative" : "a number");
    return NAN;
}

static uint64_t bytes(struct parser *parser, const cJSON *parent, const char *key)
{
    const double value = number(parser, parent, key, 0, BYTES_MAX);

    return isnan(value) ? MR_ABSENT : (uint64_t)llround(value);
}

static int64_t time_or_zero(struct parser *parser, const cJSON *parent, const char *key)
{
    const double seconds = number(parser, parent, key, 0, SECONDS_MAX);

    return isnan(seconds) ? 0 : llround(seconds * 1e6) * MR_MICROSECOND;
}

static int integer_or(const cJSON *parent, const char *key, int otherwise)
{
    int64_t value;

    return mr_json_get_integer(item(parent, key), 0, INT32_MAX, &value) ? (int)value : otherwise;
}

static struct mr_stats parse_stats(struct parser *parser, const cJSON *parent, const char *key)
{
    const cJSON *object = item(parent, key);

    if (object && !item(object, "mean_bytes"))
        refuse(parser, parent, key, "null or an object with mean_bytes");
    return (struct mr_stats){
        .measured = object != NULL,
        .area = number(parser, object, "auc_byte_seconds", 0, BYTES_MAX * SECONDS_MAX),
        .growth = number(parser, object, "growth_bytes_per_second", -BYTES_MAX, BYTES_MAX),
        .mean = bytes(parser, object, "mean_bytes"),
        .peak = bytes(parser, object, "peak_bytes"),
        .p50 = bytes(parser, object, "p50_bytes"),
        .p95 = bytes(parser, object, "p95_bytes"),
        .first = bytes(parser, object, "first_bytes"),
        .last = bytes(parser, object, "last_bytes"),
    };
}

static void parse_footprint(struct parser *parser, const cJSON *parent,
                            struct mr_footprint *footprint)
{
    const cJSON *metrics = item(parent, "footprint"), *categories = item(parent, "categories");

    if (!cJSON_IsObject(metrics))
        refuse(parser, parent, "footprint", "an object");
    for (size_t i = 0; i < MR_METRIC_COUNT; i++)
        footprint->metrics[i] = parse_stats(parser, metrics, mr_metrics[i].name);
    footprint->classified = cJSON_IsObject(categories) && categories->child;
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++) {
        const cJSON *object = item(categories, mr_categories[i].name);

        footprint->categories[i].present = object != NULL;
        footprint->categories[i].rss = parse_stats(parser, object, "rss");
        footprint->categories[i].pss = parse_stats(parser, object, "pss");
        footprint->categories[i].swap = parse_stats(parser, object, "swap");
    }
}

static void parse_phases(struct parser *parser, const cJSON *root, struct mr_phases *phases)
{
    const cJSON *list = item(root, "phases"), *object;

    if (cJSON_GetArraySize(list) > MR_PHASES_MAX)
        refuse(parser, root, "phases", "a shorter list");
    cJSON_ArrayForEach(object, list) {
        struct mr_phase *phase = parser->result == 0 ? need(parser, MR_PUSH(phases)) : NULL;

        if (!phase)
            return;
        memset(phase, 0, sizeof(*phase));
        snprintf(phase->name, sizeof(phase->name), "%s", string(object, "name"));
        phase->start = time_or_zero(parser, object, "start_seconds");
        phase->duration = time_or_zero(parser, object, "duration_seconds");
        parse_footprint(parser, object, &phase->footprint);
    }
}

static void parse_first_response(struct parser *parser, const cJSON *object,
                                 struct mr_first_response *response)
{
    const cJSON *categories = item(object, "categories");

    response->seen = object != NULL;
    response->time = time_or_zero(parser, object, "seconds");
    response->rss = bytes(parser, object, "rss_bytes");
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++) {
        const cJSON *category = item(categories, mr_categories[i].name);

        if (category)
            response->categories[i] = bytes(parser, category, "rss_bytes");
        else
            response->categories[i] = categories ? 0 : MR_ABSENT;
    }
}

static void parse_budgets(struct parser *parser, const cJSON *list, struct mr_budgets *budgets)
{
    const cJSON *object;

    cJSON_ArrayForEach(object, list) {
        struct mr_budget parsed = {
            .limit = number(parser, object, "limit", -HUGE_VAL, HUGE_VAL),
            .value = number(parser, object, "value", -HUGE_VAL, HUGE_VAL),
            .passes = cJSON_IsTrue(item(object, "passed")),
        };

        if (mr_figure_parse(&parsed.figure, string(object, "name"), NULL) < 0)
            refuse(parser, list, "name", "a figure, such as rss.peak");
        else if (need(parser, MR_PUSH(budgets)))
            budgets->items[budgets->count - 1] = parsed;
    }
}

static void parse_target(struct parser *parser, const cJSON *object, struct mr_target *target)
{
    const cJSON *command = item(object, "command"), *word;
    const int runtime = mr_runtime_find(string(object, "runtime"));
    size_t count = 0;

    target->pid = integer_or(object, "pid", 0);
    target->exit_code = integer_or(object, "exit_code", -1);
    target->signal = integer_or(object, "signal", 0);
    target->runtime = runtime < 0 ? MR_RUNTIME_UNSEEN : (enum mr_runtime)runtime;
    if (!command)
        return;

    MR_CLEANUP(mr_freep)
    char **words = need(parser, calloc((size_t)cJSON_GetArraySize(command) + 1, sizeof(*words)));
    cJSON_ArrayForEach(word, command) {
        if (words && cJSON_IsString(word))
            words[count++] = word->valuestring;
    }
    if (mr_target_set_command(target, words) < 0)
        need(parser, NULL);
}

static int find_name(const char *name, const char *const names[], int count)
{
    while (count-- > 0 && !mr_text_same_name(name, names[count]))
        continue;
    return count;
}

static void parse_recorder(struct parser *parser, const cJSON *object, struct mr_report *report)
{
    const int detail = find_name(string(object, "detail"), mr_detail_names, MR_DETAIL_COUNT);

    report->start.detail = detail < 0 ? MR_DETAIL_AUTO : (enum mr_detail)detail;
    report->start.interval = time_or_zero(parser, object, "interval_seconds");
    report->start.page_size = (uint64_t)integer_or(object, "page_size", 0);
    snprintf(report->start.kernel, sizeof(report->start.kernel), "%s", string(object, "kernel"));
    report->recorder = (struct mr_recorder_report){
        .light_samples = (uint64_t)integer_or(object, "light_samples", 0),
        .heavy_samples = (uint64_t)integer_or(object, "heavy_samples", 0),
        .reused_samples = (uint64_t)integer_or(object, "reused_samples", 0),
        .missed_samples = (uint64_t)integer_or(object, "missed_samples", 0),
        .cpu = item(object, "cpu_seconds") ? time_or_zero(parser, object, "cpu_seconds") : -1,
    };
}

int mr_results_parse_report(struct mr_report *report, const cJSON *root, struct mr_error *error)
{
    struct parser parser = {.error = error};
    const int outcome = find_name(string(root, "outcome"), mr_outcome_names, MR_OUTCOME_COUNT);
    const cJSON *warnings = item(root, "warnings"), *warning;

    mr_report_free(report);
    if (outcome < 0)
        refuse(&parser, root, "outcome", "ok, command_failed, over_budget or error");
    if (!cJSON_IsBool(item(root, "complete")))
        refuse(&parser, root, "complete", "true or false");
    report->outcome = outcome < 0 ? MR_OUTCOME_ERROR : (enum mr_outcome)outcome;
    report->complete = cJSON_IsTrue(item(root, "complete"));
    report->duration = time_or_zero(&parser, root, "duration_seconds");
    report->score = number(&parser, root, "score", -HUGE_VAL, HUGE_VAL);
    report->has_score = isfinite(report->score);
    report->most_processes = (uint32_t)integer_or(root, "most_processes", 0);

    parse_target(&parser, item(root, "target"), &report->target);
    report->start.pid = report->target.pid;
    report->start.command = report->target.command;
    parse_recorder(&parser, item(root, "recorder"), report);
    parse_footprint(&parser, root, &report->footprint);
    parse_phases(&parser, root, &report->phases);
    parse_first_response(&parser, item(root, "first_response"), &report->first_response);
    parse_budgets(&parser, item(root, "budgets"), &report->budgets);
    cJSON_ArrayForEach(warning, warnings)
        mr_warnings_add(&report->warnings, string(warning, "code"), "%s",
                        string(warning, "message"));
    return parser.result;
}
