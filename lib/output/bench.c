#include "output/bench.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>

#include "analyze/compare/extras.h"
#include "analyze/headline.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/units.h"
#include "output/cells.h"
#include "output/digest.h"
#include "output/json.h"

#define NAME_COLUMNS 22
#define CELLS 4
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

/* The figures that a summary has */

struct summary {
    const struct mr_runs *runs;
    void (*add)(const struct summary *summary, const char *name, enum mr_unit unit,
                const struct mr_spread *spread);
    size_t categories_max, phases_max;
    bool leads_with_pss; /* in the phases and the categories too */
    cJSON *json;
    struct mr_buffer *text;
    const struct mr_style *style;
};

static const struct mr_figure main_figures[] = {
    {.index = MR_RSS, .statistic = MR_MEAN},
    {.index = MR_RSS, .statistic = MR_PEAK},
    {.index = MR_PSS, .statistic = MR_MEAN},
    {.index = MR_ANON_SWAP, .statistic = MR_MEAN},
};

static void offer(const struct summary *summary, const struct mr_figure *figure)
{
    struct mr_spread spread = mr_runs_spread(summary->runs, figure);

    if (spread.count > 0)
        summary->add(summary, mr_figure_name(figure).text, mr_figure_unit(figure), &spread);
}

static void offer_categories(const struct summary *summary)
{
    struct mr_spread spreads[MR_CATEGORY_COUNT];
    uint64_t sizes[MR_CATEGORY_COUNT];
    enum mr_category order[MR_CATEGORY_COUNT];

    for (enum mr_category i = 0; i < MR_CATEGORY_COUNT; i++) {
        const struct mr_figure figure = mr_digest_figure("", MR_SUBJECT_CATEGORY, (int)i, MR_MEAN);

        spreads[i] = summary->leads_with_pss ? mr_runs_category_pss(summary->runs, i)
                                             : mr_runs_spread(summary->runs, &figure);
        sizes[i] = spreads[i].count > 0 ? (uint64_t)spreads[i].mean : 0;
    }
    mr_category_rank(order, sizes);
    for (size_t i = 0; i < summary->categories_max && sizes[order[i]] > 0; i++) {
        char name[64];

        (void)snprintf(name, sizeof(name), "%s%s", mr_categories[order[i]].name,
                       summary->leads_with_pss ? " (pss)" : ".mean");
        summary->add(summary, name, MR_UNIT_BYTES, &spreads[order[i]]);
    }
}

static void summarise(const struct summary *summary)
{
    if (summary->runs->count == 0)
        return;

    const struct mr_phases *phases = &summary->runs->items[0].phases;
    const struct mr_figure lead = {.index = summary->leads_with_pss ? MR_PSS : MR_RSS};

    offer(summary, &lead);
    for (size_t i = 0; i < MR_COUNT_OF(main_figures); i++) {
        if (!mr_figure_equals(&main_figures[i], &lead))
            offer(summary, &main_figures[i]);
    }
    for (int i = 0; i < MR_METRIC_COUNT; i++) {
        const struct mr_figure figure = {.index = i, .statistic = MR_MEAN};

        if (mr_metrics[i].hidden_if_zero && mr_runs_spread(summary->runs, &figure).max > 0)
            offer(summary, &figure);
    }
    for (size_t i = 0; i < MR_MIN(phases->count, summary->phases_max); i++) {
        struct mr_figure figure = lead;

        (void)snprintf(figure.phase, sizeof(figure.phase), "%s", phases->items[i].name);
        offer(summary, &figure);
    }
    offer_categories(summary);
    for (enum mr_extra i = 0; i < MR_EXTRA_COUNT; i++) {
        const struct mr_spread spread = mr_extra_spread(summary->runs, i);

        if (spread.count > 0)
            summary->add(summary, mr_extra_names[i], MR_UNIT_BYTES, &spread);
    }
    offer(summary, &(struct mr_figure){.subject = MR_SUBJECT_SCORE});
}

/* Text */

static void put_row(struct mr_buffer *out, const struct mr_style *style, enum mr_ink ink,
                    const char *name, const char *const cells[CELLS])
{
    int room = (style->columns - 2 - NAME_COLUMNS) / MR_SIZE_COLUMNS;

    mr_buffer_puts(out, "  ");
    mr_style_cell(out, style, ink, -NAME_COLUMNS, name);
    for (int i = 0; i < CELLS && (i == 0 || i < room); i++)
        mr_style_cell(out, style, ink, MR_SIZE_COLUMNS, cells[i]);
    mr_style_end_line(out);
}

static void add_text_row(const struct summary *summary, const char *name, enum mr_unit unit,
                         const struct mr_spread *spread)
{
    const struct mr_amount texts[] = {
        mr_amount(unit, spread->mean, false),
        mr_amount(unit, spread->deviation, false),
        mr_amount(unit, spread->min, false),
        mr_amount(unit, spread->max, false),
    };
    const char *const cells[] = {texts[0].text, texts[1].text, texts[2].text, texts[3].text};

    put_row(summary->text, summary->style, MR_INK_PLAIN, name, cells);
}

static void put_facts(struct mr_buffer *out, const struct mr_style *style,
                      const struct mr_runs *runs)
{
    int64_t duration = 0, ready = 0, ready_count = 0;
    char count[24];
    int column = 0;

    MR_FOR_EACH(run, runs) {
        duration += run->duration;
        ready += run->first_response.seen ? run->first_response.time : 0;
        ready_count += run->first_response.seen;
    }
    (void)snprintf(count, sizeof(count), "%zu", runs->count);
    mr_buffer_puts(out, "  ");
    mr_style_fact(out, style, &column, "runs", count);
    if (runs->count > 0)
        mr_style_fact(out, style, &column, "mean duration",
                      mr_units_duration(duration / (int64_t)runs->count).text);
    if (ready_count > 0)
        mr_style_fact(out, style, &column, "first response",
                      mr_units_duration(ready / ready_count).text);
    mr_style_end_line(out);
}

/* Every run has the same budgets, in the same order. */
static void put_budget(struct mr_buffer *out, const struct mr_style *style,
                       const struct mr_runs *runs, size_t index)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer line = {0};
    const struct mr_budget *budget = &runs->items[0].budgets.items[index];
    struct mr_spread spread = mr_runs_spread(runs, &budget->figure);
    size_t passed = 0, unmeasured = 0;

    MR_FOR_EACH(run, runs) {
        passed += index < run->budgets.count && run->budgets.items[index].passes;
        unmeasured += index < run->budgets.count && isnan(run->budgets.items[index].value);
    }
    mr_buffer_printf(&line, "budget %s at most %s: ", mr_figure_name(&budget->figure).text,
                     mr_digest_value(&budget->figure, budget->limit).text);
    if (passed == runs->count)
        mr_buffer_puts(&line, "met");
    else if (unmeasured > 0)
        mr_buffer_printf(&line, "not measured in %zu of %zu runs", unmeasured, runs->count);
    else
        mr_buffer_printf(&line, "not met in %zu of %zu runs", runs->count - passed, runs->count);
    if (spread.count > 0)
        mr_buffer_printf(&line, " (largest: %s)",
                         mr_digest_value(&budget->figure, spread.max).text);
    mr_buffer_puts(out, "  ");
    mr_style_wrap(out, style, passed == runs->count ? MR_INK_GOOD : MR_INK_BAD, 2,
                  mr_buffer_text(&line));
}

void mr_output_bench_text(struct mr_buffer *out, const struct mr_style *style,
                          const struct mr_bench *bench, size_t number)
{
    static const char *const headings[] = {"mean", "deviation", "min", "max"};
    const struct mr_runs *runs = &bench->runs;
    char title[32];

    (void)snprintf(title, sizeof(title), "Benchmark %zu: ", number);
    mr_style_put(out, style, MR_INK_BOLD, title);
    mr_style_put(out, style, MR_INK_PLAIN, runs->name);
    mr_style_end_line(out);
    put_facts(out, style, runs);
    if (runs->count == 0)
        return;
    if (mr_runs_spread(runs, &main_figures[0]).count > 0)
        put_row(out, style, MR_INK_FAINT, "", headings);
    summarise(&(struct summary){
        .runs = runs,
        .add = add_text_row,
        .categories_max = TEXT_CATEGORIES_MAX,
        .phases_max = TEXT_PHASES_MAX,
        .leads_with_pss = mr_headline_metric_of_runs(runs) == MR_PSS,
        .text = out,
        .style = style,
    });
    for (size_t i = 0; i < runs->items[0].budgets.count; i++)
        put_budget(out, style, runs, i);
}

/* JSON */

static void add_json_row(const struct summary *summary, const char *name, enum mr_unit unit,
                         const struct mr_spread *spread)
{
    cJSON *object = mr_json_object(summary->json, NULL);

    mr_json_string(object, "name", name);
    mr_json_integer(object, "count", (int64_t)spread->count);
    mr_output_json_amount(object, "mean", unit, spread->mean);
    mr_output_json_amount(object, "deviation", unit, spread->deviation);
    mr_output_json_amount(object, "min", unit, spread->min);
    mr_output_json_amount(object, "max", unit, spread->max);
}

/* As they were written: a report that has been read back holds only what comparisons need. */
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
    mr_json_bool(root, "complete", bench->complete);
    summarise(&(struct summary){
        .runs = &bench->runs,
        .add = add_json_row,
        .categories_max = MR_CATEGORY_COUNT,
        .phases_max = MR_PHASES_MAX,
        .json = mr_json_array(root, "summary"),
    });
    if (!add_reports(root, &bench->reports))
        mr_json_freep(&root);
    return mr_output_json_finish(out, root, &bench->warnings);
}
