/*
 * Formats for services that keep a benchmark's history and match figures by name: versions 0 and 1
 * of Bencher's format, and github-action-benchmark's customSmallerIsBetter, which has no score.
 */
#include "output/format.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/containers.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"

struct dashboard {
    const struct mr_runs *runs;
    cJSON *root;
    void (*add)(const struct dashboard *dashboard, const struct mr_figure *figure,
                const struct mr_spread *spread);
};

/* Both services would read null as 0, and take a step up from 0 for an infinite one. */
static void add_figure(const struct dashboard *dashboard, struct mr_figure figure)
{
    const struct mr_spread spread = mr_runs_spread(dashboard->runs, &figure);

    if (spread.count > 0 && spread.mean != 0)
        dashboard->add(dashboard, &figure, &spread);
}

static void add_phase(const struct dashboard *dashboard, const char *phase)
{
    add_figure(dashboard, mr_figure_of(phase, MR_SUBJECT_METRIC, MR_RSS, MR_PEAK));
    for (int i = 0; i < MR_METRIC_COUNT; i++)
        add_figure(dashboard, mr_figure_of(phase, MR_SUBJECT_METRIC, i, MR_MEAN));
    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        add_figure(dashboard, mr_figure_of(phase, MR_SUBJECT_CATEGORY, i, MR_MEAN));
}

/* Adds every figure to the root, appends the document and frees it. */
static void put_dashboard(struct mr_buffer *out, const struct dashboard *dashboard)
{
    for (struct mr_runs group = {0}; mr_runs_next_group(dashboard->runs, &group);) {
        const struct dashboard part = {&group, dashboard->root, dashboard->add};

        add_phase(&part, "");
        if (mr_bases_are_exact(mr_runs_bases(&group, &MR_LIVE_HEAP_FIGURE)))
            add_figure(&part, MR_LIVE_HEAP_FIGURE);
        add_figure(&part, MR_MALLOC_IN_USE_FIGURE);
        add_figure(&part, (struct mr_figure){.subject = MR_SUBJECT_SCORE});
        MR_FOR_EACH(phase, &group.items->phases)
            add_phase(&part, phase->name);
    }
    out->failed |= mr_json_print(out, dashboard->root, true) < 0;
    cJSON_Delete(dashboard->root);
}

/* Returns the name by which Bencher finds a project's measure, such as "anon-swap-mean-bytes". */
static struct mr_phrase slug(struct mr_figure figure)
{
    figure.phase[0] = '\0';

    struct mr_phrase result = mr_phrase("%s%s", mr_figure_name(&figure).text,
                                        figure.subject == MR_SUBJECT_SCORE ? "" : "-bytes");

    for (char *mark = result.text; (mark = strpbrk(mark, "._"));)
        *mark = '-';
    return result;
}

/* A phase is a benchmark of its own. `make` adds an object or an array. */
static cJSON *find_benchmark(const struct dashboard *dashboard, const char *phase,
                             cJSON *(*make)(cJSON *parent, const char *key))
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer key = {0};

    mr_text_repair(&key, mr_runs_title(dashboard->runs).text);
    mr_buffer_puts(&key, phase[0] ? " / " : "");
    mr_text_repair(&key, phase);

    cJSON *found = cJSON_GetObjectItemCaseSensitive(dashboard->root, mr_buffer_text(&key));
    return found ? found : make(dashboard->root, mr_buffer_text(&key));
}

static void add_measure(cJSON *measures, const struct mr_figure *figure,
                        const struct mr_spread *spread)
{
    cJSON *measure = mr_json_object(measures, slug(*figure).text);

    mr_json_number(measure, "value",
                   figure->subject == MR_SUBJECT_SCORE ? spread->mean : round(spread->mean));
    if (spread->count > 1) {
        mr_json_number(measure, "lower_value", spread->min);
        mr_json_number(measure, "upper_value", spread->max);
    }
}

static void add_measure_v0(const struct dashboard *dashboard, const struct mr_figure *figure,
                           const struct mr_spread *spread)
{
    add_measure(find_benchmark(dashboard, figure->phase, mr_json_object), figure, spread);
}

/* A benchmark is a list of variants, each with its parameters. Ours has one, with none. */
static void add_measure_v1(const struct dashboard *dashboard, const struct mr_figure *figure,
                           const struct mr_spread *spread)
{
    cJSON *variants = find_benchmark(dashboard, figure->phase, mr_json_array);

    if (cJSON_GetArraySize(variants) == 0) {
        cJSON *variant = mr_json_object(variants, NULL);

        mr_json_object(variant, "parameters");
        mr_json_object(variant, "measures");
    }
    add_measure(cJSON_GetObjectItem(cJSON_GetArrayItem(variants, 0), "measures"), figure, spread);
}

void mr_output_runs_bencher_v1(struct mr_buffer *out, const struct mr_style *style,
                               const struct mr_runs *runs)
{
    (void)style;
    put_dashboard(out, &(struct dashboard){runs, cJSON_CreateObject(), add_measure_v1});
}

void mr_output_runs_bencher(struct mr_buffer *out, const struct mr_style *style,
                            const struct mr_runs *runs)
{
    (void)style;
    put_dashboard(out, &(struct dashboard){runs, cJSON_CreateObject(), add_measure_v0});
}

/* Rounds to three decimals. The unit is always MiB, since the action compares bare numbers. */
static double mebibytes(double bytes)
{
    return round(bytes / (double)MR_MIB * 1000) / 1000;
}

static void add_entry(const struct dashboard *dashboard, const struct mr_figure *figure,
                      const struct mr_spread *spread)
{
    char text[sizeof(struct mr_phrase) + sizeof(struct mr_figure_name) + 3];

    if (figure->subject == MR_SUBJECT_SCORE || mebibytes(spread->mean) == 0)
        return;

    cJSON *entry = mr_json_object(dashboard->root, NULL);

    (void)snprintf(text, sizeof(text), "%s / %s", mr_runs_title(dashboard->runs).text,
                   mr_figure_name(figure).text);
    mr_json_string(entry, "name", text);
    mr_json_string(entry, "unit", "MiB");
    mr_json_number(entry, "value", mebibytes(spread->mean));
    if (spread->count > 1)
        mr_json_string(entry, "range", mr_phrase("± %.3f", mebibytes(spread->deviation)).text);
    mr_json_string(entry, "extra", mr_count_of(spread->count, "run").text);
}

void mr_output_runs_github(struct mr_buffer *out, const struct mr_style *style,
                           const struct mr_runs *runs)
{
    (void)style;
    put_dashboard(out, &(struct dashboard){runs, cJSON_CreateArray(), add_entry});
}
