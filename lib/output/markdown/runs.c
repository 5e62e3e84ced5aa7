#include <math.h>

#include "analyze/extras.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/units.h"
#include "output/allocations.h"
#include "output/digest.h"
#include "output/markdown.h"
#include "output/markdown/markup.h"
#include "output/rounds.h"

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

static void put_sizes(struct mr_buffer *out, const struct mr_runs *runs, const char *name,
                      enum mr_subject subject, int index)
{
    mr_markdown_begin_row(out, name);
    put_figure(out, runs, mr_digest_figure("", subject, index, MR_MEAN));
    put_figure(out, runs, mr_digest_figure("", subject, index, MR_PEAK));
    put_figure(out, runs, mr_digest_figure("", subject, index, MR_LAST));
    mr_buffer_puts(out, "\n");
}

static void put_categories(struct mr_buffer *out, const struct mr_runs *runs)
{
    enum mr_category order[MR_CATEGORY_COUNT];
    uint64_t sizes[MR_CATEGORY_COUNT];

    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        const double mean =
            spread_of(runs, mr_digest_figure("", MR_SUBJECT_CATEGORY, i, MR_MEAN)).mean;

        sizes[i] = mean > 0 ? (uint64_t)fmin(ceil(mean), 0x1p63) : 0;
    }
    mr_category_rank(order, sizes);
    if (sizes[order[0]] > 0)
        mr_buffer_puts(out, "\n| Category | Mean | Peak | Last |\n|:--|--:|--:|--:|\n");
    for (size_t i = 0; i < MR_CATEGORY_COUNT && sizes[order[i]] > 0; i++)
        put_sizes(out, runs, mr_categories[order[i]].name, MR_SUBJECT_CATEGORY, (int)order[i]);
}

static void put_phases(struct mr_buffer *out, const struct mr_runs *runs)
{
    const struct mr_phases *phases = &runs->items->phases;

    if (phases->count > 0)
        mr_buffer_puts(out, "\n| Phase | `rss.mean` | `rss.peak` | `anon_swap.mean` |\n"
                            "|:--|--:|--:|--:|\n");
    MR_FOR_EACH(phase, phases) {
        mr_markdown_begin_row(out, phase->name);
        put_figure(out, runs, mr_digest_figure(phase->name, MR_SUBJECT_METRIC, MR_RSS, MR_MEAN));
        put_figure(out, runs, mr_digest_figure(phase->name, MR_SUBJECT_METRIC, MR_RSS, MR_PEAK));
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
                         mr_digest_value(&budget->figure, budget->value).text,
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

    (void)style;
    mr_buffer_puts(out, "### Memory of ");
    mr_markdown_name(out, mr_digest_name(runs).text);
    mr_buffer_puts(out, "\n\n");
    put_facts(out, runs);
    put_budgets(out, runs);
    mr_buffer_puts(out, "\n| Metric | Mean | Peak | Last |\n|:--|--:|--:|--:|\n");
    for (int i = 0; i < MR_METRIC_COUNT; i++)
        put_sizes(out, runs, mr_metrics[i].name, MR_SUBJECT_METRIC, i);
    put_categories(out, runs);
    put_phases(out, runs);
    if (runs->count == 1) {
        mr_output_rounds_markdown(out, runs->items);
        mr_output_allocations_markdown(out, runs->items);
    } else {
        put_extras(out, runs);
    }
    mr_digest_warnings(&warnings, runs);
    mr_markdown_warnings(out, &warnings);
    mr_buffer_puts(out, "\n"); /* what a job appends next is no part of our last table */
}
