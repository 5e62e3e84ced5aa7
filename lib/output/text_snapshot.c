/*
 * java -jar api.jar  pid 42 · hotspot
 * rss 344.2 MiB · pss 330.0 MiB · uss 321.7 MiB · swap 0 B · anon_swap 301.2 MiB
 *
 *                         rss        pss   reserved  share
 * libraries          24.1 MiB   12.0 MiB   31.5 MiB   7.0%  ━╸
 *   libjvm.so        15.2 MiB    7.6 MiB   20.1 MiB   4.4%
 */
#include "output/text.h"

#include <inttypes.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "output/figure.h"

#define NAME_COLUMNS_MAX 40
#define BAR_COLUMNS 12
#define PARTS_PER_CATEGORY 4
#define PART_SHARE_MIN 1000 /* a part under a thousandth of the RSS explains nothing */

/* A category, or the ranges in one that have the same label. */
struct part {
    enum mr_category category;
    const char *label;
    struct mr_usage usage;
    uint64_t reserved;
};

struct parts {
    struct part *items;
    size_t count, capacity;
};

struct table {
    struct mr_buffer *out;
    const struct mr_style *style;
    uint64_t whole;
    int name_columns;
    bool pss, swap, reserved, bar;
};

static int by_label(const void *left, const void *right)
{
    const struct part *a = left;
    const struct part *b = right;

    if (a->category != b->category)
        return a->category < b->category ? -1 : 1;
    return strcmp(a->label, b->label);
}

static int by_size(const void *left, const void *right)
{
    const struct part *a = left;
    const struct part *b = right;

    if (a->usage.rss != b->usage.rss)
        return a->usage.rss > b->usage.rss ? -1 : 1;
    return by_label(a, b);
}

/* Largest first. False when memory is out. */
static bool gather_parts(struct parts *parts, const struct mr_ranges *ranges)
{
    size_t last = 0;

    MR_FOR_EACH(range, ranges) {
        if (!range->label[0])
            continue;

        struct part *part = MR_PUSH(parts);

        if (!part)
            return false;
        *part =
            (struct part){range->category, range->label, range->usage, range->end - range->start};
    }
    if (parts->count == 0)
        return true;
    qsort(parts->items, parts->count, sizeof(struct part), by_label);
    for (size_t i = 1; i < parts->count; i++) {
        if (by_label(&parts->items[last], &parts->items[i]) == 0) {
            mr_usage_add(&parts->items[last].usage, &parts->items[i].usage);
            parts->items[last].reserved += parts->items[i].reserved;
        } else {
            parts->items[++last] = parts->items[i];
        }
    }
    parts->count = last + 1;
    qsort(parts->items, parts->count, sizeof(struct part), by_size);
    return true;
}

/* The spare rows of the screen go to the largest parts, whichever category they are in. */
static void keep_largest(struct parts *parts, int rows, uint64_t whole)
{
    int taken[MR_CATEGORY_COUNT] = {0};
    size_t kept = 0;

    MR_FOR_EACH(part, parts) {
        if ((int)kept >= rows || part->usage.rss <= whole / PART_SHARE_MIN)
            break;
        if (taken[part->category]++ < PARTS_PER_CATEGORY)
            parts->items[kept++] = *part;
    }
    parts->count = kept;
}

static bool is_positive(uint64_t bytes)
{
    return bytes > 0 && bytes != MR_ABSENT;
}

static struct table plan_table(struct mr_buffer *out, const struct mr_style *style,
                               const struct mr_snapshot *snapshot)
{
    struct table table = {.out = out, .style = style};
    int room = style->columns - MR_SIZE_COLUMNS - MR_SHARE_COLUMNS;
    const int names_wanted = 24;
    const struct {
        bool *shown;
        bool wanted;
        int columns;
    } extras[] = {
        {&table.swap, is_positive(snapshot->totals.metrics[MR_SWAP]), MR_SIZE_COLUMNS},
        {&table.pss, true, MR_SIZE_COLUMNS},
        {&table.reserved, true, MR_SIZE_COLUMNS},
        {&table.bar, true, BAR_COLUMNS},
    };

    for (size_t i = 0; i < MR_COUNT_OF(extras); i++) {
        *extras[i].shown = extras[i].wanted && room - extras[i].columns >= names_wanted;
        if (*extras[i].shown)
            room -= extras[i].columns;
    }
    table.name_columns = room < MR_CATEGORY_COLUMNS ? MR_CATEGORY_COLUMNS : room;
    table.name_columns = MR_MIN(table.name_columns, NAME_COLUMNS_MAX);
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++)
        table.whole += snapshot->layout.categories[i].rss;
    return table;
}

static void put_heading(const struct table *table)
{
    struct mr_buffer *out = table->out;
    const struct mr_style *style = table->style;

    mr_buffer_puts(out, "\n");
    mr_style_cell(out, style, MR_INK_FAINT, table->name_columns + MR_SIZE_COLUMNS, "rss");
    if (table->pss)
        mr_style_cell(out, style, MR_INK_FAINT, MR_SIZE_COLUMNS, "pss");
    if (table->swap)
        mr_style_cell(out, style, MR_INK_FAINT, MR_SIZE_COLUMNS, "swap");
    if (table->reserved)
        mr_style_cell(out, style, MR_INK_FAINT, MR_SIZE_COLUMNS, "reserved");
    mr_style_cell(out, style, MR_INK_FAINT, MR_SHARE_COLUMNS, "share");
    mr_style_end_line(out);
}

static void put_row(const struct table *table, const struct part *part, bool nested)
{
    struct mr_buffer *out = table->out;
    const struct mr_style *style = table->style;
    enum mr_ink ink = nested ? MR_INK_FAINT : MR_INK_PLAIN;
    int indent = nested ? 2 : 0;
    int room = table->name_columns - indent;
    const char *name = part->label;

    if (name[0] == '/' && mr_style_width(name) > room)
        name = mr_text_base_name(name);
    mr_buffer_printf(out, "%*s", indent, "");
    mr_style_cell(out, style, ink, -room, name);
    mr_figure_size(out, style, ink, part->usage.rss);
    if (table->pss)
        mr_figure_size(out, style, ink, part->usage.pss);
    if (table->swap)
        mr_figure_size(out, style, ink, part->usage.swap);
    if (table->reserved)
        mr_figure_size(out, style, ink, part->reserved);
    mr_figure_share(out, style, ink, part->usage.rss, table->whole);
    if (table->bar && !nested)
        mr_figure_bar(out, style, BAR_COLUMNS, part->usage.rss, table->whole);
    mr_style_end_line(out);
}

static void put_categories(const struct table *table, const struct mr_layout *layout, int rows)
{
    enum mr_category order[MR_CATEGORY_COUNT];
    uint64_t sizes[MR_CATEGORY_COUNT];
    bool listed[MR_CATEGORY_COUNT];
    struct parts parts = {0};

    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++) {
        sizes[i] = layout->categories[i].rss;
        listed[i] = sizes[i] > 0 || is_positive(layout->categories[i].swap);
        rows -= listed[i];
    }
    mr_figure_rank(order, sizes);
    table->out->failed |= !gather_parts(&parts, &layout->ranges);
    keep_largest(&parts, rows, table->whole);
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++) {
        enum mr_category category = order[i];
        const struct part all = {category, mr_categories[category].name,
                                 layout->categories[category], layout->reserved[category]};

        if (listed[category])
            put_row(table, &all, false);
        MR_FOR_EACH(part, &parts)
            if (part->category == category)
                put_row(table, part, true);
    }
    free(parts.items);
}

static void put_total(struct mr_buffer *out, const struct mr_style *style, int *column,
                      const char *name, uint64_t bytes)
{
    if (bytes != MR_ABSENT)
        mr_style_fact(out, style, column, name, mr_units_size(bytes).text);
}

static void put_totals(struct mr_buffer *out, const struct mr_style *style,
                       const struct mr_totals *totals)
{
    int column = 0;

    for (size_t i = 0; i < MR_METRIC_COUNT; i++)
        put_total(out, style, &column, mr_metrics[i].name, totals->metrics[i]);
    if (totals->lazy_free > 0)
        put_total(out, style, &column, "lazy_free", totals->lazy_free);
    if (totals->hugetlb > 0)
        put_total(out, style, &column, "hugetlb", totals->hugetlb);
    mr_style_end_line(out);
}

void mr_output_snapshot_text(struct mr_buffer *out, const struct mr_style *style,
                             const struct mr_snapshot *snapshot, const char *note)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer foot = {0};
    int last_line = mr_style_count_lines(out) + MR_SCREEN_LINES;

    mr_style_warnings(&foot, style, &snapshot->layout.warnings);
    mr_style_title(out, style, &snapshot->target, note);
    put_totals(out, style, &snapshot->totals);
    if (snapshot->layout.ranges.count > 0) {
        const struct table table = plan_table(out, style, snapshot);

        put_heading(&table);
        put_categories(&table, &snapshot->layout,
                       last_line - mr_style_count_lines(out) - mr_style_count_lines(&foot));
    }
    mr_buffer_puts(out, mr_buffer_text(&foot));
    out->failed |= foot.failed;
}

void mr_output_ranges_text(struct mr_buffer *out, const struct mr_style *style,
                           const struct mr_ranges *ranges)
{
    mr_style_put(out, style, MR_INK_FAINT,
                 "range                            rss  category        evidence  label");
    mr_style_end_line(out);
    MR_FOR_EACH(range, ranges) {
        const char *evidence = mr_evidence_name(range->evidence);

        mr_buffer_printf(out, "%012" PRIx64 "-%012" PRIx64, range->start, range->end);
        mr_figure_size(out, style, range->usage.rss ? MR_INK_PLAIN : MR_INK_FAINT,
                       range->usage.rss);
        mr_buffer_printf(out, "  %-*s  %-8s  ", MR_CATEGORY_COLUMNS,
                         mr_categories[range->category].name, evidence ? evidence : "-");
        mr_style_put(out, style, MR_INK_PLAIN, range->label);
        mr_style_end_line(out);
    }
}
