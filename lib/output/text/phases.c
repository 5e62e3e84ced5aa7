/*
 * phase       length   mean RSS       peak       last  over time
 * startup      2.1 s   96.0 MiB  180.3 MiB  180.3 MiB  ▁▂▄▅▆▇▇▇
 * load        30.0 s  344.2 MiB  402.0 MiB  390.1 MiB  ▄▅▆▆▆▇▇▇
 * First response 2.1 s · RSS then 180.3 MiB · score 18234.5
 *
 * Over budget: rss.peak is 402.0 MiB, 2.0 MiB above its limit of 400.0 MiB.
 */
#include "output/text.h"

#include <math.h>
#include <stdio.h>

#include "analyze/headline.h"
#include "base/array.h"
#include "base/units.h"
#include "output/amount.h"
#include "output/cells.h"
#include "output/digest.h"

#define NAME_COLUMNS_MAX 24
#define SIZES 3 /* mean, peak and last */
#define LENGTH_COLUMNS 9
#define SPARKLINE_MIN 11
#define SPARKLINE_MAX 50

/* A narrow terminal loses the sparkline, then `last`, then `peak`. */
struct table {
    struct mr_buffer *out;
    const struct mr_style *style;
    enum mr_metric lead;
    int name, sparkline; /* their columns */
    int sizes;           /* how many of them fit */
};

static struct table plan_table(struct mr_buffer *out, const struct mr_style *style,
                               const struct mr_report *report)
{
    const struct mr_phases *phases = &report->phases;
    struct table table = {.out = out,
                          .style = style,
                          .lead = mr_headline_metric(report),
                          .name = mr_style_width("phase")};
    int room = style->columns - LENGTH_COLUMNS;

    MR_FOR_EACH(phase, phases)
        table.name = MR_MAX(table.name, mr_style_width(phase->name));
    table.name = MR_MIN(table.name, MR_MIN(NAME_COLUMNS_MAX, MR_MAX(room - MR_SIZE_COLUMNS, 1)));
    room -= table.name;
    table.sizes = MR_MIN(room / MR_SIZE_COLUMNS, SIZES);
    room -= table.sizes * MR_SIZE_COLUMNS;
    table.sparkline = room >= SPARKLINE_MIN ? MR_MIN(room, SPARKLINE_MAX) : 0;
    return table;
}

static void put_heading(const struct table *table)
{
    const char *const titles[] = {table->lead == MR_PSS ? "mean PSS" : "mean RSS", "peak", "last"};

    mr_style_cell(table->out, table->style, MR_INK_FAINT, -table->name, "phase");
    mr_style_cell(table->out, table->style, MR_INK_FAINT, LENGTH_COLUMNS, "length");
    for (int i = 0; i < SIZES && i < table->sizes; i++)
        mr_style_cell(table->out, table->style, MR_INK_FAINT, MR_SIZE_COLUMNS, titles[i]);
    if (table->sparkline > 0)
        mr_style_put(table->out, table->style, MR_INK_FAINT, "  over time");
    mr_style_end_line(table->out);
}

static void put_phase(const struct table *table, const struct mr_phase *phase)
{
    const struct mr_stats *stats = &phase->footprint.metrics[table->lead];
    const uint64_t sizes[] = {stats->mean, stats->peak, stats->last};
    const struct mr_phrase coverage = mr_digest_coverage(stats);

    mr_style_cell(table->out, table->style, MR_INK_PLAIN, -table->name, phase->name);
    mr_style_cell(table->out, table->style, MR_INK_PLAIN, LENGTH_COLUMNS,
                  mr_units_duration(phase->duration).text);
    for (int i = 0; i < SIZES && i < table->sizes; i++)
        mr_cell_size(table->out, table->style, MR_INK_PLAIN,
                     stats->measured ? sizes[i] : MR_ABSENT);
    mr_cell_sparkline(table->out, table->style, table->sparkline,
                      &phase->footprint.timelines[table->lead]);
    mr_style_end_line(table->out);
    if (coverage.text[0]) {
        mr_buffer_puts(table->out, "  ");
        mr_style_wrap(table->out, table->style, MR_INK_WARNING, 2, coverage.text);
    }
}

static void put_facts(struct mr_buffer *out, const struct mr_style *style,
                      const struct mr_report *report)
{
    const struct mr_first_response *response = &report->first_response;
    int column = 0;

    if (response->seen) {
        mr_style_fact(out, style, &column, "First response",
                      mr_units_duration(response->time).text);
        mr_cell_fact(out, style, &column,
                     report->most_processes > 1 ? "summed RSS then" : "RSS then", response->rss);
    }
    if (report->has_score) {
        char score[32];

        (void)snprintf(score, sizeof(score), "%.10g", report->score);
        mr_style_fact(out, style, &column, response->seen ? "score" : "Score", score);
    }
    if (column > 0)
        mr_style_end_line(out);
}

void mr_output_phases_text(struct mr_buffer *out, const struct mr_style *style,
                           const struct mr_report *report)
{
    const struct table table = plan_table(out, style, report);

    if (report->phases.count > 0 || report->first_response.seen || report->has_score)
        mr_buffer_puts(out, "\n");
    if (report->phases.count > 0)
        put_heading(&table);
    MR_FOR_EACH(phase, &report->phases)
        put_phase(&table, phase);
    put_facts(out, style, report);
}

static void describe_budget(struct mr_buffer *text, const struct mr_report *report,
                            const struct mr_budget *budget)
{
    const struct mr_figure_name name = mr_figure_name(&budget->figure);

    if (!mr_run_is_sound(report)) {
        mr_buffer_printf(text, "Budget not passed: %s, since the run %s.", name.text,
                         report->complete ? "failed" : "was cut off");
        return;
    }
    if (isnan(budget->value)) {
        mr_buffer_printf(text, "Budget not passed: %s was %s.", name.text,
                         mr_digest_unmeasured(report, 1, &budget->figure).text);
        return;
    }

    enum mr_unit unit = mr_figure_unit(&budget->figure);
    const struct mr_amount value = mr_amount(unit, budget->value, false);
    const struct mr_amount limit = mr_amount(unit, budget->limit, false);

    if (budget->passes)
        mr_buffer_printf(text, "Within budget: %s is %s, of %s.", name.text, value.text,
                         limit.text);
    else /* with the excess, as the two may look the same once rounded */
        mr_buffer_printf(text, "Over budget: %s is %s, %s above its limit of %s.", name.text,
                         value.text, mr_amount(unit, budget->value - budget->limit, false).text,
                         limit.text);
}

void mr_output_budgets_text(struct mr_buffer *out, const struct mr_style *style,
                            const struct mr_report *report)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};

    if (report->budgets.count > 0)
        mr_buffer_puts(out, "\n");
    MR_FOR_EACH(budget, &report->budgets) {
        describe_budget(&text, report, budget);
        mr_style_wrap(out, style, budget->passes ? MR_INK_GOOD : MR_INK_BAD, 0,
                      mr_buffer_text(&text));
        out->failed |= text.failed;
        mr_buffer_clear(&text);
    }
}
