/*
 *                      mean       peak       last  share  over time
 * rss             344.2 MiB  402.0 MiB  390.1 MiB         ▂▄▅▆▆▆▇▇
 *
 * heap            201.5 MiB  250.0 MiB  241.3 MiB  58.5%  ▁▃▅▆▆▆▇▇
 *   heap_used     120.3 MiB  231.0 MiB   98.6 MiB         ▁▃▆▂▅▇▂▃
 */
#include "output/text.h"

#include <stdio.h>
#include <string.h>

#include "analyze/headline.h"
#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "output/cells.h"
#include "output/digest.h"

#define SPARKLINE_MIN 10
#define SPARKLINE_MAX 50
#define CATEGORY_ROWS_MIN 6
#define GAUGE_ROWS_MIN 3 /* these come before the smallest categories */
#define GAUGE_INDENT 2
#define ROWS_APART_MAX 5   /* for counters that go under no category */
#define SHARE_APART_MIN 20 /* such a counter needs a twentieth of the leading metric */
#define NAME_COLUMNS_MAX 20

/* A narrow terminal loses `last`, then the sparkline, then the share, then `peak`. */
struct table {
    struct mr_buffer *out;
    const struct mr_style *style;
    const struct mr_report *report;
    enum mr_metric lead; /* of the headline and the categories */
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
    struct table table = {.out = out,
                          .style = style,
                          .report = report,
                          .lead = mr_headline_metric(report),
                          .name = MR_CATEGORY_COLUMNS};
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

static bool has_row(const struct mr_footprint *footprint, enum mr_metric metric)
{
    const struct mr_stats *stats = &footprint->metrics[metric];

    return stats->measured && mr_digest_shows(footprint, metric) &&
           (metric != MR_SWAP || stats->peak > 0);
}

static void put_metrics(const struct table *table)
{
    const struct mr_footprint *footprint = &table->report->footprint;

    for (int row = 0; row < MR_METRIC_COUNT; row++) {
        const enum mr_metric i = mr_digest_metric_at(table->lead, row);
        const struct mr_stats *stats = &footprint->metrics[i];
        const bool summed = i == MR_RSS && table->report->most_processes > 1;

        if (has_row(footprint, i))
            put_row(table, row == 0 ? MR_INK_BOLD : MR_INK_PLAIN,
                    summed ? "rss (summed)" : mr_metrics[i].name, stats, MR_ABSENT,
                    &footprint->timelines[i]);
    }
}

/* They cover the arenas and the large blocks, and so belong under neither. */
static bool is_of_malloc(const struct mr_gauge_report *gauge)
{
    return mr_text_starts_with(gauge->name, "malloc_");
}

/* A counter that is larger than its category would read as a part that exceeds the whole. */
static bool fits_its_category(const struct table *table, const struct mr_gauge_report *gauge)
{
    const struct mr_category_report *category =
        &table->report->footprint.categories[gauge->category];
    const struct mr_stats *whole = mr_category_stats(category, table->lead);
    const struct mr_stats *part = &gauge->stats;

    return !is_of_malloc(gauge) && category->present && whole->measured &&
           part->mean <= whole->mean && part->peak <= whole->peak &&
           (part->last == MR_ABSENT || part->last <= whole->last);
}

static bool goes_under(const struct table *table, const struct mr_gauge_report *gauge,
                       enum mr_category category)
{
    return gauge->category == category && is_for_summary(gauge) && fits_its_category(table, gauge);
}

static void put_gauge(const struct table *table, const struct mr_gauge_report *gauge)
{
    char name[GAUGE_INDENT + MR_GAUGE_NAME_BYTES];

    (void)snprintf(name, sizeof(name), "%*s%s", GAUGE_INDENT, "", gauge->name);
    put_row(table, MR_INK_FAINT, name, &gauge->stats, MR_ABSENT, &gauge->timeline);
}

/* Returns how many rows it took, of `rows`. */
static int put_gauges(const struct table *table, enum mr_category category, int rows)
{
    int taken = 0;

    MR_FOR_EACH(gauge, &table->report->gauges) {
        if (taken < rows && goes_under(table, gauge, category)) {
            put_gauge(table, gauge);
            taken++;
        }
    }
    return taken;
}

/* Whether a counter that fits under no category is large enough for a row. Malloc's go together. */
static bool is_listed_apart(const struct table *table, const struct mr_gauge_report *gauge)
{
    const uint64_t whole = table->report->footprint.metrics[table->lead].peak;
    uint64_t peak = gauge->stats.peak;

    if (!is_for_summary(gauge) || fits_its_category(table, gauge))
        return false;
    MR_FOR_EACH(other, &table->report->gauges)
        if (is_of_malloc(gauge) && is_of_malloc(other) && is_for_summary(other))
            peak = MR_MAX(peak, other->stats.peak);
    return peak >= whole / SHARE_APART_MIN;
}

static void put_other_gauges(const struct table *table)
{
    int taken = 0;

    MR_FOR_EACH(gauge, &table->report->gauges) {
        if (taken == ROWS_APART_MAX || !is_listed_apart(table, gauge))
            continue;
        if (taken++ == 0)
            mr_style_wrap(table->out, table->style, MR_INK_FAINT, 0,
                          table->report->most_processes > 1
                              ? "counters, resident or not, summed over the processes"
                              : "counters, resident or not");
        put_gauge(table, gauge);
    }
}

/* How many gauges the first `count` categories of `order` have. */
static int count_gauges(const struct table *table, const enum mr_category *order, int count)
{
    int found = 0;

    for (int i = 0; i < count; i++) {
        MR_FOR_EACH(gauge, &table->report->gauges)
            found += goes_under(table, gauge, order[i]);
    }
    return found;
}

/* Rows for gauges fold categories away, whose own gauges then need none. */
static int count_gauge_rows(const struct table *table, const enum mr_category *order,
                            int categories, int rows)
{
    int taken = MR_MAX(rows - categories, MR_MIN(GAUGE_ROWS_MIN, rows - CATEGORY_ROWS_MIN));

    for (; taken > 0; taken--) {
        const int shown = categories <= rows - taken ? categories : rows - taken - 1;

        if (count_gauges(table, order, shown) >= taken)
            break;
    }
    return taken;
}

/* The categories that do not fit in `rows` share the last of them. */
static void put_categories(const struct table *table, int rows)
{
    const struct mr_footprint *footprint = &table->report->footprint;
    enum mr_category order[MR_CATEGORY_COUNT];
    uint64_t means[MR_CATEGORY_COUNT] = {0};
    bool listed[MR_CATEGORY_COUNT];
    struct mr_stats rest = {.peak = MR_ABSENT}; /* peaks at different times do not add up */
    uint64_t whole = 0;
    int count = 0;

    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++) {
        listed[i] = footprint->categories[i].present && footprint->categories[i].rss.measured;
        means[i] = mr_category_mean(&footprint->categories[i], table->lead);
        whole += means[i];
    }
    mr_category_rank(order, means);
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++) {
        if (listed[order[i]])
            order[count++] = order[i];
    }

    int gauge_rows = count_gauge_rows(table, order, count, rows);
    int left = count;

    rows -= gauge_rows;
    for (int i = 0; i < count; i++) {
        const struct mr_category_report *category = &footprint->categories[order[i]];
        const struct mr_stats *stats = mr_category_stats(category, table->lead);

        if (rows > 1 || left == 1) {
            put_row(table, MR_INK_PLAIN, mr_categories[order[i]].name, stats, whole,
                    mr_category_timeline(category, table->lead));
            gauge_rows -= put_gauges(table, order[i], gauge_rows);
            rows--;
            left--;
        } else {
            rest.mean += stats->mean;
            rest.last = mr_bytes_add(rest.last, stats->last);
        }
    }
    if (left > 0) {
        char name[32];

        (void)snprintf(name, sizeof(name), "%d smaller", left);
        put_row(table, MR_INK_FAINT, name, &rest, whole, NULL);
    }
}

/* Builds "pss, uss (40%); heap_used (20%)": neighbours with the same share are one group. */
struct partial_list {
    struct mr_buffer text;
    int percent; /* of the group that is open */
};

static void add_if_partial(struct partial_list *list, const char *name,
                           const struct mr_stats *stats)
{
    const int percent = mr_digest_partial_percent(stats);

    if (percent < 0)
        return;
    if (list->text.length > 0 && percent != list->percent)
        mr_buffer_printf(&list->text, " (%d%%); ", list->percent);
    else
        mr_buffer_puts(&list->text, list->text.length > 0 ? ", " : "Only partly measured: ");
    mr_buffer_puts(&list->text, name);
    list->percent = percent;
}

/* What the rows above leave out, or cover for only part of the run. */
static void put_unmeasured(const struct table *table)
{
    const struct mr_footprint *footprint = &table->report->footprint;
    const struct mr_stats *best = NULL;
    struct partial_list list = {0};
    bool null[MR_CATEGORY_COUNT];

    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        const struct mr_category_report *category = &footprint->categories[i];
        const struct mr_stats *stats = mr_category_stats(category, table->lead);

        null[i] = mr_category_is_null(category);
        if (category->present && stats->measured && (!best || stats->coverage > best->coverage))
            best = stats;
    }
    mr_cell_null_categories(table->out, table->style, null);

    for (enum mr_metric i = 0; i < MR_METRIC_COUNT; i++)
        if (has_row(footprint, i))
            add_if_partial(&list, mr_metrics[i].name, &footprint->metrics[i]);
    if (best)
        add_if_partial(&list, "the categories", best);
    for (int i = 0; best && i < MR_CATEGORY_COUNT; i++) {
        const struct mr_stats *stats = mr_category_stats(&footprint->categories[i], table->lead);

        if (footprint->categories[i].present &&
            mr_digest_partial_percent(stats) != mr_digest_partial_percent(best))
            add_if_partial(&list, mr_categories[i].name, stats);
    }
    MR_FOR_EACH(gauge, &table->report->gauges)
        if (goes_under(table, gauge, gauge->category) || is_listed_apart(table, gauge))
            add_if_partial(&list, gauge->name, &gauge->stats);
    if (list.text.length > 0) {
        mr_buffer_printf(&list.text, " (%d%%).", list.percent);
        mr_style_wrap(table->out, table->style, MR_INK_WARNING, 0, mr_buffer_text(&list.text));
    }
    table->out->failed |= list.text.failed;
    mr_buffer_free(&list.text);
}

void mr_output_sizes_text(struct mr_buffer *out, const struct mr_style *style,
                          const struct mr_report *report, int lines)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer foot = {0};
    const struct table table = plan_table(out, style, report);
    const struct table foot_table = plan_table(&foot, style, report);
    const int last_line = mr_style_count_lines(out) + lines;

    put_other_gauges(&foot_table);
    put_unmeasured(&foot_table);
    if (report->footprint.metrics[MR_RSS].measured) {
        put_heading(&table);
        put_metrics(&table);
    }
    if (report->footprint.classified) {
        mr_buffer_puts(out, "\n");
        if (report->most_processes > 1)
            mr_style_wrap(out, style, MR_INK_FAINT, 0,
                          table.lead == MR_PSS ? "PSS by category" : "summed RSS by category");

        const int rows = last_line - mr_style_count_lines(out) - mr_style_count_lines(&foot);

        put_categories(&table, MR_MAX(rows, CATEGORY_ROWS_MIN));
    }
    mr_buffer_puts(out, mr_buffer_text(&foot));
    out->failed |= foot.failed;
}
