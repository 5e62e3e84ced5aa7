#include <math.h>

#include "base/array.h"
#include "output/comparison.h"
#include "output/difference.h"
#include "output/json.h"

static const char *const unit_names[] = {
    [MR_UNIT_BYTES] = "bytes",
    [MR_UNIT_BYTE_SECONDS] = "byte_seconds",
    [MR_UNIT_BYTES_A_SECOND] = "bytes_per_second",
    [MR_UNIT_SCORE] = "score",
};

static void add_runs_wanted(cJSON *parent, size_t more_runs)
{
    if (more_runs > 0)
        mr_json_integer(parent, "more_runs", (int64_t)more_runs);
    else
        mr_json_null(parent, "more_runs");
}

static cJSON *add_pair(cJSON *parent, const char *key, double low)
{
    if (isfinite(low))
        return mr_json_array(parent, key);
    mr_json_null(parent, key);
    return NULL;
}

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
    pair = add_pair(object, "interval", change->low / base);
    mr_json_number(pair, NULL, change->low / base);
    mr_json_number(pair, NULL, change->high / base);

    mr_output_json_amount(object, "difference", unit, change->difference);
    pair = add_pair(object, "difference_interval", change->low);
    mr_output_json_amount(pair, NULL, unit, change->low);
    mr_output_json_amount(pair, NULL, unit, change->high);

    mr_output_json_amount(object, "threshold", unit, change->threshold);
    mr_json_bool(object, "gate", change->gates);
    mr_json_string(object, "verdict", mr_verdict_names[change->verdict]);
    add_runs_wanted(object, change->more_runs);
}

static void add_side(cJSON *root, const char *key, const struct mr_runs *runs)
{
    cJSON *object = mr_json_object(root, key);

    mr_json_string(object, "name", runs->name);
    mr_json_integer(object, "run_count", (int64_t)runs->count);
}

void mr_output_comparison_json(struct mr_buffer *out, const struct mr_style *style,
                               const struct mr_comparison *comparison)
{
    cJSON *root = mr_output_json_begin("memrecorder.compare/1");

    (void)style;
    mr_json_string(root, "verdict", mr_verdict_names[comparison->verdict]);
    mr_json_bool(root, "passed", comparison->passes);
    add_runs_wanted(root, comparison->more_runs);
    add_side(root, "base", comparison->base);
    add_side(root, "new", comparison->new);

    cJSON *list = mr_json_array(root, "metrics");
    MR_FOR_EACH(change, &comparison->changes)
        add_change(list, change);
    if (comparison->tracked)
        mr_output_library_changes_json(mr_json_object(root, "allocations"), &comparison->libraries);
    mr_output_json_finish(out, root, &comparison->warnings);
}
