/* The tables of a run's sizes: by budget, metric, category, counter, phase and process. */
#include "output/sections/sections.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "analyze/compare/runs.h"
#include "base/clock.h"
#include "base/containers.h"
#include "base/units.h"
#include "output/web/web.h"

#define LENGTH_WIDTH 9
#define PHASE_WIDTH_MAX 24
#define SPARKLINE_WIDTH_MIN 11
#define SPARKLINE_WIDTH_MAX 50

/* Every table has these columns in this order, and then the slope. */
static const enum mr_statistic statistics[] = {MR_MEAN, MR_P95, MR_PEAK, MR_LAST};

/* The subject of a row, and one of its figures. Unlike a budget's, it may be a category's PSS. */
struct size {
    enum mr_metric metric;
    int category; /* -1 for the metric itself */
    enum mr_statistic statistic;
};

static const struct mr_stats *stats_of(const struct mr_report *report, const struct size *size)
{
    static const struct mr_stats zero = {.measured = true, .coverage = 1};
    const struct mr_footprint *footprint = &report->footprint;

    if (size->category < 0)
        return &footprint->metrics[size->metric];
    if (footprint->classified && !footprint->categories[size->category].present)
        return &zero;
    return mr_category_stats(&footprint->categories[size->category], size->metric);
}

static double value_of(const struct mr_report *report, const void *what)
{
    const struct size *size = what;

    return mr_stats_value(stats_of(report, size), size->statistic);
}

/* A lone run that failed still shows how far it got. */
static struct mr_spread spread_of(const struct mr_runs *runs, struct size size)
{
    if (runs->count == 1)
        return (struct mr_spread){.count = 1, .mean = value_of(runs->items, &size)};
    return mr_runs_spread_of(runs, value_of, &size);
}

static void put_slope(struct mr_document *doc, const struct mr_stats *stats)
{
    const struct mr_phrase slope =
        mr_signed_amount(MR_UNIT_BYTES_A_SECOND, stats->measured ? stats->growth : NAN);

    MR_CELL(doc, slope.text, .ink = MR_INK_FAINT);
}

static void put_stats(struct mr_document *doc, const struct mr_stats *stats)
{
    for (size_t i = 0; i < MR_COUNT_OF(statistics); i++) {
        const double bytes = mr_stats_value(stats, statistics[i]);

        mr_cell_size(doc, isnan(bytes) ? MR_ABSENT : (uint64_t)fmin(bytes, 0x1p63));
    }
    put_slope(doc, stats);
}

static void put_spreads(struct mr_document *doc, const struct mr_runs *runs, struct size size)
{
    for (size_t i = 0; i < MR_COUNT_OF(statistics); i++) {
        size.statistic = statistics[i];
        MR_CELL(doc, mr_spread_text(MR_UNIT_BYTES, spread_of(runs, size)).text);
    }
    put_slope(doc, stats_of(runs->items, &size));
}

/* Begins a row with its name, and a note on the run in which the least of it was measured. */
static void begin_size_row(struct mr_document *doc, const struct mr_runs *runs, struct size size)
{
    const struct mr_category_info *category =
        size.category < 0 ? NULL : &mr_categories[size.category];
    struct mr_stats least = {.measured = true, .coverage = 1};

    MR_FOR_EACH(report, runs)
        if (stats_of(report, &size)->measured)
            least.coverage = fmin(least.coverage, stats_of(report, &size)->coverage);
    mr_row(doc, MR_INK_PLAIN);
    MR_CELL(doc, category ? category->name : mr_metrics[size.metric].name, .is_name = true,
            .swatch = category, .note = mr_coverage_note(&least).text);
}

/* Begins the row of a counter, a phase or a process. Only HTML has room for a note. */
static void begin_named_row(struct mr_document *doc, const char *name, const struct mr_stats *stats)
{
    const struct mr_phrase coverage = mr_coverage_note(stats);

    mr_row(doc, MR_INK_PLAIN);
    MR_CELL(doc, name, .is_name = true, .note = mr_doc_pick(doc, NULL, NULL, coverage.text));
}

void mr_section_budgets(struct mr_document *doc, const struct mr_runs *runs)
{
    const struct mr_column columns[] = {
        {MR_NAMES, 0, {NULL, "Budget", "figure"}},
        {MR_FIGURES, 0, {NULL, "Limit", "limit"}},
        {MR_FIGURES, 0, {NULL, runs->count > 1 ? "Worst run" : "Measured", "measured"}},
        {MR_WORDS, 0, {NULL, "Result", ""}},
    };
    struct mr_budgets budgets = {0};

    doc->out->failed |= !mr_runs_worst_budgets(&budgets, runs);
    if (budgets.count == 0)
        return;
    mr_doc_section(doc, "budgets", "Budgets");
    MR_TABLE(doc, columns);
    MR_FOR_EACH(budget, &budgets) {
        const enum mr_unit unit = mr_figure_unit(&budget->figure);

        mr_row(doc, MR_INK_PLAIN);
        MR_CELL(doc, mr_figure_name(&budget->figure).text, .is_name = true);
        mr_cell_amount(doc, unit, budget->limit);
        if (isnan(budget->value))
            MR_CELL(doc, mr_why_unmeasured(runs, &budget->figure).text);
        else
            mr_cell_amount(doc, unit, budget->value);
        MR_CELL(doc, budget->passes ? "passed" : "failed",
                .ink = budget->passes ? MR_INK_GOOD : MR_INK_BAD, .is_bold = !budget->passes,
                .is_badge = true);
        mr_row_end(doc);
    }
    mr_doc_end_section(doc, NULL);
    free(budgets.items);
}

void mr_section_metrics(struct mr_document *doc, const struct mr_runs *runs)
{
    static const struct mr_column columns[] = {
        {MR_NAMES, 0, {NULL, "Metric", "metric"}},
        {MR_PICTURE, 0, {NULL, NULL, ""}}, /* what the metric means */

        {MR_FIGURES, 0, {NULL, "Mean", "mean"}},
        {MR_FIGURES, 0, {NULL, NULL, "p95"}},
        {MR_FIGURES, 0, {NULL, "Peak", "peak"}},
        {MR_FIGURES, 0, {NULL, "Last", "last"}},
        {MR_FIGURES, 0, {NULL, NULL, "slope"}},
    };
    const enum mr_metric headline = mr_headline_metric_of_runs(runs);

    mr_doc_section(doc, "metrics", "Metrics");
    MR_TABLE(doc, columns);
    for (int row = 0; row < MR_METRIC_COUNT; row++) {
        const struct size size = {mr_metric_in_row(headline, row), -1, MR_MEAN};
        bool shown = false;

        MR_FOR_EACH(report, runs)
            shown |= mr_metric_has_row(&report->footprint, size.metric);
        if (!shown)
            continue;
        begin_size_row(doc, runs, size);
        MR_CELL(doc, mr_metrics[size.metric].help, .ink = MR_INK_FAINT);
        put_spreads(doc, runs, size);
        mr_row_end(doc);
    }
    mr_doc_end_section(doc, mr_tree_note(runs->items).text);
}

static void put_category(struct mr_document *doc, const struct mr_runs *runs, struct size size)
{
    const struct mr_footprint *footprint = &runs->items->footprint;
    const struct mr_chart_sample mix = mr_web_mix(footprint, size.metric);
    struct mr_chart_sample alone = {0};

    alone.categories[size.category] = mix.categories[size.category];
    begin_size_row(doc, runs, size);
    if (MR_CELL(doc, ""))
        mr_web_bar(doc->out, &alone, mix.total);
    MR_CELL(doc, mr_share(mix.categories[size.category], mix.total).text);
    put_spreads(doc, runs, size);
    mr_cell_amount(doc, MR_UNIT_BYTES,
                   mr_stats_value(&footprint->categories[size.category].swap, MR_MEAN));
    mr_row_end(doc);
}

static void put_null_category(struct mr_document *doc, const struct mr_category_info *category)
{
    mr_row(doc, MR_INK_PLAIN);
    MR_CELL(doc, category->name, .is_name = true, .swatch = category);
    MR_CELL(doc, "not measured; a warning says why", .ink = MR_INK_FAINT);
    MR_CELL(doc, "");
    MR_CELL(doc, mr_doc_pick(doc, NULL, "not measured", "-"));
    while (doc->next_column < doc->column_count)
        MR_CELL(doc, "-");
    mr_row_end(doc);
}

void mr_section_categories(struct mr_document *doc, const struct mr_runs *runs)
{
    const enum mr_metric headline = mr_headline_metric_of_runs(runs);
    const struct mr_footprint *first = &runs->items->footprint;
    const struct mr_column columns[] = {
        {MR_NAMES, 0, {NULL, "Category", "category"}},
        {MR_PICTURE, 0, {NULL, NULL, ""}},
        {MR_FIGURES, 0, {NULL, NULL, "share"}},
        {MR_FIGURES, 0, {NULL, headline == MR_PSS ? "Mean PSS" : "Mean", "mean"}},
        {MR_FIGURES, 0, {NULL, NULL, "p95"}},
        {MR_FIGURES, 0, {NULL, "Peak", "peak"}},
        {MR_FIGURES, 0, {NULL, "Last", "last"}},
        {MR_FIGURES, 0, {NULL, NULL, "slope"}},
        {MR_FIGURES, 0, {NULL, NULL, "mean swap"}},
    };
    /* HTML has a column for swap, so it also lists a category that has nothing resident. */
    const bool lists_all = doc->markup == MR_HTML && first->classified;
    enum mr_category order[MR_CATEGORY_COUNT];
    uint64_t sizes[MR_CATEGORY_COUNT];

    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        const double mean = spread_of(runs, (struct size){headline, i, MR_MEAN}).mean;

        sizes[i] = mean > 0 ? (uint64_t)fmin(ceil(mean), 0x1p63) : 0;
    }
    mr_category_rank(order, sizes);
    if (sizes[order[0]] == 0 && !lists_all)
        return;
    mr_doc_section(doc, "categories", mr_phrase("%s by category", mr_metric_title(headline)).text);
    MR_TABLE(doc, columns);
    for (size_t row = 0; row < MR_CATEGORY_COUNT; row++) {
        const enum mr_category i = order[row];
        bool null = false;

        MR_FOR_EACH(report, runs)
            null |= mr_category_is_null(&report->footprint.categories[i]);
        if (null && sizes[i] == 0)
            put_null_category(doc, &mr_categories[i]);
        else if (sizes[i] > 0 || (lists_all && first->categories[i].present))
            put_category(doc, runs, (struct size){headline, (int)i, MR_MEAN});
    }
    mr_doc_end_section(doc, "The slope is that of a line through the whole run, warm-up included.");
}

void mr_section_counters(struct mr_document *doc, const struct mr_report *report)
{
    static const struct mr_column columns[] = {
        {MR_NAMES, 0, {NULL, NULL, "counter"}}, {MR_FIGURES, 0, {NULL, NULL, "mean"}},
        {MR_FIGURES, 0, {NULL, NULL, "p95"}},   {MR_FIGURES, 0, {NULL, NULL, "peak"}},
        {MR_FIGURES, 0, {NULL, NULL, "last"}},  {MR_FIGURES, 0, {NULL, NULL, "slope"}},
    };
    const struct mr_phrase live =
        isnan(mr_report_figure(report, &MR_LIVE_HEAP_FIGURE))
            ? (struct mr_phrase){""}
            : mr_phrase(" The last heap_live is after %s.", mr_basis_text(report->footprint.basis));
    size_t rows = 0;

    MR_FOR_EACH(counter, &report->counters) {
        if (!counter->stats.measured || counter->stats.peak == 0 || strchr(counter->name, '.'))
            continue;
        if (rows++ == 0) {
            mr_doc_section(doc, "counters", "Counters");
            MR_TABLE(doc, columns);
        }
        begin_named_row(doc, counter->name, &counter->stats);
        put_stats(doc, &counter->stats);
        mr_row_end(doc);
    }
    if (rows > 0)
        mr_doc_end_section(
            doc, mr_phrase("These bytes need not be resident%s.%s",
                           report->most_processes > 1 ? ", and are summed over the processes" : "",
                           live.text)
                     .text);
}

/* A narrow terminal loses the sparkline, then `last`, then `peak`. */
static void begin_phases(struct mr_document *doc, const struct mr_phases *phases,
                         enum mr_metric headline)
{
    const bool pss = headline == MR_PSS;
    int room = doc->style.columns - LENGTH_WIDTH - MR_SIZE_WIDTH, name = mr_style_width("phase");

    MR_FOR_EACH(phase, phases)
        name = MR_MAX(name, mr_style_width(phase->name));
    name = MR_MIN(name, MR_MIN(PHASE_WIDTH_MAX, MR_MAX(room, 1)));
    room -= name;

    const int peak = mr_table_fit(&room, MR_SIZE_WIDTH), last = mr_table_fit(&room, MR_SIZE_WIDTH);
    const struct mr_column columns[] = {
        {MR_NAMES, name, {"phase", "Phase", "phase"}},
        {MR_PICTURE, 0, {NULL, NULL, ""}},
        {MR_FIGURES, 0, {NULL, NULL, "from"}},
        {MR_FIGURES, LENGTH_WIDTH, {"length", NULL, "for"}},
        {MR_FIGURES, MR_SIZE_WIDTH, {pss ? "mean PSS" : "mean RSS", NULL, "mean"}},
        {MR_FIGURES, 0, {NULL, NULL, "p95"}},
        {MR_FIGURES, peak, {"peak", NULL, "peak"}},
        {MR_FIGURES, last, {"last", NULL, "last"}},
        {MR_FIGURES, 0, {NULL, NULL, "slope"}},
        {MR_FIGURES, 0, {NULL, pss ? "`pss.mean`" : "`rss.mean`"}},
        {MR_FIGURES, 0, {NULL, pss ? "`pss.peak`" : "`rss.peak`"}},
        {MR_FIGURES, 0, {NULL, "`anon_swap.mean`"}},
        {MR_PICTURE,
         room >= SPARKLINE_WIDTH_MIN ? MR_MIN(room, SPARKLINE_WIDTH_MAX) : 0,
         {"over time"}},
    };

    mr_doc_section(doc, "phases", pss ? "PSS by phase" : "RSS by phase");
    MR_TABLE(doc, columns);
}

/* Writes a phase's figure as a budget would judge it. */
static void put_phase_figure(struct mr_document *doc, const struct mr_runs *runs, const char *phase,
                             enum mr_metric metric, enum mr_statistic statistic)
{
    const struct mr_figure figure = mr_figure_of(phase, MR_SUBJECT_METRIC, (int)metric, statistic);

    MR_CELL(doc, mr_runs_figure_text(runs, &figure).text);
}

void mr_section_phases(struct mr_document *doc, const struct mr_runs *runs)
{
    const struct mr_phases *phases = &runs->items->phases;
    const enum mr_metric headline = mr_headline_metric_of_runs(runs);
    double largest = 0;

    if (phases->count == 0)
        return;
    MR_FOR_EACH(phase, phases)
        largest = fmax(largest, mr_web_mix(&phase->footprint, headline).total);
    begin_phases(doc, phases, headline);
    MR_FOR_EACH(phase, phases) {
        const struct mr_stats *stats = &phase->footprint.metrics[headline];
        const struct mr_chart_sample mix = mr_web_mix(&phase->footprint, headline);

        begin_named_row(doc, phase->name, stats);
        if (MR_CELL(doc, ""))
            mr_web_bar(doc->out, &mix, largest);
        MR_CELL(doc, mr_units_duration(phase->start).text);
        MR_CELL(doc, mr_units_duration(phase->duration).text);
        put_stats(doc, stats);
        put_phase_figure(doc, runs, phase->name, headline, MR_MEAN);
        put_phase_figure(doc, runs, phase->name, headline, MR_PEAK);
        put_phase_figure(doc, runs, phase->name, MR_ANON_SWAP, MR_MEAN);
        mr_cell_sparkline(doc, &phase->footprint.timelines[headline]);
        mr_row_end(doc);
        if (doc->markup == MR_TEXT && mr_partial_percent(stats) >= 0)
            mr_doc_indented(doc, MR_INK_WARNING, mr_coverage_note(stats).text);
    }
    mr_doc_end_section(doc, NULL);
}

/* Text has no column for the pid. */
static struct mr_phrase name_of(const struct mr_document *doc,
                                const struct mr_process_report *process)
{
    if (doc->markup == MR_TEXT)
        return mr_phrase("%d %s", (int)process->pid, process->name);
    return mr_phrase("%s", process->name);
}

/* A narrow terminal loses the length, then the share, then `peak`. */
static void begin_processes(struct mr_document *doc, const struct mr_top_processes *top)
{
    const bool pss = top->metric == MR_PSS;
    const char *title = pss ? "PSS by process" : "RSS by process";
    int name = MR_CATEGORY_WIDTH;

    for (size_t i = 0; i < top->count; i++)
        name = MR_MAX(name, mr_style_width(name_of(doc, top->items[i].process).text));
    name = MR_MIN(name, MR_MAX(doc->style.columns / 3, MR_CATEGORY_WIDTH));

    const int room = doc->style.columns - name - 2 * MR_SIZE_WIDTH;
    const struct mr_column columns[] = {
        {MR_NAMES, name, {title, "Process", "process"}},
        {MR_FIGURES, 0, {NULL, "PID"}},
        {MR_PICTURE, 0, {NULL, NULL, ""}},
        {MR_FIGURES, 0, {NULL, NULL, "area"}},
        {MR_FIGURES, MR_SIZE_WIDTH, {"mean", pss ? "Mean PSS" : "Mean RSS", "mean"}},
        {MR_FIGURES, 0, {NULL, NULL, "p95"}},
        {MR_FIGURES, room >= 0 ? MR_SIZE_WIDTH : 0, {"peak", "Peak", "peak"}},
        {MR_FIGURES, 0, {NULL, NULL, "last"}},
        {MR_FIGURES, 0, {NULL, NULL, "slope"}},
        {MR_FIGURES, 0, {NULL, NULL, pss ? "mean RSS" : NULL}},
        {MR_FIGURES, room >= MR_SHARE_WIDTH + LENGTH_WIDTH ? LENGTH_WIDTH : 0, {"length"}},
        {MR_FIGURES, 0, {NULL, "Share"}},
        {MR_FIGURES, room >= MR_SHARE_WIDTH ? MR_SHARE_WIDTH : 0, {"share"}},
    };

    mr_doc_section(doc, "processes", title);
    MR_TABLE(doc, columns);
}

static void put_process(struct mr_document *doc, const struct mr_top_process *item, double area)
{
    const struct mr_stats *stats = item->stats;
    const int pid = (int)item->process->pid;
    /* The area divided by the mean is the time for which the process was measured. */
    const double length = fmin(item->area / fmax((double)stats->mean, 1) * MR_SECOND, 0x1p62);

    begin_named_row(doc, name_of(doc, item->process).text, stats);
    MR_CELL(doc, mr_phrase("%d", pid).text);
    MR_CELL(doc, mr_phrase("pid %d", pid).text, .ink = MR_INK_FAINT);
    mr_cell_amount(doc, MR_UNIT_BYTE_SECONDS, stats->measured ? stats->area : NAN);
    put_stats(doc, stats);
    mr_cell_amount(doc, MR_UNIT_BYTES, mr_stats_value(&item->process->rss, MR_MEAN));
    MR_CELL(doc, stats->measured ? mr_units_duration((int64_t)length).text : "-");
    MR_CELL(doc,
            stats->measured ? mr_phrase("%.1f%%", 100 * item->area / fmax(area, 1)).text : "-");
    MR_CELL(doc, stats->measured ? mr_share(item->area, area).text : "");
    mr_row_end(doc);
}

void mr_section_processes(struct mr_document *doc, const struct mr_report *report)
{
    static const size_t rows_max[MR_MARKUP_COUNT] = {6, 10, MR_TOP_PROCESSES_MAX};
    const struct mr_top_processes top = mr_top_processes(report, rows_max[doc->markup]);
    double listed = 0;

    if (top.count == 0 || (report->most_processes <= 1 && doc->markup != MR_HTML))
        return;
    begin_processes(doc, &top);
    for (size_t i = 0; i < top.count; i++) {
        put_process(doc, &top.items[i], top.area);
        listed += top.items[i].area;
    }
    if (top.others > 0) {
        mr_row(doc, MR_INK_FAINT);
        MR_CELL(doc, mr_phrase("%" PRIu64 " more", top.others).text);
        mr_row_skip(doc, doc->column_count - 2);
        MR_CELL(doc, mr_share(fmax(round(top.area - listed), 0), top.area).text);
        mr_row_end(doc);
    }

    const struct mr_phrase note =
        mr_phrase("%zu of %" PRIu64 " processes, the largest area first, each over its own life.",
                  top.count, top.count + top.others);

    mr_doc_end_section(doc, report->processes.count > 1 ? note.text : NULL);
}
