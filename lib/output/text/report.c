/*
 * java -jar api.jar  pid 42 · hotspot · 1m00s
 * Mean RSS 344.2 MiB · area 20.2 GiB·s · growth +1.2 MiB/s
 *
 *                      mean       peak       last  share  over time
 * rss             344.2 MiB  402.0 MiB  390.1 MiB         ▂▄▅▆▆▆▇▇
 *
 * heap            201.5 MiB  250.0 MiB  241.3 MiB  58.5%  ▁▃▅▆▆▆▇▇
 *   heap_used     120.3 MiB  231.0 MiB   98.6 MiB         ▁▃▆▂▅▇▂▃
 */
#include "output/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/units.h"
#include "output/allocations.h"
#include "output/cells.h"
#include "output/rounds.h"

#define SPARKLINE_MIN 10
#define SPARKLINE_MAX 50
#define CATEGORY_ROWS_MIN 6
#define GAUGE_ROWS_MIN 3 /* these come before the smallest categories */
#define GAUGE_INDENT 2
#define NAME_COLUMNS_MAX 20

/* A narrow terminal loses `last`, then the sparkline, then the share, then `peak`. */
struct table {
    struct mr_buffer *out;
    const struct mr_style *style;
    bool peak, last, share;
    int name, sparkline; /* their columns */
};

static bool take_room(int *room, int columns, int reserve)
{
    if (*room < columns + reserve)
        return false;
    *room -= columns;
    return true;
}

/* The members of a family, such as NMT's thirty, would crowd out all else. */
static bool is_for_summary(const struct mr_gauge_report *gauge)
{
    return gauge->stats.measured && gauge->stats.peak > 0 && !strchr(gauge->name, '.');
}

static struct table plan_table(struct mr_buffer *out, const struct mr_style *style,
                               const struct mr_report *report)
{
    struct table table = {.out = out, .style = style, .name = MR_CATEGORY_COLUMNS};
    bool classified = report->footprint.classified;
    int widest = MR_MIN(NAME_COLUMNS_MAX, style->columns - 2 * MR_SIZE_COLUMNS);

    MR_FOR_EACH(gauge, &report->gauges) {
        int wanted = MR_MIN(GAUGE_INDENT + (int)strlen(gauge->name), widest);

        if (is_for_summary(gauge))
            table.name = MR_MAX(table.name, wanted);
    }

    int room = style->columns - table.name - MR_SIZE_COLUMNS;

    table.peak = take_room(&room, MR_SIZE_COLUMNS, 0);
    table.share = classified && take_room(&room, MR_SHARE_COLUMNS, 0);
    table.last = take_room(&room, MR_SIZE_COLUMNS, SPARKLINE_MIN);
    table.sparkline = room >= SPARKLINE_MIN ? MR_MIN(room, SPARKLINE_MAX) : 0;
    return table;
}

static void put_heading(const struct table *table)
{
    struct mr_buffer *out = table->out;
    const struct mr_style *style = table->style;

    mr_buffer_puts(out, "\n");
    mr_style_cell(out, style, MR_INK_FAINT, table->name + MR_SIZE_COLUMNS, "mean");
    if (table->peak)
        mr_style_cell(out, style, MR_INK_FAINT, MR_SIZE_COLUMNS, "peak");
    if (table->last)
        mr_style_cell(out, style, MR_INK_FAINT, MR_SIZE_COLUMNS, "last");
    if (table->share)
        mr_style_cell(out, style, MR_INK_FAINT, MR_SHARE_COLUMNS, "share");
    if (table->sparkline > SPARKLINE_MIN)
        mr_style_put(out, style, MR_INK_FAINT, "  over time");
    mr_style_end_line(out);
}

/* `whole` is what the share is of, or MR_ABSENT. */
static void put_row(const struct table *table, enum mr_ink ink, const char *name,
                    const struct mr_stats *stats, uint64_t whole,
                    const struct mr_timeline *timeline)
{
    struct mr_buffer *out = table->out;
    const struct mr_style *style = table->style;

    mr_style_cell(out, style, ink, -table->name, name);
    mr_cell_size(out, style, ink, stats->mean);
    if (table->peak)
        mr_cell_size(out, style, ink, stats->peak);
    if (table->last)
        mr_cell_size(out, style, ink, stats->last);
    if (table->share && whole != MR_ABSENT)
        mr_cell_share(out, style, ink, stats->mean, whole);
    else if (table->share)
        mr_style_cell(out, style, ink, MR_SHARE_COLUMNS, "");
    if (timeline)
        mr_cell_sparkline(out, style, table->sparkline, timeline);
    mr_style_end_line(out);
}

static void put_metrics(const struct table *table, const struct mr_footprint *footprint)
{
    for (size_t i = 0; i < MR_METRIC_COUNT; i++) {
        const struct mr_stats *stats = &footprint->metrics[i];

        if (stats->measured && ((i != MR_SWAP && !mr_metrics[i].hidden_if_zero) || stats->peak > 0))
            put_row(table, i == MR_RSS ? MR_INK_BOLD : MR_INK_PLAIN, mr_metrics[i].name, stats,
                    MR_ABSENT, &footprint->timelines[i]);
    }
}

/* Returns how many rows it took, of `rows`. */
static int put_gauges(const struct table *table, const struct mr_gauge_reports *gauges,
                      enum mr_category category, int rows)
{
    int taken = 0;

    MR_FOR_EACH(gauge, gauges) {
        char name[GAUGE_INDENT + MR_GAUGE_NAME_BYTES];

        if (taken == rows || gauge->category != category || !is_for_summary(gauge))
            continue;
        (void)snprintf(name, sizeof(name), "%*s%s", GAUGE_INDENT, "", gauge->name);
        put_row(table, MR_INK_FAINT, name, &gauge->stats, MR_ABSENT, &gauge->timeline);
        taken++;
    }
    return taken;
}

/* How many gauges the first `count` categories of `order` have. */
static int count_gauges(const struct mr_gauge_reports *gauges, const enum mr_category *order,
                        int count)
{
    int found = 0;

    for (int i = 0; i < count; i++) {
        MR_FOR_EACH(gauge, gauges)
            found += gauge->category == order[i] && is_for_summary(gauge);
    }
    return found;
}

/* Rows for gauges fold categories away, whose own gauges then need none. */
static int count_gauge_rows(const struct mr_gauge_reports *gauges, const enum mr_category *order,
                            int categories, int rows)
{
    int taken = MR_MAX(rows - categories, MR_MIN(GAUGE_ROWS_MIN, rows - CATEGORY_ROWS_MIN));

    for (; taken > 0; taken--) {
        const int shown = categories <= rows - taken ? categories : rows - taken - 1;

        if (count_gauges(gauges, order, shown) >= taken)
            break;
    }
    return taken;
}

/* The categories that do not fit in `rows` share the last of them. */
static void put_categories(const struct table *table, const struct mr_report *report, int rows)
{
    const struct mr_footprint *footprint = &report->footprint;
    enum mr_category order[MR_CATEGORY_COUNT];
    uint64_t means[MR_CATEGORY_COUNT] = {0};
    bool listed[MR_CATEGORY_COUNT];
    struct mr_stats rest = {.peak = MR_ABSENT}; /* peaks at different times do not add up */
    uint64_t whole = 0;
    int count = 0;

    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++) {
        listed[i] = footprint->categories[i].present && footprint->categories[i].rss.measured;
        means[i] = listed[i] ? footprint->categories[i].rss.mean : 0;
        whole += means[i];
    }
    mr_category_rank(order, means);
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++) {
        if (listed[order[i]])
            order[count++] = order[i];
    }

    int gauge_rows = count_gauge_rows(&report->gauges, order, count, rows);
    int left = count;

    rows -= gauge_rows;
    for (int i = 0; i < count; i++) {
        const struct mr_category_report *category = &footprint->categories[order[i]];

        if (rows > 1 || left == 1) {
            put_row(table, MR_INK_PLAIN, mr_categories[order[i]].name, &category->rss, whole,
                    &category->timeline);
            gauge_rows -= put_gauges(table, &report->gauges, order[i], gauge_rows);
            rows--;
            left--;
        } else {
            rest.mean += category->rss.mean;
            rest.last += category->rss.last;
        }
    }
    if (left > 0) {
        char name[32];

        (void)snprintf(name, sizeof(name), "%d smaller", left);
        put_row(table, MR_INK_FAINT, name, &rest, whole, NULL);
    }
}

static void put_title(struct mr_buffer *out, const struct mr_style *style,
                      const struct mr_report *report)
{
    const struct mr_target *target = &report->target;

    mr_style_title(out, style, target, mr_units_duration(report->duration).text);
    if (report->outcome != MR_OUTCOME_COMMAND_FAILED)
        return;

    char text[96];

    if (target->signal > 0)
        (void)snprintf(text, sizeof(text), "The command was killed by signal %d (%s).",
                       target->signal, strsignal(target->signal));
    else
        (void)snprintf(text, sizeof(text), "The command failed with status %d.", target->exit_code);
    mr_style_wrap(out, style, MR_INK_BAD, 0, text);
}

/* An area or a rate may be more than a size can hold. */
static struct mr_units_text magnitude(double value)
{
    return mr_units_size((uint64_t)fmin(fabs(value), 0x1p63));
}

static void put_headline(struct mr_buffer *out, const struct mr_style *style,
                         const struct mr_stats *rss)
{
    char fact[64];
    int column = 0;

    mr_style_fact(out, style, &column, "Mean RSS", mr_units_size(rss->mean).text);
    (void)snprintf(fact, sizeof(fact), "%s%ss", magnitude(rss->area).text,
                   style->unicode ? "·" : "*");
    mr_style_fact(out, style, &column, "area", fact);
    if (!isnan(rss->growth)) {
        const char *sign = rss->growth < 0 ? "-" : "+";

        (void)snprintf(fact, sizeof(fact), "%s%s/s", fabs(rss->growth) < 1 ? "" : sign,
                       magnitude(rss->growth).text);
        mr_style_fact(out, style, &column, "growth", fact);
    }
    mr_style_end_line(out);
}

static void put_notes(struct mr_buffer *out, const struct mr_style *style,
                      const struct mr_report *report)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};
    const struct mr_recorder_report *recorder = &report->recorder;

    mr_buffer_puts(out, "\n");
    if (report->most_processes > 1) {
        mr_buffer_printf(&text,
                         "RSS is a sum over up to %" PRIu32
                         " processes, and counts shared pages in each.",
                         report->most_processes);
        mr_style_wrap(out, style, MR_INK_PLAIN, 0, mr_buffer_text(&text));
        mr_buffer_clear(&text);
    }
    mr_buffer_printf(&text, "Samples: %" PRIu64 " light, %" PRIu64 " heavy",
                     recorder->light_samples, recorder->heavy_samples);
    if (recorder->reused_samples > 0)
        mr_buffer_printf(&text, ", %" PRIu64 " reused", recorder->reused_samples);
    if (recorder->missed_samples > 0)
        mr_buffer_printf(&text, ", %" PRIu64 " missed", recorder->missed_samples);
    if (recorder->cpu >= 0)
        mr_buffer_printf(&text, ", for %s of CPU", mr_units_duration(recorder->cpu).text);
    mr_buffer_puts(&text, ".");
    mr_style_wrap(out, style, MR_INK_FAINT, 0, mr_buffer_text(&text));
}

void mr_output_report_text(struct mr_buffer *out, const struct mr_style *style,
                           const struct mr_report *report)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer foot = {0};
    const struct mr_footprint *footprint = &report->footprint;
    const struct table table = plan_table(out, style, report);
    int last_line = mr_style_count_lines(out) + MR_SCREEN_LINES;

    mr_output_phases_text(&foot, style, report);

    /* These come on top of the one screen, or they would leave the categories no room. */
    const int before_rounds = mr_style_count_lines(&foot);
    mr_output_rounds_text(&foot, style, report);
    mr_output_allocations_text(&foot, style, report);
    last_line += mr_style_count_lines(&foot) - before_rounds;

    put_notes(&foot, style, report);
    mr_style_warnings(&foot, style, &report->warnings);
    mr_output_budgets_text(&foot, style, report);

    put_title(out, style, report);
    if (footprint->metrics[MR_RSS].measured) {
        put_headline(out, style, &footprint->metrics[MR_RSS]);
        put_heading(&table);
        put_metrics(&table, footprint);
    } else {
        mr_style_wrap(out, style, MR_INK_PLAIN, 0, "No sample was taken.");
    }
    if (footprint->classified) {
        mr_buffer_puts(out, "\n");

        int rows = last_line - mr_style_count_lines(out) - mr_style_count_lines(&foot);

        put_categories(&table, report, MR_MAX(rows, CATEGORY_ROWS_MIN));
    }
    mr_buffer_puts(out, mr_buffer_text(&foot));
    out->failed |= foot.failed;
}
