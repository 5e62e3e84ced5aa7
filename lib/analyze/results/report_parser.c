/*
 * Turns a report's JSON back into plain data, and ignores fields that it does not know. A field
 * that is null counts as missing. Only the first error is kept, so parsing needs no check at each
 * step.
 */
#include "analyze/results/results.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/containers.h"
#include "base/input/names.h"
#include "base/units.h"

#define SIZE_LIMIT 0x1p60
#define SECONDS_LIMIT 1e9

struct parser {
    bool has_gaps; /* the report warns of them */
    int result;
    struct mr_error *error;
};

static const cJSON *get_item(const cJSON *parent, const char *key)
{
    const cJSON *found = cJSON_GetObjectItem(parent, key);

    return cJSON_IsNull(found) ? NULL : found;
}

static const char *get_string(const cJSON *parent, const char *key)
{
    return cJSON_GetStringValue(get_item(parent, key)) ?: "";
}

static void reject_field(struct parser *parser, const cJSON *parent, const char *key,
                         const char *wanted)
{
    const char *owner = parent && parent->string ? parent->string : "";

    if (parser->result == 0)
        parser->result = mr_error_set(parser->error, -EBADMSG, "%.64s%s%s must be %s", owner,
                                      owner[0] ? "." : "", key, wanted);
}

/* Returns `pointer`, and records that memory ran out if it is NULL. */
static void *check_allocation(struct parser *parser, void *pointer)
{
    if (!pointer)
        parser->result = mr_error_set(parser->error, -ENOMEM, "out of memory");
    return pointer;
}

static double get_number(struct parser *parser, const cJSON *parent, const char *key, double min,
                         double max)
{
    const cJSON *found = get_item(parent, key);

    if (found && cJSON_IsNumber(found) && found->valuedouble >= min && found->valuedouble <= max)
        return found->valuedouble;
    if (found)
        reject_field(parser, parent, key, min == 0 ? "a number that is not negative" : "a number");
    return NAN;
}

static uint64_t get_bytes(struct parser *parser, const cJSON *parent, const char *key)
{
    const double value = get_number(parser, parent, key, 0, SIZE_LIMIT);

    return isnan(value) ? MR_ABSENT : (uint64_t)llround(value);
}

/* Reads as a size does, but gives 0 if the field is missing. */
static uint64_t get_count(struct parser *parser, const cJSON *parent, const char *key)
{
    return mr_bytes_or_zero(get_bytes(parser, parent, key));
}

static int64_t get_time(struct parser *parser, const cJSON *parent, const char *key)
{
    const double seconds = get_number(parser, parent, key, 0, SECONDS_LIMIT);

    if (parent && isnan(seconds))
        reject_field(parser, parent, key, "a number of seconds");
    return isnan(seconds) ? 0 : llround(seconds * 1e6) * MR_MICROSECOND;
}

static int integer_or(const cJSON *parent, const char *key, int otherwise)
{
    int64_t value;

    return mr_json_get_integer(get_item(parent, key), 0, INT32_MAX, &value) ? (int)value
                                                                            : otherwise;
}

/* The reports of release 0.1.0 only warn of gaps, but a mean is an area over the time measured. */
static double coverage_by_time(const struct mr_stats *stats, int64_t duration)
{
    const double whole_area = (double)stats->mean * mr_clock_seconds(duration);

    return stats->area < whole_area * 0.999 ? stats->area / whole_area : stats->measured;
}

static struct mr_stats parse_stats(struct parser *parser, const cJSON *parent, const char *key,
                                   int64_t duration)
{
    const cJSON *object = get_item(parent, key);

    if (object && !get_item(object, "mean_bytes"))
        reject_field(parser, parent, key, "null or an object with mean_bytes");

    struct mr_stats stats = {
        .measured = object != NULL,
        .coverage = get_number(parser, object, "coverage", 0, 1),
        .area = get_number(parser, object, "auc_byte_seconds", 0, SIZE_LIMIT * SECONDS_LIMIT),
        .growth = get_number(parser, object, "growth_bytes_per_second", -SIZE_LIMIT, SIZE_LIMIT),
        .mean = get_bytes(parser, object, "mean_bytes"),
        .peak = get_bytes(parser, object, "peak_bytes"),
        .p50 = get_bytes(parser, object, "p50_bytes"),
        .p95 = get_bytes(parser, object, "p95_bytes"),
        .first = get_bytes(parser, object, "first_bytes"),
        .last = get_bytes(parser, object, "last_bytes"),
    };
    if (isnan(stats.coverage))
        stats.coverage = parser->has_gaps ? coverage_by_time(&stats, duration) : stats.measured;
    return stats;
}

static void parse_counters(struct parser *parser, const cJSON *counters, int64_t duration,
                           struct mr_footprint *footprint)
{
    for (size_t i = 0; i < MR_COMMON_COUNTER_COUNT; i++) {
        const cJSON *object = get_item(counters, mr_common_counter_names[i]);

        footprint->counters[i] = parse_stats(parser, object, "stats", duration);
        if (i == MR_HEAP_LIVE)
            footprint->basis = mr_basis_find(get_string(object, "basis"));
    }
}

static void parse_footprint(struct parser *parser, const cJSON *parent, int64_t duration,
                            struct mr_footprint *footprint)
{
    const cJSON *metrics = get_item(parent, "footprint"),
                *categories = get_item(parent, "categories");

    if (!cJSON_IsObject(metrics))
        reject_field(parser, parent, "footprint", "an object");
    for (size_t i = 0; i < MR_METRIC_COUNT; i++)
        footprint->metrics[i] = parse_stats(parser, metrics, mr_metrics[i].name, duration);
    footprint->unwalked = parse_stats(parser, parent, "unwalked", duration);
    footprint->missed_peak = get_bytes(parser, parent, "missed_peak_bytes");
    parse_counters(parser, get_item(parent, "counters"), duration, footprint);
    footprint->classified = cJSON_IsObject(categories) && categories->child;
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++) {
        const cJSON *object = get_item(categories, mr_categories[i].name);

        footprint->categories[i].present = object != NULL;
        footprint->categories[i].rss = parse_stats(parser, object, "rss", duration);
        footprint->categories[i].pss = parse_stats(parser, object, "pss", duration);
        footprint->categories[i].swap = parse_stats(parser, object, "swap", duration);
    }
}

static struct mr_traffic parse_traffic(struct parser *parser, const cJSON *object)
{
    return (struct mr_traffic){
        .paged_out = get_count(parser, object, "paged_out_bytes"),
        .refaulted = get_count(parser, object, "refaulted_bytes"),
        .marked = get_count(parser, object, "marked_cold_bytes"),
    };
}

static void parse_page_locations(struct parser *parser, const cJSON *object,
                                 uint64_t sizes[MR_PAGE_LOCATION_COUNT])
{
    for (int i = 0; i < MR_PAGE_LOCATION_COUNT; i++)
        sizes[i] = get_bytes(parser, object, mr_page_location_keys[i]);
}

static void parse_skipped(struct parser *parser, const cJSON *list, uint64_t skipped[MR_SKIP_COUNT])
{
    const cJSON *item = NULL;

    cJSON_ArrayForEach(item, list) {
        const int skip = mr_skip_find(get_string(item, "reason"));

        if (skip >= 0)
            skipped[skip] = get_count(parser, item, "bytes");
    }
}

/* `parent` is a report or a phase. */
static void parse_reclaim(struct parser *parser, const cJSON *parent,
                          struct mr_disclaim_report *disclaim, struct mr_trim_report *trim)
{
    const cJSON *object = get_item(parent, "disclaim"), *trims = get_item(parent, "trim");
    const cJSON *categories = get_item(object, "categories");

    disclaim->seen = object != NULL;
    disclaim->rounds = get_count(parser, object, "rounds");
    disclaim->held = get_count(parser, object, "held_rounds");
    disclaim->gentle = get_count(parser, object, "gentle_rounds");
    disclaim->total = parse_traffic(parser, object);
    disclaim->major_faults = get_bytes(parser, object, "major_faults");
    disclaim->stall = get_item(object, "stall_seconds")
                          ? (uint64_t)get_time(parser, object, "stall_seconds")
                          : MR_ABSENT;
    parse_skipped(parser, get_item(object, "skipped"), disclaim->skipped);
    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        disclaim->categories[i] =
            parse_traffic(parser, get_item(categories, mr_categories[i].name));
    parse_page_locations(parser, get_item(object, "mean"), disclaim->mean);
    parse_page_locations(parser, get_item(object, "last"), disclaim->last);
    trim->count = get_count(parser, trims, "count");
    trim->released = get_bytes(parser, trims, "released_bytes");
}

static struct mr_frame parse_frame(const cJSON *object)
{
    int64_t line = 0;

    (void)mr_json_get_integer(get_item(object, "line"), 0, UINT32_MAX, &line);
    return (struct mr_frame){get_string(object, "function"), get_string(object, "library"),
                             get_string(object, "file"), (uint32_t)line};
}

static bool is_same_frame(const struct mr_frame *a, const struct mr_frame *b)
{
    return a->line == b->line && strcmp(a->function, b->function) == 0 &&
           strcmp(a->library, b->library) == 0;
}

/* Returns NULL when memory is out. */
static const struct mr_kept_origin *parse_origin(const cJSON *object, struct mr_origins **origins)
{
    const struct mr_frame blamed = parse_frame(object);
    struct mr_frame frames[MR_ORIGIN_DEPTH_MAX];
    struct mr_origin origin = {.library = get_string(object, "name"), .frames = frames};
    const cJSON *stack = get_item(object, "stack"), *frame;

    cJSON_ArrayForEach(frame, stack) {
        if (origin.depth < MR_ORIGIN_DEPTH_MAX)
            frames[origin.depth++] = parse_frame(frame);
    }
    while (origin.blamed < origin.depth && !is_same_frame(&frames[origin.blamed], &blamed))
        origin.blamed++;
    if (origin.blamed == origin.depth && get_item(object, "function")) {
        frames[0] = blamed;
        origin = (struct mr_origin){.library = blamed.library, .frames = frames, .depth = 1};
    }
    return mr_origins_keep(origins, &origin);
}

static void parse_held(struct parser *parser, const cJSON *object, uint64_t held[MR_HOLDING_COUNT],
                       uint64_t *left)
{
    for (int i = 0; i < MR_HOLDING_COUNT; i++)
        held[i] = get_count(parser, object, mr_holding_keys[i]);
    *left = get_count(parser, object, "left_at_exit_bytes");
}

static double parse_rate(struct parser *parser, const cJSON *object, const char *key)
{
    /* The steepest rate is the largest size within one microsecond. */
    return get_number(parser, object, key, -SIZE_LIMIT * 1e6, SIZE_LIMIT * 1e6);
}

static void parse_account(struct parser *parser, const cJSON *object,
                          struct mr_account_report *account)
{
    const int trend = mr_names_find(get_string(object, "trend"), mr_trend_names, MR_TREND_COUNT);

    parse_held(parser, object, account->held, &account->left);
    account->peak = get_count(parser, object, "peak_bytes");
    account->freed_at_exit = get_count(parser, object, "freed_at_exit_bytes");
    account->growth = parse_rate(parser, object, "growth_bytes_per_second");
    account->suspicion = (struct mr_suspicion){
        .trend = trend < 0 ? MR_TREND_NONE : (enum mr_leak_trend)trend,
        .rate = parse_rate(parser, object, "leak_bytes_per_second"),
        .since = get_item(object, "since_seconds") ? get_time(parser, object, "since_seconds") : 0,
    };
}

static void parse_accounts(struct parser *parser, const cJSON *parent, const char *key,
                           struct mr_origins **origins, struct mr_account_reports *accounts)
{
    const cJSON *list = get_item(parent, key), *object;

    if (list && (!cJSON_IsArray(list) || cJSON_GetArraySize(list) > MR_ORIGINS_MAX))
        reject_field(parser, parent, key, "a list, no longer than a recording's origins");
    cJSON_ArrayForEach(object, list) {
        if (parser->result < 0)
            return;

        struct mr_account_report account = {.origin = parse_origin(object, origins)};
        parse_account(parser, object, &account);
        if (account.origin && MR_RESERVE(accounts, accounts->count + 1))
            accounts->items[accounts->count++] = account;
        else
            check_allocation(parser, NULL);
    }
}

/* Reads the accounts at the run's end, without their series and their figures by phase. */
static void parse_allocations(struct parser *parser, const cJSON *root,
                              struct mr_allocation_report *report)
{
    const cJSON *object = get_item(root, "allocations");
    const int mode =
        mr_names_find(get_string(object, "mode"), mr_track_mode_names, MR_TRACK_MODE_COUNT);

    if (!object)
        return;
    report->mode = mode == MR_TRACK_DETAIL ? MR_TRACK_DETAIL : MR_TRACK_SUMMARY;
    report->sample_bytes = get_count(parser, object, "sample_bytes");
    report->tracker_bytes = get_count(parser, object, "tracker_bytes");
    report->unseen = get_bytes(parser, object, "unseen_bytes");
    report->overflow = get_count(parser, object, "overflow");
    report->sites_seen = (size_t)get_count(parser, object, "sites_seen");
    parse_held(parser, object, report->held, &report->left);
    parse_accounts(parser, object, "libraries", &report->origins, &report->libraries);
    parse_accounts(parser, object, "sites", &report->origins, &report->sites);
    parse_accounts(parser, object, "suspected_leaks", &report->origins, &report->suspects);
}

static void parse_phases(struct parser *parser, const cJSON *root, struct mr_phases *phases)
{
    const cJSON *list = get_item(root, "phases"), *object;

    if (cJSON_GetArraySize(list) > MR_PHASES_MAX)
        reject_field(parser, root, "phases", "a shorter list");
    cJSON_ArrayForEach(object, list) {
        struct mr_phase *phase =
            parser->result == 0 ? check_allocation(parser, MR_PUSH(phases)) : NULL;

        if (!phase)
            return;
        memset(phase, 0, sizeof(*phase));
        snprintf(phase->name, sizeof(phase->name), "%s", get_string(object, "name"));
        phase->start = get_time(parser, object, "start_seconds");
        phase->duration = get_time(parser, object, "duration_seconds");
        parse_footprint(parser, object, phase->duration, &phase->footprint);
        parse_reclaim(parser, object, &phase->disclaim, &phase->trim);
    }
}

static void parse_processes(struct parser *parser, const cJSON *root, struct mr_report *report)
{
    const cJSON *list = get_item(root, "processes"), *object;

    report->processes_seen = (uint64_t)integer_or(root, "processes_seen", 0);
    cJSON_ArrayForEach(object, list) {
        struct mr_process_report *process =
            parser->result == 0 ? check_allocation(parser, MR_PUSH(&report->processes)) : NULL;

        if (!process)
            return;
        /* A process's figures cover its own life, whose length the report does not give. */
        *process = (struct mr_process_report){
            .pid = integer_or(object, "pid", 0),
            .rss = parse_stats(parser, object, "rss", 0),
            .pss = parse_stats(parser, object, "pss", 0),
        };
        snprintf(process->name, sizeof(process->name), "%s", get_string(object, "name"));
    }
}

static void parse_first_response(struct parser *parser, const cJSON *object,
                                 struct mr_first_response *response)
{
    const cJSON *categories = get_item(object, "categories");

    response->seen = object != NULL;
    response->time = get_time(parser, object, "seconds");
    for (size_t i = 0; i < MR_METRIC_COUNT; i++)
        response->metrics[i] = get_bytes(parser, object, mr_metrics[i].key);
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++) {
        const cJSON *category = get_item(categories, mr_categories[i].name);

        if (category)
            response->categories[i] = get_bytes(parser, category, "rss_bytes");
        else
            response->categories[i] = categories ? 0 : MR_ABSENT;
    }
}

static void parse_budgets(struct parser *parser, const cJSON *list, struct mr_budgets *budgets)
{
    const cJSON *object;

    cJSON_ArrayForEach(object, list) {
        struct mr_budget parsed = {
            .limit = get_number(parser, object, "limit", -HUGE_VAL, HUGE_VAL),
            .value = get_number(parser, object, "value", -HUGE_VAL, HUGE_VAL),
            .passes = cJSON_IsTrue(get_item(object, "passed")),
        };

        if (mr_figure_parse(&parsed.figure, get_string(object, "name"), NULL) < 0)
            reject_field(parser, list, "name", "a figure, such as rss.peak");
        else if (check_allocation(parser, MR_PUSH(budgets)))
            budgets->items[budgets->count - 1] = parsed;
    }
}

static void parse_target(struct parser *parser, const cJSON *object, struct mr_target *target)
{
    const cJSON *command = get_item(object, "command"), *word;
    size_t count = 0;

    target->pid = integer_or(object, "pid", 0);
    target->exit_code = integer_or(object, "exit_code", -1);
    target->signal = integer_or(object, "signal", 0);
    target->runtime = mr_runtime_find(get_string(object, "runtime"));
    if (!command)
        return;

    MR_CLEANUP(mr_freep)
    char **words =
        check_allocation(parser, calloc((size_t)cJSON_GetArraySize(command) + 1, sizeof(*words)));
    cJSON_ArrayForEach(word, command) {
        if (words && cJSON_IsString(word))
            words[count++] = word->valuestring;
    }
    if (mr_target_set_command(target, words) < 0)
        check_allocation(parser, NULL);
}

static void parse_recorder(struct parser *parser, const cJSON *object, struct mr_report *report)
{
    const int detail =
        mr_names_find(get_string(object, "detail"), mr_detail_names, MR_DETAIL_COUNT);

    report->start.detail = detail < 0 ? MR_DETAIL_AUTO : (enum mr_detail)detail;
    report->start.interval = get_time(parser, object, "interval_seconds");
    report->start.page_size = (uint64_t)integer_or(object, "page_size", 0);
    snprintf(report->start.kernel, sizeof(report->start.kernel), "%s",
             get_string(object, "kernel"));
    report->recorder = (struct mr_recorder_report){
        .light_samples = (uint64_t)integer_or(object, "light_samples", 0),
        .heavy_samples = (uint64_t)integer_or(object, "heavy_samples", 0),
        .reused_samples = (uint64_t)integer_or(object, "reused_samples", 0),
        .missed_samples = (uint64_t)integer_or(object, "missed_samples", 0),
        .cpu = get_item(object, "cpu_seconds") ? get_time(parser, object, "cpu_seconds") : -1,
    };
}

int mr_results_parse_report(struct mr_report *report, const cJSON *root, struct mr_error *error)
{
    struct parser parser = {.error = error};
    const int outcome =
        mr_names_find(get_string(root, "outcome"), mr_outcome_names, MR_OUTCOME_COUNT);
    const cJSON *warnings = get_item(root, "warnings"), *warning;

    mr_report_free(report);
    if (outcome < 0)
        reject_field(&parser, root, "outcome", "ok, command_failed, over_budget or error");
    if (!cJSON_IsBool(get_item(root, "complete")))
        reject_field(&parser, root, "complete", "true or false");
    report->outcome = outcome < 0 ? MR_OUTCOME_ERROR : (enum mr_outcome)outcome;
    report->complete = cJSON_IsTrue(get_item(root, "complete"));
    report->duration = get_time(&parser, root, "duration_seconds");
    report->score = get_number(&parser, root, "score", -HUGE_VAL, HUGE_VAL);
    report->has_score = isfinite(report->score);
    report->most_processes = (uint32_t)integer_or(root, "most_processes", 0);

    cJSON_ArrayForEach(warning, warnings)
        mr_warnings_add(&report->warnings, get_string(warning, "code"), "%s",
                        get_string(warning, "message"));
    parser.has_gaps = mr_warnings_find(&report->warnings, "gaps") != NULL;
    parse_target(&parser, get_item(root, "target"), &report->target);
    report->start.pid = report->target.pid;
    report->start.command = report->target.command;
    parse_recorder(&parser, get_item(root, "recorder"), report);
    parse_footprint(&parser, root, report->duration, &report->footprint);
    parse_phases(&parser, root, &report->phases);
    parse_processes(&parser, root, report);
    parse_first_response(&parser, get_item(root, "first_response"), &report->first_response);
    parse_reclaim(&parser, root, &report->disclaim, &report->trim);
    parse_allocations(&parser, root, &report->allocations);
    parse_budgets(&parser, get_item(root, "budgets"), &report->budgets);
    return parser.result
               ?: mr_results_parse_findings(&report->findings, get_item(root, "findings"), error);
}
