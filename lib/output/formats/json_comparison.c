/* The JSON of a comparison, and of a difference in tracked allocations. */
#include "output/formats/json.h"

#include <math.h>

#include "base/clock.h"
#include "base/containers.h"

#define CHANGES_MAX 1000

static void add_figure(cJSON *object, enum mr_holding holding, double value)
{
    const double limit = (double)MR_ACCOUNT_MAX;

    mr_json_integer(object, mr_holding_keys[holding], (int64_t)fmax(fmin(value, limit), -limit));
}

static void add_figures(cJSON *object, const struct mr_account_change *change)
{
    cJSON *base = mr_json_object(object, "base"), *new = mr_json_object(object, "new");
    cJSON *difference = mr_json_object(object, "difference");

    for (enum mr_holding i = 0; i < MR_HOLDING_COUNT; i++) {
        add_figure(base, i, change->held[MR_BASE][i]);
        add_figure(new, i, change->held[MR_NEW][i]);
        add_figure(difference, i, mr_account_change(change, i));
    }
}

static void add_account_changes(cJSON *list, const struct mr_account_changes *changes)
{
    for (size_t i = 0; i < MR_MIN(changes->count, CHANGES_MAX); i++) {
        cJSON *object = mr_json_object(list, NULL);

        mr_output_origin_json(object, changes->items[i].origin);
        add_figures(object, &changes->items[i]);
    }
}

static void add_moment(cJSON *object, const struct mr_moment *moment)
{
    const struct mr_phases *phases = &moment->report->phases;

    mr_json_string(object, "name", moment->name);
    mr_json_string(object, "phase",
                   moment->phase == MR_RUN_END ? NULL : phases->items[moment->phase].name);
    mr_json_number(object, "seconds", mr_clock_seconds(mr_moment_time(moment)));
}

void mr_output_difference_json(struct mr_buffer *out, const struct mr_difference *difference,
                               const struct mr_warnings *warnings)
{
    cJSON *root = mr_output_json_begin("memrecorder.difference/1");

    add_moment(mr_json_object(root, "base"), &difference->moments[MR_BASE]);
    add_moment(mr_json_object(root, "new"), &difference->moments[MR_NEW]);
    add_figures(mr_json_object(root, "total"), &difference->total);
    add_account_changes(mr_json_array(root, "libraries"), &difference->libraries);
    add_account_changes(mr_json_array_if(root, "sites", difference->has_sites), &difference->sites);
    mr_output_json_finish(out, root, warnings);
}

/* A comparison */

static const char *const unit_names[] = {
    [MR_UNIT_BYTES] = "bytes",
    [MR_UNIT_BYTE_SECONDS] = "byte_seconds",
    [MR_UNIT_BYTES_A_SECOND] = "bytes_per_second",
    [MR_UNIT_SCORE] = "score",
};

static void add_change(cJSON *list, const struct mr_change *change)
{
    const enum mr_unit unit = mr_figure_unit(&change->figure);
    const double base = fabs(change->base.mean);
    cJSON *object = mr_json_object(list, NULL), *pair;

    mr_json_string(object, "name", mr_figure_name(&change->figure).text);
    mr_json_string(object, "unit", unit_names[unit]);
    mr_output_json_amount(object, "base", unit, change->base.mean);
    mr_output_json_amount(object, "new", unit, change->new.mean);

    mr_json_number(object, "change", change->difference == 0 ? 0 : change->difference / base);
    pair = mr_json_array_if(object, "interval", isfinite(change->low / base));
    mr_json_number(pair, NULL, change->low / base);
    mr_json_number(pair, NULL, change->high / base);

    mr_output_json_amount(object, "difference", unit, change->difference);
    pair = mr_json_array_if(object, "difference_interval", isfinite(change->low));
    mr_output_json_amount(pair, NULL, unit, change->low);
    mr_output_json_amount(pair, NULL, unit, change->high);

    mr_output_json_amount(object, "threshold", unit, change->threshold);
    mr_json_bool(object, "gate", change->gates);
    mr_json_string(object, "verdict", mr_verdict_names[change->verdict]);
    mr_json_integer_if(object, "more_runs", change->more_runs > 0, (int64_t)change->more_runs);
}

static void add_side(cJSON *root, const char *key, const struct mr_runs *runs)
{
    cJSON *object = mr_json_object(root, key);

    mr_json_string(object, "name", runs->name);
    mr_json_integer(object, "run_count", (int64_t)runs->count);

    const struct mr_spread time = mr_runs_first_response_time(runs);
    cJSON *response = mr_json_object_if(object, "first_response", time.count > 0);

    mr_json_number(response, "seconds", time.mean / MR_SECOND);
    for (enum mr_metric i = 0; i < MR_METRIC_COUNT; i++)
        mr_output_json_amount(response, mr_metrics[i].key, MR_UNIT_BYTES,
                              mr_runs_first_response(runs, i).mean);
}

static void add_series(cJSON *object, const struct mr_sequence *sequence,
                       const struct mr_sequence_series *series)
{
    const struct mr_change *change = series->change;
    const enum mr_unit unit = mr_figure_unit(&change->figure);

    mr_json_string(object, "name", mr_figure_name(&change->figure).text);

    cJSON *values = mr_json_array(object, "values"), *changes = mr_json_array(object, "changes");

    for (size_t i = 0; i < sequence->step_count; i++)
        mr_output_json_amount(values, NULL, unit, series->values[i]);
    MR_FOR_EACH(move, &series->moves) {
        cJSON *item = mr_json_object(changes, NULL);

        mr_json_integer(item, "first_step", (int64_t)move->first + 1);
        mr_json_integer(item, "last_step", (int64_t)move->last + 1);
        mr_json_string(item, "began_at", sequence->steps[move->first].name);
        mr_output_json_amount(item, "difference", unit, move->difference);
        mr_json_number(item, "change", move->difference / fabs(change->base.mean));
    }
}

static void add_sequence(cJSON *root, const struct mr_sequence *sequence)
{
    cJSON *object = mr_json_object_if(root, "sequence", sequence);

    if (!sequence)
        return;

    cJSON *steps = mr_json_array(object, "steps"), *metrics = mr_json_array(object, "metrics");

    for (size_t i = 0; i < sequence->step_count; i++) {
        cJSON *step = mr_json_object(steps, NULL);

        mr_json_string(step, "name", sequence->steps[i].name);
        mr_json_integer(step, "run_count", (int64_t)sequence->steps[i].run_count);
    }
    MR_FOR_EACH(series, sequence)
        add_series(mr_json_object(metrics, NULL), sequence, series);
}

void mr_output_comparison_json(struct mr_buffer *out, const struct mr_style *style,
                               const struct mr_comparison *comparison)
{
    cJSON *root = mr_output_json_begin("memrecorder.compare/1");

    (void)style;
    mr_json_string(root, "verdict", mr_verdict_names[comparison->verdict]);
    mr_json_string(root, "cause", mr_cause_names[comparison->cause]);
    mr_json_bool(root, "passed", comparison->passes);
    mr_json_integer_if(root, "more_runs", comparison->more_runs > 0,
                       (int64_t)comparison->more_runs);
    add_side(root, "base", comparison->base);
    add_side(root, "new", comparison->new);

    cJSON *list = mr_json_array(root, "metrics");
    MR_FOR_EACH(change, &comparison->changes)
        add_change(list, change);
    add_sequence(root, comparison->sequence);
    if (comparison->tracked)
        add_account_changes(mr_json_array(mr_json_object(root, "allocations"), "libraries"),
                            &comparison->libraries);
    mr_output_json_finish(out, root, &comparison->warnings);
}
