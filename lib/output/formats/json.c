/* The JSON of a report, and the parts that other results share. schemas/ describes each result. */
#include "output/formats/json.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/containers.h"
#include "base/input/names.h"
#include "base/units.h"

/* Only this many of the largest libraries and sites are listed. */
#define LIBRARIES_MAX 1000
#define SITES_MAX 200

cJSON *mr_output_json_begin(const char *schema)
{
    cJSON *root = cJSON_CreateObject();

    mr_json_string(root, "schema", schema);
    return root;
}

cJSON *mr_json_object_if(cJSON *parent, const char *key, bool known)
{
    if (known)
        return mr_json_object(parent, key);
    mr_json_null(parent, key);
    return NULL;
}

cJSON *mr_json_array_if(cJSON *parent, const char *key, bool known)
{
    if (known)
        return mr_json_array(parent, key);
    mr_json_null(parent, key);
    return NULL;
}

void mr_json_integer_if(cJSON *parent, const char *key, bool known, int64_t value)
{
    if (known)
        mr_json_integer(parent, key, value);
    else
        mr_json_null(parent, key);
}

void mr_json_nonempty(cJSON *parent, const char *key, const char *text)
{
    mr_json_string(parent, key, text[0] ? text : NULL);
}

void mr_output_json_target(cJSON *root, const struct mr_target *target)
{
    cJSON *object = mr_json_object(root, "target");

    mr_json_integer_if(object, "pid", target->pid > 0, target->pid);

    cJSON *command = mr_json_array_if(object, "command", target->command);
    for (char **word = target->command; word && *word; word++)
        mr_json_string(command, NULL, *word);
    mr_json_string(object, "runtime", mr_runtime_name(target->runtime));
    mr_json_integer_if(object, "exit_code", target->exit_code >= 0, target->exit_code);
    mr_json_integer_if(object, "signal", target->signal > 0, target->signal);
}

void mr_output_json_amount(cJSON *parent, const char *key, enum mr_unit unit, double value)
{
    if (unit == MR_UNIT_BYTES && fabs(value) < 0x1p62)
        mr_json_integer(parent, key, llround(value));
    else
        mr_json_number(parent, key, value);
}

int mr_output_json_finish(struct mr_buffer *out, cJSON *root, const struct mr_warnings *warnings)
{
    cJSON *list = mr_json_array(root, "warnings");

    MR_FOR_EACH(warning, warnings) {
        cJSON *object = mr_json_object(list, NULL);

        mr_json_string(object, "code", warning->code);
        mr_json_string(object, "message", warning->message);
    }

    int result = root ? mr_json_print(out, root, true) : -ENOMEM;

    cJSON_Delete(root);
    out->failed |= result < 0;
    return result;
}

/* Allocations */

static void add_frame(cJSON *object, const struct mr_frame *frame)
{
    mr_json_string(object, "function", frame->function);
    mr_json_string(object, "library", frame->library);
    mr_json_nonempty(object, "file", frame->file);
    mr_json_bytes(object, "line", frame->line > 0 ? frame->line : MR_ABSENT);
}

void mr_output_stack_json(cJSON *object, const struct mr_kept_origin *origin)
{
    cJSON *stack = mr_json_array(object, "stack");

    for (size_t i = 0; i < origin->depth; i++)
        add_frame(mr_json_object(stack, NULL), &origin->stack[i]->frame);
}

void mr_output_origin_json(cJSON *object, const struct mr_kept_origin *origin)
{
    if (origin->depth == 0) {
        mr_json_string(object, "name", origin->library);
        return;
    }
    add_frame(object, &origin->stack[origin->blamed]->frame);
    mr_output_stack_json(object, origin);
}

static void add_held(cJSON *object, const uint64_t held[MR_HOLDING_COUNT], uint64_t left)
{
    for (int i = 0; i < MR_HOLDING_COUNT; i++)
        mr_json_bytes(object, mr_holding_keys[i], held[i]);
    mr_json_bytes(object, "left_at_exit_bytes", left);
}

static cJSON *add_account(cJSON *list, const struct mr_report *report,
                          const struct mr_account_report *account)
{
    cJSON *object = mr_json_object(list, NULL);

    mr_output_origin_json(object, account->origin);
    add_held(object, account->held, account->left);
    mr_json_bytes(object, "peak_bytes", account->peak);
    mr_json_number(object, "growth_bytes_per_second", account->growth);

    cJSON *series = mr_json_array(object, "series_bytes");
    for (size_t i = 0; i < report->allocations.step_count; i++)
        mr_json_bytes(series, NULL, account->series[i]);

    cJSON *phases = mr_json_array(object, "phase_end_bytes");
    for (size_t i = 0; i < report->phases.count; i++)
        mr_json_bytes(phases, NULL, mr_account_held(account, i)[MR_HELD_LIVE]);
    return object;
}

static void add_accounts(cJSON *list, const struct mr_report *report,
                         const struct mr_account_reports *accounts, size_t most)
{
    for (size_t i = 0; i < MR_MIN(accounts->count, most); i++)
        add_account(list, report, &accounts->items[i]);
}

static void add_suspects(cJSON *list, const struct mr_report *report)
{
    MR_FOR_EACH(suspect, &report->allocations.suspects) {
        cJSON *object = add_account(list, report, suspect);

        if (suspect->origin->depth == 0)
            mr_json_string(object, "library", suspect->origin->library);
        mr_json_bytes(object, "freed_at_exit_bytes", suspect->freed_at_exit);
        mr_json_string(object, "trend", mr_trend_names[suspect->suspicion.trend]);
        mr_json_number(object, "leak_bytes_per_second", suspect->suspicion.rate);
        mr_json_number(object, "since_seconds", mr_clock_seconds(suspect->suspicion.since));
    }
}

void mr_output_allocations_json(cJSON *parent, const struct mr_report *report)
{
    const struct mr_allocation_report *allocations = &report->allocations;

    if (allocations->mode == MR_TRACK_OFF)
        return;

    cJSON *object = mr_json_object(parent, "allocations");

    mr_json_string(object, "mode", mr_track_mode_names[allocations->mode]);
    mr_json_bytes(object, "sample_bytes",
                  allocations->mode == MR_TRACK_DETAIL ? allocations->sample_bytes : MR_ABSENT);
    mr_json_bytes(object, "tracker_bytes", allocations->tracker_bytes);
    mr_json_bytes(object, "unseen_bytes", allocations->unseen);
    mr_json_bytes(object, "overflow", allocations->overflow);
    add_held(object, allocations->held, allocations->left);

    cJSON *times = mr_json_array(object, "series_seconds");
    for (size_t i = 0; i < allocations->step_count; i++)
        mr_json_number(times, NULL, mr_clock_seconds(allocations->times[i]));

    add_suspects(mr_json_array(object, "suspected_leaks"), report);
    add_accounts(mr_json_array(object, "libraries"), report, &allocations->libraries,
                 LIBRARIES_MAX);
    add_accounts(mr_json_array(object, "sites"), report, &allocations->sites, SITES_MAX);
    mr_json_integer(object, "sites_seen", (int64_t)allocations->sites_seen);
}

/* Rounds of disclaim, and trims */

static void add_traffic(cJSON *object, const struct mr_traffic *traffic)
{
    mr_json_bytes(object, "paged_out_bytes", traffic->paged_out);
    mr_json_bytes(object, "refaulted_bytes", traffic->refaulted);
    mr_json_bytes(object, "marked_cold_bytes", traffic->marked);
}

static void add_locations(cJSON *object, const uint64_t sizes[MR_PAGE_LOCATION_COUNT])
{
    for (int i = 0; i < MR_PAGE_LOCATION_COUNT; i++)
        mr_json_bytes(object, mr_page_location_keys[i], sizes[i]);
}

void mr_output_reach_json(cJSON *object, struct mr_owner_reach reach)
{
    mr_json_bytes(object, "owned_bytes", reach.owned);
    mr_json_bytes(object, "reached_bytes", reach.reached);
    mr_json_number(object, "reached_share", mr_owner_reach_share(reach));
}

void mr_output_skipped_json(cJSON *object, const uint64_t skipped[MR_SKIP_COUNT])
{
    cJSON *list = mr_json_array(object, "skipped");

    for (int i = 0; i < MR_SKIP_COUNT; i++) {
        if (skipped[i] == 0)
            continue;

        cJSON *item = mr_json_object(list, NULL);

        mr_json_string(item, "reason", mr_skips[i].name);
        mr_json_bytes(item, "bytes", skipped[i]);
    }
}

static void add_disclaim(cJSON *object, const struct mr_disclaim_report *disclaim)
{
    add_locations(mr_json_object(object, "mean"), disclaim->mean);
    add_locations(mr_json_object(object, "last"), disclaim->last);
    mr_json_integer(object, "rounds", (int64_t)disclaim->rounds);
    mr_json_integer(object, "held_rounds", (int64_t)disclaim->held);
    mr_json_integer(object, "gentle_rounds", (int64_t)disclaim->gentle);
    add_traffic(object, &disclaim->total);
    mr_json_bytes(object, "major_faults", disclaim->major_faults);
    mr_json_number(object, "stall_seconds",
                   disclaim->stall == MR_ABSENT ? NAN : mr_clock_seconds((int64_t)disclaim->stall));
    if (mr_skipped_total(disclaim->skipped) > 0)
        mr_output_skipped_json(object, disclaim->skipped);
    else
        mr_json_null(object, "skipped");

    cJSON *categories = mr_json_object(object, "categories");
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        const struct mr_traffic *traffic = &disclaim->categories[i];

        if (traffic->paged_out > 0 || traffic->refaulted > 0 || traffic->marked > 0)
            add_traffic(mr_json_object(categories, mr_categories[i].name), traffic);
    }
    if (disclaim->owner.owned > 0)
        mr_output_reach_json(mr_json_object(object, "owner"), disclaim->owner);
}

static void add_trim(cJSON *object, const struct mr_trim_report *trim)
{
    mr_json_integer(object, "count", (int64_t)trim->count);
    mr_json_bytes(object, "released_bytes", trim->released);
}

/* Adds the figures of `phase`, or of the whole run if that is NULL. */
static void add_rounds(cJSON *parent, const struct mr_report *report, const struct mr_phase *phase)
{
    if (report->disclaim.seen)
        add_disclaim(mr_json_object(parent, "disclaim"),
                     phase ? &phase->disclaim : &report->disclaim);
    if (report->trim.count > 0)
        add_trim(mr_json_object(parent, "trim"), phase ? &phase->trim : &report->trim);
}

/* The report */

void mr_output_stats_json(cJSON *parent, const char *key, const struct mr_stats *stats)
{
    cJSON *object = mr_json_object_if(parent, key, stats->measured);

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
    cJSON *categories = mr_json_object_if(parent, "categories", footprint->classified);

    for (size_t i = 0; i < MR_METRIC_COUNT; i++)
        mr_output_stats_json(metrics, mr_metrics[i].name, &footprint->metrics[i]);
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++) {
        const struct mr_category_report *category = &footprint->categories[i];

        if (!category->present)
            continue;

        cJSON *object = mr_json_object(categories, mr_categories[i].name);

        mr_output_stats_json(object, "rss", &category->rss);
        mr_output_stats_json(object, "pss", &category->pss);
        mr_output_stats_json(object, "swap", &category->swap);
    }
    mr_output_stats_json(parent, "unwalked", &footprint->unwalked);
    mr_json_bytes(parent, "missed_peak_bytes", footprint->missed_peak);
}

cJSON *mr_output_json_counter(cJSON *all, const char *name, enum mr_category category,
                              enum mr_basis basis)
{
    cJSON *object = mr_json_object(all, name);

    mr_json_string(object, "category", mr_categories[category].name);
    if (strcmp(name, mr_common_counter_names[MR_HEAP_LIVE]) == 0)
        mr_json_string(object, "basis", basis == MR_BASIS_NONE ? NULL : mr_basis_names[basis]);
    return object;
}

/* A phase has only the common counters. `phase` is NULL for the whole run. */
static void add_counters(cJSON *parent, const struct mr_report *report,
                         const struct mr_phase *phase)
{
    const struct mr_footprint *footprint = phase ? &phase->footprint : &report->footprint;
    cJSON *all = mr_json_object(parent, "counters");

    MR_FOR_EACH(counter, &report->counters) {
        const int common =
            mr_names_find(counter->name, mr_common_counter_names, MR_COMMON_COUNTER_COUNT);

        if (!phase || common >= 0)
            mr_output_stats_json(
                mr_output_json_counter(all, counter->name, counter->category, footprint->basis),
                "stats", phase ? &footprint->counters[common] : &counter->stats);
    }
}

static void add_growing_range(cJSON *list, const struct mr_growing_range *range)
{
    cJSON *object = mr_json_object(list, NULL);

    mr_json_integer(object, "pid", range->region.pid);
    mr_json_address(object, "start", range->region.start);
    mr_json_address(object, "end", range->region.end);
    mr_json_string(object, "label", range->region.label);
    mr_json_number(object, "growth_bytes_per_second", range->rate);
}

static void add_growing(cJSON *root, const struct mr_report *report)
{
    cJSON *list = mr_json_array_if(root, "growing", report->footprint.classified);

    MR_FOR_EACH(growing, &report->growing) {
        cJSON *object = mr_json_object(list, NULL);

        mr_json_string(object, "category", mr_categories[growing->category].name);
        mr_json_nonempty(object, "counter", growing->counter);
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
        mr_output_stats_json(object, "rss", &process->rss);
        mr_output_stats_json(object, "pss", &process->pss);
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
    mr_json_number(object, "cpu_seconds",
                   recorder->cpu >= 0 ? mr_clock_seconds(recorder->cpu) : (double)NAN);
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
        add_counters(object, report, phase);
        mr_output_report_cgroup_json(object, report, phase);
        add_rounds(object, report, phase);
    }
}

static void add_first_response(cJSON *root, const struct mr_first_response *response)
{
    cJSON *object = mr_json_object_if(root, "first_response", response->seen);

    mr_json_number(object, "seconds", mr_clock_seconds(response->time));
    for (size_t i = 0; i < MR_METRIC_COUNT; i++)
        mr_json_bytes(object, mr_metrics[i].key, response->metrics[i]);

    bool classified = response->categories[MR_UNKNOWN] != MR_ABSENT;
    cJSON *categories = mr_json_object_if(object, "categories", classified);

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
    add_counters(root, report, NULL);
    mr_output_report_cgroup_json(root, report, NULL);
    add_growing(root, report);
    add_processes(root, report);
    add_phases(root, report);
    add_first_response(root, &report->first_response);
    mr_json_number(root, "score", report->has_score ? report->score : (double)NAN);
    add_rounds(root, report, NULL);
    mr_output_allocations_json(root, report);
    add_budgets(root, &report->budgets);
    add_recorder(root, report);
    mr_output_findings_json(root, &report->findings);
    return mr_output_json_finish(out, root, &report->warnings);
}
