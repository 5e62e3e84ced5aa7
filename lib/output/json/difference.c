#include "output/difference.h"

#include <math.h>

#include "base/clock.h"
#include "output/allocations.h"
#include "output/json.h"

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

static void add_changes(cJSON *list, const struct mr_account_changes *changes)
{
    for (size_t i = 0; i < MR_MIN(changes->count, CHANGES_MAX); i++) {
        cJSON *object = mr_json_object(list, NULL);

        mr_output_origin_json(object, changes->items[i].origin);
        add_figures(object, &changes->items[i]);
    }
}

void mr_output_library_changes_json(cJSON *parent, const struct mr_account_changes *libraries)
{
    add_changes(mr_json_array(parent, "libraries"), libraries);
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
    mr_output_library_changes_json(root, &difference->libraries);
    if (difference->has_sites)
        add_changes(mr_json_array(root, "sites"), &difference->sites);
    else
        mr_json_null(root, "sites");
    mr_output_json_finish(out, root, warnings);
}
