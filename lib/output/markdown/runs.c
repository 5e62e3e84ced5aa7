#include <inttypes.h>
#include <math.h>

#include "analyze/compare/extras.h"
#include "analyze/headline.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/units.h"
#include "model/unknown.h"
#include "output/allocations.h"
#include "output/digest.h"
#include "output/markdown.h"
#include "output/markdown/markup.h"
#include "output/rounds.h"

#define PROCESS_ROWS_MAX 10

/* A lone run that failed still shows how far it got. */
static struct mr_spread spread_of(const struct mr_runs *runs, struct mr_figure figure)
{
    if (runs->count == 1)
        return (struct mr_spread){.count = 1, .mean = mr_report_figure(runs->items, &figure)};
    return mr_runs_spread(runs, &figure);
}

static void put_figure(struct mr_buffer *out, const struct mr_runs *runs, struct mr_figure figure)
{
    const struct mr_spread spread = spread_of(runs, figure);

    mr_markdown_spread_cell(out, &figure, &spread);
}

/* One figure of a row of sizes. Unlike a budget's, it may be a category's PSS. */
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
    const struct mr_stats *stats = stats_of(report, size);
    const uint64_t bytes = size->statistic == MR_MEAN   ? stats->mean
                           : size->statistic == MR_PEAK ? stats->peak
                                                        : stats->last;

    return stats->measured && bytes != MR_ABSENT ? (double)bytes : NAN;
}

static struct mr_spread spread_of_size(const struct mr_runs *runs, struct size size)
{
    if (runs->count == 1)
        return (struct mr_spread){.count = 1, .mean = value_of(runs->items, &size)};
    return mr_runs_spread_of(runs, value_of, &size);
}

static void put_sizes(struct mr_buffer *out, const struct mr_runs *runs, const char *name,
                      struct size size)
{
    static const enum mr_statistic statistics[] = {MR_MEAN, MR_PEAK, MR_LAST};
    const struct mr_figure any_size = mr_digest_figure("", MR_SUBJECT_METRIC, MR_RSS, MR_MEAN);
    struct mr_stats least = {.measured = true, .coverage = 1};

    MR_FOR_EACH(report, runs)
        if (stats_of(report, &size)->measured)
            least.coverage = fmin(least.coverage, stats_of(report, &size)->coverage);

    const struct mr_phrase coverage = mr_digest_coverage(&least);

    mr_buffer_puts(out, "| ");
    mr_markdown_name(out, name);
    if (coverage.text[0])
        mr_buffer_printf(out, " (%s)", coverage.text);
    mr_buffer_puts(out, " |");
    for (size_t i = 0; i < MR_COUNT_OF(statistics); i++) {
        size.statistic = statistics[i];

        const struct mr_spread spread = spread_of_size(runs, size);

        mr_markdown_spread_cell(out, &any_size, &spread);
    }
    mr_buffer_puts(out, "\n");
}

static void put_metrics(struct mr_buffer *out, const struct mr_runs *runs, enum mr_metric lead)
{
    mr_buffer_puts(out, "\n| Metric | Mean | Peak | Last |\n|:--|--:|--:|--:|\n");
    for (int row = 0; row < MR_METRIC_COUNT; row++) {
        const enum mr_metric metric = mr_digest_metric_at(lead, row);
        bool shown = false;

        MR_FOR_EACH(report, runs)
            shown |= mr_digest_shows(&report->footprint, metric);
        if (shown)
            put_sizes(out, runs, mr_metrics[metric].name, (struct size){metric, -1, MR_MEAN});
    }
}

static void put_categories(struct mr_buffer *out, const struct mr_runs *runs, enum mr_metric lead)
{
    enum mr_category order[MR_CATEGORY_COUNT];
    uint64_t sizes[MR_CATEGORY_COUNT];

    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        const double mean = spread_of_size(runs, (struct size){lead, i, MR_MEAN}).mean;

        sizes[i] = mean > 0 ? (uint64_t)fmin(ceil(mean), 0x1p63) : 0;
    }
    mr_category_rank(order, sizes);
    if (sizes[order[0]] == 0)
        return;
    mr_buffer_printf(out, "\n| Category | Mean%s | Peak | Last |\n|:--|--:|--:|--:|\n",
                     lead == MR_PSS ? " PSS" : "");
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++) {
        const char *name = mr_categories[order[i]].name;
        bool null = false;

        MR_FOR_EACH(report, runs)
            null |= mr_category_is_null(&report->footprint.categories[order[i]]);
        if (sizes[order[i]] > 0) {
            put_sizes(out, runs, name, (struct size){lead, (int)order[i], MR_MEAN});
        } else if (null) {
            mr_markdown_begin_row(out, name);
            mr_buffer_puts(out, " not measured | - | - |\n");
        }
    }
}

static void put_processes(struct mr_buffer *out, const struct mr_report *report)
{
    const struct mr_digest_processes list = mr_digest_processes(report, PROCESS_ROWS_MAX);

    if (report->most_processes <= 1 || list.count == 0)
        return;
    mr_buffer_printf(out, "\n| Process | PID | Mean %s | Peak | Share |\n|:--|--:|--:|--:|--:|\n",
                     list.metric == MR_PSS ? "PSS" : "RSS");
    for (size_t i = 0; i < list.count; i++) {
        const struct mr_stats *stats = mr_digest_process_stats(list.items[i], list.metric);

        mr_markdown_begin_row(out, list.items[i]->name);
        mr_buffer_printf(out, " %d |", (int)list.items[i]->pid);
        if (stats->measured)
            mr_buffer_printf(out, " %s | %s | %.1f%% |\n", mr_units_size(stats->mean).text,
                             mr_units_size(stats->peak).text,
                             100 * stats->area / fmax(list.area, 1));
        else
            mr_buffer_puts(out, " - | - | - |\n");
    }
    if (list.others > 0)
        mr_buffer_printf(out, "| %" PRIu64 " more | | | | |\n", list.others);
}

static void put_phases(struct mr_buffer *out, const struct mr_runs *runs, enum mr_metric lead)
{
    const struct mr_phases *phases = &runs->items->phases;

    if (phases->count > 0)
        mr_buffer_printf(out,
                         "\n| Phase | `%s.mean` | `%s.peak` | `anon_swap.mean` |\n"
                         "|:--|--:|--:|--:|\n",
                         mr_metrics[lead].name, mr_metrics[lead].name);
    MR_FOR_EACH(phase, phases) {
        mr_markdown_begin_row(out, phase->name);
        put_figure(out, runs, mr_digest_figure(phase->name, MR_SUBJECT_METRIC, (int)lead, MR_MEAN));
        put_figure(out, runs, mr_digest_figure(phase->name, MR_SUBJECT_METRIC, (int)lead, MR_PEAK));
        put_figure(out, runs,
                   mr_digest_figure(phase->name, MR_SUBJECT_METRIC, MR_ANON_SWAP, MR_MEAN));
        mr_buffer_puts(out, "\n");
    }
}

static void put_extras(struct mr_buffer *out, const struct mr_runs *runs)
{
    const struct mr_figure any_size = mr_digest_figure("", MR_SUBJECT_METRIC, MR_RSS, MR_MEAN);
    const char *heading = "\n| Figure | Mean of the runs |\n|:--|--:|\n";

    for (enum mr_extra i = 0; i < MR_EXTRA_COUNT; i++) {
        const struct mr_spread spread = mr_extra_spread(runs, i);

        if (spread.count == 0)
            continue;
        mr_buffer_puts(out, heading);
        mr_markdown_begin_row(out, mr_extra_names[i]);
        mr_markdown_spread_cell(out, &any_size, &spread);
        mr_buffer_puts(out, "\n");
        heading = "";
    }
}

static void put_budgets(struct mr_buffer *out, const struct mr_runs *runs)
{
    struct mr_budgets budgets = {0};

    out->failed |= !mr_digest_budgets(&budgets, runs);
    if (budgets.count > 0)
        mr_buffer_printf(out, "\n| Budget | Limit | %s | Result |\n|:--|--:|--:|:--|\n",
                         runs->count > 1 ? "Worst run" : "Measured");
    MR_FOR_EACH(budget, &budgets) {
        mr_markdown_begin_row(out, mr_figure_name(&budget->figure).text);
        mr_buffer_printf(out, " %s | %s | %s |\n",
                         mr_digest_value(&budget->figure, budget->limit).text,
                         isnan(budget->value)
                             ? mr_digest_unmeasured(runs->items, runs->count, &budget->figure).text
                             : mr_digest_value(&budget->figure, budget->value).text,
                         budget->passes ? "passed" : "**failed**");
    }
    free(budgets.items);
}

static void put_facts(struct mr_buffer *out, const struct mr_runs *runs)
{
    const struct mr_figure score = {.subject = MR_SUBJECT_SCORE};
    const struct mr_spread scores = spread_of(runs, score);
    const struct mr_phrase trouble = mr_digest_trouble(runs);
    int64_t duration = 0, response = 0;
    bool all_responded = true, is_sum = false;

    MR_FOR_EACH(report, runs) {
        duration += report->duration / (int64_t)runs->count;
        response += report->first_response.time / (int64_t)runs->count;
        all_responded &= report->first_response.seen;
        is_sum |= report->most_processes > 1;
    }
    if (trouble.text[0])
        mr_buffer_printf(out, "**Failed:** %s.\n\n", trouble.text);
    mr_buffer_printf(out, "%s of %s.", mr_digest_count(runs->count).text,
                     mr_units_duration(duration).text);
    if (all_responded)
        mr_buffer_printf(out, " First response after %s.", mr_units_duration(response).text);
    if (!isnan(scores.mean)) {
        mr_buffer_puts(out, " Score ");
        mr_markdown_spread(out, &score, &scores);
        mr_buffer_puts(out, ".");
    }
    if (runs->count > 1)
        mr_buffer_puts(out, " ± is the standard deviation between runs.");
    if (is_sum)
        mr_buffer_puts(out, " `rss` is a sum over processes, and counts shared pages in each.");
    mr_buffer_puts(out, "\n");
}

void mr_output_runs_markdown(struct mr_buffer *out, const struct mr_style *style,
                             const struct mr_runs *runs)
{
    MR_CLEANUP(mr_warnings_free) struct mr_warnings warnings = {0};
    MR_CLEANUP(mr_warnings_free) struct mr_warnings first = {0};
    MR_CLEANUP(mr_warnings_free) struct mr_warnings rest = {0};
    const enum mr_metric lead = mr_headline_metric_of_runs(runs);

    (void)style;
    mr_digest_warnings(&warnings, runs);
    mr_unknown_split_warnings(&warnings, &first, &rest);
    mr_buffer_puts(out, "### Memory of ");
    mr_markdown_name(out, mr_digest_name(runs).text);
    mr_buffer_puts(out, "\n");
    mr_markdown_warnings(out, &first);
    mr_buffer_puts(out, "\n");
    put_facts(out, runs);
    put_budgets(out, runs);
    put_metrics(out, runs, lead);
    put_categories(out, runs, lead);
    put_phases(out, runs, lead);
    if (runs->count == 1) {
        put_processes(out, runs->items);
        mr_output_rounds_markdown(out, runs->items);
        mr_output_allocations_markdown(out, runs->items);
    } else {
        put_extras(out, runs);
    }
    mr_markdown_warnings(out, &rest);
    mr_buffer_puts(out, "\n"); /* what a job appends next is no part of our last table */
}
