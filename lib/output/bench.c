/* The result of `bench`: the spread of each main figure over repeated runs. */
#include "output/commands.h"

#include <errno.h>
#include <math.h>

#include "analyze/compare/runs.h"
#include "base/containers.h"
#include "base/units.h"
#include "output/formats/json.h"
#include "output/sections/sections.h"

#define NAME_WIDTH 24
#define TEXT_CATEGORIES_MAX 6
#define TEXT_PHASES_MAX 4

int mr_bench_add(struct mr_bench *bench, struct mr_report *report, const char *json)
{
    struct mr_report *kept = MR_PUSH(&bench->runs);

    if (!kept)
        return -ENOMEM;
    *kept = *report;
    *report = (struct mr_report){0};
    mr_warnings_merge(&bench->warnings, &kept->warnings);
    mr_buffer_printf(&bench->reports, "%s%s", bench->runs.count > 1 ? "," : "", json);
    return bench->reports.failed ? -ENOMEM : 0;
}

void mr_bench_free(struct mr_bench *bench)
{
    mr_runs_free(&bench->runs);
    mr_buffer_free(&bench->reports);
    mr_warnings_free(&bench->warnings);
}

/* The rows of a summary go to `doc` if that is set, and else to `json`. */
struct summary {
    const struct mr_runs *runs;
    size_t categories_max, phases_max;
    enum mr_metric headline; /* The rows of phases and categories are in this metric. */
    struct mr_document *doc;
    cJSON *json;
};

/* A figure that no run has gets no row. */
static void add_row(const struct summary *summary, const char *name, enum mr_unit unit,
                    struct mr_spread spread)
{
    static const char *const keys[] = {"mean", "deviation", "min", "max"};
    const double values[] = {spread.mean, spread.deviation, spread.min, spread.max};

    if (spread.count == 0)
        return;
    if (summary->doc) {
        mr_row(summary->doc, MR_INK_PLAIN);
        MR_CELL(summary->doc, name, .indent = 2);
        for (size_t i = 0; i < MR_COUNT_OF(values); i++)
            mr_cell_amount(summary->doc, unit, values[i]);
        mr_row_end(summary->doc);
        return;
    }

    cJSON *object = mr_json_object(summary->json, NULL);

    mr_json_string(object, "name", name);
    mr_json_integer(object, "count", (int64_t)spread.count);
    for (size_t i = 0; i < MR_COUNT_OF(values); i++)
        mr_output_json_amount(object, keys[i], unit, values[i]);
}

static void add_figure(const struct summary *summary, struct mr_figure figure)
{
    add_row(summary, mr_figure_name(&figure).text, mr_figure_unit(&figure),
            mr_runs_spread(summary->runs, &figure));
}

static void add_categories(const struct summary *summary)
{
    const bool pss = summary->headline == MR_PSS;
    struct mr_spread spreads[MR_CATEGORY_COUNT];
    uint64_t sizes[MR_CATEGORY_COUNT];
    enum mr_category order[MR_CATEGORY_COUNT];

    for (enum mr_category i = 0; i < MR_CATEGORY_COUNT; i++) {
        const struct mr_figure figure = mr_figure_of("", MR_SUBJECT_CATEGORY, (int)i, MR_MEAN);

        spreads[i] =
            pss ? mr_runs_category_pss(summary->runs, i) : mr_runs_spread(summary->runs, &figure);
        sizes[i] = spreads[i].count > 0 ? (uint64_t)spreads[i].mean : 0;
    }
    mr_category_rank(order, sizes);
    for (size_t i = 0; i < summary->categories_max && sizes[order[i]] > 0; i++)
        add_row(summary,
                mr_phrase("%s%s", mr_categories[order[i]].name, pss ? " (pss)" : ".mean").text,
                MR_UNIT_BYTES, spreads[order[i]]);
}

/* The metrics are RSS, PSS and those that `compare` gates on, and the rare ones that a run had. */
static bool has_row(enum mr_metric metric, struct mr_spread spread)
{
    return mr_metrics[metric].hidden_if_zero
               ? spread.max > 0
               : metric == MR_PSS || mr_metrics[metric].gate != MR_GATE_NONE;
}

static void add_first_response(const struct summary *summary)
{
    for (int row = 0; row < MR_METRIC_COUNT; row++) {
        const enum mr_metric i = mr_metric_in_row(summary->headline, row);
        const struct mr_spread spread = mr_runs_first_response(summary->runs, i);

        if (has_row(i, spread))
            add_row(summary, mr_phrase("%s at ready", mr_metrics[i].name).text, MR_UNIT_BYTES,
                    spread);
    }
}

static void add_rows(const struct summary *summary)
{
    const struct mr_phases *phases = &summary->runs->items[0].phases;

    for (int row = 0; row < MR_METRIC_COUNT; row++) {
        const enum mr_metric i = mr_metric_in_row(summary->headline, row);
        const struct mr_figure mean = mr_figure_of("", MR_SUBJECT_METRIC, (int)i, MR_MEAN);

        if (has_row(i, mr_runs_spread(summary->runs, &mean)))
            add_figure(summary, mean);
        if (mr_metrics[i].gate == MR_GATE_MEAN_AND_PEAK)
            add_figure(summary, mr_figure_of("", MR_SUBJECT_METRIC, (int)i, MR_PEAK));
    }
    add_figure(summary, MR_LIVE_HEAP_FIGURE);
    add_figure(summary, MR_MALLOC_IN_USE_FIGURE);
    add_first_response(summary);
    for (size_t i = 0; i < MR_MIN(phases->count, summary->phases_max); i++)
        add_figure(summary, mr_figure_of(phases->items[i].name, MR_SUBJECT_METRIC,
                                         (int)summary->headline, MR_MEAN));
    add_categories(summary);
    for (enum mr_extra i = 0; i < MR_EXTRA_COUNT; i++)
        add_row(summary, mr_extra_names[i], MR_UNIT_BYTES, mr_extra_spread(summary->runs, i));
    add_figure(summary, (struct mr_figure){.subject = MR_SUBJECT_SCORE});
}

/* Text */

static void put_facts(struct mr_document *doc, const struct mr_runs *runs)
{
    int64_t duration = 0, ready = 0, ready_count = 0;

    MR_FOR_EACH(run, runs) {
        duration += run->duration;
        ready += run->first_response.seen ? run->first_response.time : 0;
        ready_count += run->first_response.seen;
    }
    mr_buffer_puts(doc->out, "  ");
    mr_doc_fact(doc, "runs", mr_phrase("%zu", runs->count).text);
    if (runs->count > 0)
        mr_doc_fact(doc, "mean duration", mr_units_duration(duration / (int64_t)runs->count).text);
    if (ready_count > 0)
        mr_doc_fact(doc, "first response", mr_units_duration(ready / ready_count).text);
    mr_doc_end_facts(doc);
}

/* Every run has the same budgets, in the same order. */
static void put_budget(struct mr_document *doc, const struct mr_runs *runs, size_t index)
{
    const struct mr_budget *budget = &runs->items[0].budgets.items[index];
    const enum mr_unit unit = mr_figure_unit(&budget->figure);
    const struct mr_spread spread = mr_runs_spread(runs, &budget->figure);
    struct mr_phrase result = {"met"};
    size_t passed = 0, unmeasured = 0;

    MR_FOR_EACH(run, runs) {
        passed += index < run->budgets.count && run->budgets.items[index].passes;
        unmeasured += index < run->budgets.count && isnan(run->budgets.items[index].value);
    }
    if (passed < runs->count)
        result = unmeasured > 0
                     ? mr_phrase("not measured in %zu of %zu runs", unmeasured, runs->count)
                     : mr_phrase("not met in %zu of %zu runs", runs->count - passed, runs->count);
    if (spread.count > 0)
        result = mr_phrase("%s (largest: %s)", result.text, mr_amount(unit, spread.max).text);
    result = mr_phrase("budget %s at most %s: %s", mr_figure_name(&budget->figure).text,
                       mr_amount(unit, budget->limit).text, result.text);
    mr_doc_indented(doc, passed == runs->count ? MR_INK_GOOD : MR_INK_BAD, result.text);
}

void mr_output_bench_text(struct mr_buffer *out, const struct mr_style *style,
                          const struct mr_bench *bench, size_t number)
{
    const struct mr_runs *runs = &bench->runs;
    struct mr_document doc = {.out = out, .style = *style};
    const int fitting = (style->columns - NAME_WIDTH) / MR_SIZE_WIDTH;
    const struct mr_column columns[] = {
        {MR_NAMES, NAME_WIDTH, {""}},
        {MR_FIGURES, MR_SIZE_WIDTH, {"mean"}},
        {MR_FIGURES, fitting > 1 ? MR_SIZE_WIDTH : 0, {"deviation"}},
        {MR_FIGURES, fitting > 2 ? MR_SIZE_WIDTH : 0, {"min"}},
        {MR_FIGURES, fitting > 3 ? MR_SIZE_WIDTH : 0, {"max"}},
    };

    mr_style_put(out, style, MR_INK_BOLD, mr_phrase("Benchmark %zu: ", number).text);
    mr_style_put(out, style, MR_INK_PLAIN, runs->name);
    mr_style_end_line(out);
    put_facts(&doc, runs);
    if (runs->count == 0)
        return;
    mr_table_set_columns(&doc, columns, MR_COUNT_OF(columns));
    if (mr_runs_spread(runs, &(struct mr_figure){.index = MR_RSS, .statistic = MR_MEAN}).count > 0)
        mr_table_heading(&doc);
    add_rows(&(struct summary){runs, TEXT_CATEGORIES_MAX, TEXT_PHASES_MAX,
                               mr_headline_metric_of_runs(runs), .doc = &doc});
    for (size_t i = 0; i < runs->items[0].budgets.count; i++)
        put_budget(&doc, runs, i);
    mr_section_findings(&doc, mr_runs_findings(runs));
}

/* JSON */

/* Adds the reports' own text, since a report that was read back has only what comparisons need. */
static bool add_reports(cJSON *root, const struct mr_buffer *reports)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer list = {0};

    mr_buffer_puts(&list, "[");
    for (const char *next = mr_buffer_text(reports); *next; next++) {
        if (*next != '\n')
            mr_buffer_append(&list, next, 1);
        else if (next[1] != ',' && next[1] != '\0')
            mr_buffer_puts(&list, "\n\t\t");
    }
    mr_buffer_puts(&list, "]");
    return !list.failed && cJSON_AddRawToObject(root, "runs", list.data);
}

int mr_output_bench_json(struct mr_buffer *out, const struct mr_bench *bench)
{
    cJSON *root = mr_output_json_begin("memrecorder.bench/1");

    mr_json_string(root, "name", bench->runs.name);
    mr_json_string(root, "command", bench->command);
    mr_json_integer(root, "warmup_runs", (int64_t)bench->warmup_runs);
    mr_json_integer_if(root, "max_runs", bench->runs.max_runs > 0, (int64_t)bench->runs.max_runs);
    mr_json_bool(root, "complete", bench->complete);

    cJSON *rows = mr_json_array(root, "summary");

    if (bench->runs.count > 0)
        add_rows(&(struct summary){&bench->runs, MR_CATEGORY_COUNT, MR_PHASES_MAX, MR_RSS,
                                   .json = rows});
    if (!add_reports(root, &bench->reports))
        mr_json_freep(&root);
    return mr_output_json_finish(out, root, &bench->warnings);
}
