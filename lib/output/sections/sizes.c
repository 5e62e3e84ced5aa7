/*
 * The main table of the text report:
 *
 *                      mean       peak       last  share  over time
 * rss             344.2 MiB  402.0 MiB  390.1 MiB         ▂▄▅▆▆▆▇▇
 *
 * heap            201.5 MiB  250.0 MiB  241.3 MiB  58.5%  ▁▃▅▆▆▆▇▇
 *   heap_used     120.3 MiB  231.0 MiB   98.6 MiB         ▁▃▆▂▅▇▂▃
 */
#include "output/sections/sections.h"

#include <math.h>
#include <string.h>

#include "analyze/compare/runs.h"
#include "base/containers.h"
#include "base/input/names.h"
#include "base/text.h"
#include "base/units.h"

#define SPARKLINE_WIDTH_MIN 10
#define SPARKLINE_WIDTH_MAX 50
#define NAME_WIDTH_MAX 20
#define CATEGORY_ROWS_MIN 6
#define COUNTER_ROWS_MIN 3 /* These come before the smallest categories. */
#define COUNTER_INDENT 2
#define SHARE_OF_RSS_MIN 1000 /* A metric that most programs lack needs a thousandth of RSS. */
#define ROWS_APART_MAX 5      /* for counters that go under no category */
#define SHARE_APART_MIN 20    /* Such a counter needs a twentieth of the headline metric. */

/*
 * Counters with a dot in their name get no row: NMT alone has thirty, which would fill a screen.
 * The live heap has a sentence instead, which says how it was measured.
 */
static bool may_have_row(const struct mr_counter_report *counter)
{
    return counter->stats.measured && counter->stats.peak > 0 && !strchr(counter->name, '.') &&
           strcmp(counter->name, mr_common_counter_names[MR_HEAP_LIVE]) != 0;
}

/* Malloc's counters cover the arenas and the large blocks, and so belong under neither. */
static bool is_of_malloc(const struct mr_counter_report *counter)
{
    return mr_text_starts_with(counter->name, "malloc_");
}

/*
 * A counter that is larger than its category would read as a part that exceeds the whole. One that
 * is a sliver of it is worth a row only if it can be a gate.
 */
static bool goes_under_category(const struct mr_report *report,
                                const struct mr_counter_report *counter)
{
    const struct mr_category_report *category = &report->footprint.categories[counter->category];
    const struct mr_stats *whole = mr_category_stats(category, mr_headline_metric(report));
    const struct mr_stats *part = &counter->stats;
    const bool is_common =
        mr_names_find(counter->name, mr_common_counter_names, MR_COMMON_COUNTER_COUNT) >= 0;

    return may_have_row(counter) && !is_of_malloc(counter) && category->present &&
           whole->measured && part->mean <= whole->mean && part->peak <= whole->peak &&
           (is_common || part->peak >= whole->peak / SHARE_APART_MIN) &&
           (part->last == MR_ABSENT || part->last <= whole->last);
}

/* A counter under no category gets a row if it is large. Malloc's all do if one of them does. */
static bool is_listed_apart(const struct mr_report *report, const struct mr_counter_report *counter)
{
    const uint64_t whole = report->footprint.metrics[mr_headline_metric(report)].peak;
    uint64_t peak = counter->stats.peak;

    if (!may_have_row(counter) || goes_under_category(report, counter))
        return false;
    MR_FOR_EACH(other, &report->counters)
        if (is_of_malloc(counter) && is_of_malloc(other) && may_have_row(other))
            peak = MR_MAX(peak, other->stats.peak);
    return peak >= whole / SHARE_APART_MIN;
}

/* One screen has no room for a row of zeros in swap, or for the one page that OpenJ9 locks. */
static bool has_row(const struct mr_footprint *footprint, enum mr_metric metric)
{
    const struct mr_stats *stats = &footprint->metrics[metric];

    if (!stats->measured)
        return false;
    if (mr_metrics[metric].hidden_if_zero)
        return stats->peak > footprint->metrics[MR_RSS].peak / SHARE_OF_RSS_MIN;
    return metric != MR_SWAP || stats->peak > 0;
}

/* A narrow terminal loses `last`, then the sparkline, then the share, then `peak`. */
static void set_columns(struct mr_document *doc, const struct mr_report *report)
{
    const int widest = MR_MIN(NAME_WIDTH_MAX, doc->style.columns - 2 * MR_SIZE_WIDTH);
    int name = MR_CATEGORY_WIDTH;

    for (enum mr_metric i = 0; i < MR_METRIC_COUNT; i++)
        if (has_row(&report->footprint, i))
            name = MR_MAX(name, MR_MIN((int)strlen(mr_metrics[i].name), widest));
    MR_FOR_EACH(counter, &report->counters)
        if (may_have_row(counter))
            name = MR_MAX(name, MR_MIN(COUNTER_INDENT + (int)strlen(counter->name), widest));

    int room = doc->style.columns - name - MR_SIZE_WIDTH;
    const int peak = mr_table_fit(&room, MR_SIZE_WIDTH);
    const int share = report->footprint.classified ? mr_table_fit(&room, MR_SHARE_WIDTH) : 0;
    const int last =
        room >= MR_SIZE_WIDTH + SPARKLINE_WIDTH_MIN ? mr_table_fit(&room, MR_SIZE_WIDTH) : 0;
    const int sparkline = room >= SPARKLINE_WIDTH_MIN ? MR_MIN(room, SPARKLINE_WIDTH_MAX) : 0;
    const struct mr_column columns[] = {
        {MR_NAMES, name, {""}},
        {MR_FIGURES, MR_SIZE_WIDTH, {"mean"}},
        {MR_FIGURES, peak, {"peak"}},
        {MR_FIGURES, last, {"last"}},
        {MR_FIGURES, share, {"share"}},
        {MR_PICTURE, sparkline, {sparkline > SPARKLINE_WIDTH_MIN ? "over time" : ""}},
    };

    mr_table_set_columns(doc, columns, MR_COUNT_OF(columns));
}

/* `whole` is what the share is of, or MR_ABSENT. `timeline` may be NULL. */
static void put_row(struct mr_document *doc, enum mr_ink ink, const char *name,
                    const struct mr_stats *stats, uint64_t whole,
                    const struct mr_timeline *timeline)
{
    mr_row(doc, ink);
    MR_CELL(doc, name);
    mr_cell_size(doc, stats->mean);
    mr_cell_size(doc, stats->peak);
    mr_cell_size(doc, stats->last);
    MR_CELL(doc, whole == MR_ABSENT ? "" : mr_share((double)stats->mean, (double)whole).text);
    if (timeline)
        mr_cell_sparkline(doc, timeline);
    mr_row_end(doc);
}

static void put_metrics(struct mr_document *doc, const struct mr_report *report)
{
    const struct mr_footprint *footprint = &report->footprint;

    for (int row = 0; row < MR_METRIC_COUNT; row++) {
        const enum mr_metric i = mr_metric_in_row(mr_headline_metric(report), row);
        const bool summed = i == MR_RSS && report->most_processes > 1;

        if (has_row(footprint, i))
            put_row(doc, row == 0 ? MR_INK_BOLD : MR_INK_PLAIN,
                    summed ? "rss (summed)" : mr_metrics[i].name, &footprint->metrics[i], MR_ABSENT,
                    &footprint->timelines[i]);
    }
}

static void put_counter(struct mr_document *doc, const struct mr_counter_report *counter)
{
    put_row(doc, MR_INK_FAINT, mr_phrase("%*s%s", COUNTER_INDENT, "", counter->name).text,
            &counter->stats, MR_ABSENT, &counter->timeline);
}

static void put_counters_apart(struct mr_document *doc, const struct mr_report *report)
{
    int rows = 0;

    MR_FOR_EACH(counter, &report->counters) {
        if (rows == ROWS_APART_MAX || !is_listed_apart(report, counter))
            continue;
        if (rows++ == 0)
            mr_doc_paragraph(doc, MR_INK_FAINT,
                             report->most_processes > 1
                                 ? "counters, resident or not, summed over the processes"
                                 : "counters, resident or not");
        put_counter(doc, counter);
    }
}

/* Returns how many of `rows` go to counters. A category that loses its row loses its counters. */
static int count_counter_rows(const struct mr_report *report, const enum mr_category *order,
                              int categories, int rows)
{
    int taken = MR_MAX(rows - categories, MR_MIN(COUNTER_ROWS_MIN, rows - CATEGORY_ROWS_MIN));

    for (; taken > 0; taken--) {
        const int shown = categories <= rows - taken ? categories : rows - taken - 1;
        int counters = 0;

        for (int i = 0; i < shown; i++) {
            MR_FOR_EACH(counter, &report->counters)
                counters += counter->category == order[i] && goes_under_category(report, counter);
        }
        if (counters >= taken)
            break;
    }
    return MR_MAX(taken, 0);
}

/* The categories that do not fit in `rows` share the last of them. */
static void put_categories(struct mr_document *doc, const struct mr_report *report, int rows)
{
    const struct mr_category_report *categories = report->footprint.categories;
    const enum mr_metric headline = mr_headline_metric(report);
    enum mr_category order[MR_CATEGORY_COUNT];
    uint64_t means[MR_CATEGORY_COUNT], whole = 0;
    struct mr_stats rest = {.peak = MR_ABSENT}; /* Peaks at different times do not add up. */
    int count = 0;

    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++) {
        means[i] = mr_category_mean(&categories[i], headline);
        whole += means[i];
    }
    mr_category_rank(order, means);
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++)
        if (categories[order[i]].present && categories[order[i]].rss.measured)
            order[count++] = order[i];

    int counter_rows = count_counter_rows(report, order, count, rows);
    const int shown = count <= rows - counter_rows ? count : rows - counter_rows - 1;

    for (int i = 0; i < shown; i++) {
        const struct mr_category_report *category = &categories[order[i]];

        put_row(doc, MR_INK_PLAIN, mr_categories[order[i]].name,
                mr_category_stats(category, headline), whole,
                mr_category_timeline(category, headline));
        MR_FOR_EACH(counter, &report->counters)
            if (counter->category == order[i] && goes_under_category(report, counter) &&
                counter_rows-- > 0)
                put_counter(doc, counter);
    }
    for (int i = shown; i < count; i++) {
        const struct mr_stats *stats = mr_category_stats(&categories[order[i]], headline);

        rest.mean += stats->mean;
        rest.last = mr_bytes_add(rest.last, stats->last);
    }
    if (shown < count)
        put_row(doc, MR_INK_FAINT, mr_phrase("%d smaller", count - shown).text, &rest, whole, NULL);
}

void mr_section_null_categories(struct mr_document *doc, const bool null[MR_CATEGORY_COUNT])
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};

    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        if (null[i])
            mr_buffer_printf(&text, "%s%s", text.length > 0 ? ", " : "", mr_categories[i].name);
    if (text.length > 0)
        mr_buffer_puts(&text, ": not measured. A warning says why.");
    mr_doc_sentences(doc, MR_INK_WARNING, &text);
}

/* Builds "pss, uss (40%); heap_used (20%)": neighbours with the same share are one group. */
struct partial_list {
    struct mr_buffer text;
    int percent; /* of the group that is open */
};

static void add_if_partial(struct partial_list *list, const char *name,
                           const struct mr_stats *stats)
{
    const int percent = mr_partial_percent(stats);

    if (percent < 0)
        return;
    if (list->text.length > 0 && percent != list->percent)
        mr_buffer_printf(&list->text, " (%d%%); ", list->percent);
    else
        mr_buffer_puts(&list->text, list->text.length > 0 ? ", " : "Only partly measured: ");
    mr_buffer_puts(&list->text, name);
    list->percent = percent;
}

/* Names what the rows leave out, and what they cover for only part of the run. */
static void put_unmeasured(struct mr_document *doc, const struct mr_report *report)
{
    const struct mr_footprint *footprint = &report->footprint;
    const enum mr_metric headline = mr_headline_metric(report);
    const struct mr_stats *best = NULL;
    struct partial_list list = {0};
    bool null[MR_CATEGORY_COUNT];

    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        const struct mr_category_report *category = &footprint->categories[i];
        const struct mr_stats *stats = mr_category_stats(category, headline);

        null[i] = mr_category_is_null(category);
        if (category->present && stats->measured && (!best || stats->coverage > best->coverage))
            best = stats;
    }
    mr_section_null_categories(doc, null);

    for (enum mr_metric i = 0; i < MR_METRIC_COUNT; i++)
        if (has_row(footprint, i))
            add_if_partial(&list, mr_metrics[i].name, &footprint->metrics[i]);
    if (best)
        add_if_partial(&list, "the categories", best);
    for (int i = 0; best && i < MR_CATEGORY_COUNT; i++) {
        const struct mr_stats *stats = mr_category_stats(&footprint->categories[i], headline);

        if (footprint->categories[i].present &&
            mr_partial_percent(stats) != mr_partial_percent(best))
            add_if_partial(&list, mr_categories[i].name, stats);
    }
    MR_FOR_EACH(counter, &report->counters)
        if (goes_under_category(report, counter) || is_listed_apart(report, counter))
            add_if_partial(&list, counter->name, &counter->stats);
    if (list.text.length > 0)
        mr_buffer_printf(&list.text, " (%d%%).", list.percent);
    mr_doc_sentences(doc, MR_INK_WARNING, &list.text);
    mr_buffer_free(&list.text);
}

/* Returns the number of lines that it takes. */
static int put_live_heap(struct mr_document *doc, const struct mr_report *report)
{
    const double bytes = mr_report_figure(report, &MR_LIVE_HEAP_FIGURE);

    if (isnan(bytes))
        return 0;
    mr_doc_paragraph(doc, MR_INK_FAINT,
                     mr_phrase("heap_live ends at %s, after %s.",
                               mr_amount(MR_UNIT_BYTES, bytes).text,
                               mr_basis_text(report->footprint.basis))
                         .text);
    return 1;
}

void mr_section_sizes(struct mr_document *doc, const struct mr_report *report, int lines)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer below = {0};
    struct mr_document foot = {.out = &below, .style = doc->style};
    const int last_line = mr_style_count_lines(doc->out) + lines;

    /* What follows the categories is written first, to learn how many lines it leaves them. */
    set_columns(&foot, report);
    put_counters_apart(&foot, report);

    const int rows_min = CATEGORY_ROWS_MIN - put_live_heap(&foot, report);

    put_unmeasured(&foot, report);

    set_columns(doc, report);
    if (report->footprint.metrics[MR_RSS].measured) {
        mr_buffer_puts(doc->out, "\n");
        mr_table_heading(doc);
        put_metrics(doc, report);
    }
    if (report->footprint.classified) {
        mr_buffer_puts(doc->out, "\n");
        if (report->most_processes > 1)
            mr_doc_paragraph(doc, MR_INK_FAINT,
                             mr_phrase("%s by category", mr_headline_name(report)).text);

        const int rows = last_line - mr_style_count_lines(doc->out) - mr_style_count_lines(&below);

        put_categories(doc, report, MR_MAX(rows, rows_min));
    }
    mr_buffer_puts(doc->out, mr_buffer_text(&below));
    doc->out->failed |= below.failed;
}
