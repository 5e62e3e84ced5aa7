/*
 * java -jar api.jar  pid 42 · hotspot
 * rss 344.2 MiB · pss 330.0 MiB · uss 321.7 MiB · swap 0 B · anon_swap 301.2 MiB
 *
 *                         rss        pss   reserved  share
 * libraries          24.1 MiB   12.0 MiB   31.5 MiB   7.0%  ━╸
 *   libjvm.so        15.2 MiB    7.6 MiB   20.1 MiB   4.4%
 * heap              200.0 MiB  200.0 MiB   1.00 GiB  58.1%  ━━━━━━
 *   counters: heap_used 96.3 MiB
 */
#include "output/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "analyze/snapshot_sum.h"
#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "model/unknown.h"
#include "output/allocations.h"
#include "output/cells.h"
#include "output/digest.h"
#include "output/text/parts.h"

#define NAME_COLUMNS_MAX 40
#define BAR_COLUMNS 12
#define COUNTER_LINES 2 /* for one category */
#define SITE_LINES 6

struct table {
    struct mr_buffer *out;
    const struct mr_style *style;
    enum mr_metric lead, second; /* MR_RSS and MR_PSS, in the order of their columns */
    uint64_t whole;              /* of the leading metric */
    int name_columns;
    bool has_second, swap, reserved, bar;
};

static bool is_positive(uint64_t bytes)
{
    return bytes > 0 && bytes != MR_ABSENT;
}

static struct table plan_table(struct mr_buffer *out, const struct mr_style *style,
                               const struct mr_snapshot *snapshot)
{
    const enum mr_metric lead = mr_snapshot_headline_metric(snapshot);
    struct table table = {
        .out = out, .style = style, .lead = lead, .second = lead == MR_RSS ? MR_PSS : MR_RSS};
    int room = style->columns - MR_SIZE_COLUMNS - MR_SHARE_COLUMNS;
    const int names_wanted = 24;
    const struct {
        bool *shown;
        bool wanted;
        int columns;
    } extras[] = {
        {&table.swap, is_positive(snapshot->totals.metrics[MR_SWAP]), MR_SIZE_COLUMNS},
        {&table.has_second, snapshot->totals.metrics[table.second] != MR_ABSENT, MR_SIZE_COLUMNS},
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
        table.whole += mr_usage_bytes(&snapshot->layout.categories[i], lead);
    return table;
}

static void put_heading(const struct table *table)
{
    struct mr_buffer *out = table->out;
    const struct mr_style *style = table->style;

    mr_buffer_puts(out, "\n");
    mr_style_cell(out, style, MR_INK_FAINT, table->name_columns + MR_SIZE_COLUMNS,
                  mr_metrics[table->lead].name);
    if (table->has_second)
        mr_style_cell(out, style, MR_INK_FAINT, MR_SIZE_COLUMNS, mr_metrics[table->second].name);
    if (table->swap)
        mr_style_cell(out, style, MR_INK_FAINT, MR_SIZE_COLUMNS, "swap");
    if (table->reserved)
        mr_style_cell(out, style, MR_INK_FAINT, MR_SIZE_COLUMNS, "reserved");
    mr_style_cell(out, style, MR_INK_FAINT, MR_SHARE_COLUMNS, "share");
    mr_style_end_line(out);
}

static void put_row(const struct table *table, const struct mr_part *part, bool nested)
{
    struct mr_buffer *out = table->out;
    const struct mr_style *style = table->style;
    enum mr_ink ink = nested ? MR_INK_FAINT : MR_INK_PLAIN;
    int indent = nested ? 2 : 0;
    int room = table->name_columns - indent;
    const char *name = part->label;
    char pool[96];

    if (part->stacks > 1) {
        (void)snprintf(pool, sizeof(pool), "%.*s (%zu)", (int)part->stem, name, part->stacks);
        name = pool;
    } else if (name[0] == '/' && mr_style_width(name) > room)
        name = mr_text_base_name(name);
    mr_buffer_printf(out, "%*s", indent, "");
    mr_style_cell(out, style, ink, -room, name);
    mr_cell_size(out, style, ink, part->size);
    if (table->has_second)
        mr_cell_size(out, style, ink, mr_usage_bytes(&part->usage, table->second));
    if (table->swap)
        mr_cell_size(out, style, ink, part->usage.swap);
    if (table->reserved)
        mr_cell_size(out, style, ink, part->reserved);
    mr_cell_share(out, style, ink, part->size, table->whole);
    if (table->bar && !nested)
        mr_cell_bar(out, style, BAR_COLUMNS, part->size, table->whole);
    mr_style_end_line(out);
}

/* A runtime's main figures come before the members of a family, and then the largest. */
static int by_interest(const void *left, const void *right)
{
    const struct mr_gauge *a = left;
    const struct mr_gauge *b = right;
    const bool a_is_member = strchr(a->name, '.');

    if (a_is_member != (strchr(b->name, '.') != NULL))
        return a_is_member ? 1 : -1;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return strcmp(a->name, b->name);
}

/* Its bytes are its children's, which say more. */
static bool is_parent(const struct mr_gauges *gauges, const struct mr_gauge *gauge)
{
    const size_t length = strlen(gauge->name);

    MR_FOR_EACH(other, gauges)
        if (strncmp(other->name, gauge->name, length) == 0 && other->name[length] == '.')
            return true;
    return false;
}

/* "openj9.vm.threads.other" is "threads", and the first of a family has "openj9: " before it. */
static void put_counter(struct mr_buffer *text, const struct mr_gauge *gauge,
                        const struct mr_gauge *previous)
{
    const char *name = gauge->name;
    const size_t family = strcspn(name, ".");
    size_t length = strlen(name);

    if (name[family] == '.' && !(previous && strncmp(previous->name, name, family + 1) == 0))
        mr_buffer_printf(text, "%s%.*s: ", previous ? "; " : "", (int)family, name);
    else
        mr_buffer_puts(text, previous ? ", " : "counters: ");
    if (mr_text_ends_with(name, ".other") && strcmp(name + family, ".other") != 0)
        length -= strlen(".other");

    const char *dot = memrchr(name, '.', length);
    const char *leaf = dot ? dot + 1 : name;
    mr_buffer_printf(text, "%.*s %s", (int)(name + length - leaf), leaf,
                     mr_units_size(gauge->bytes).text);
}

/* Not as rows: they are not resident bytes, and do not add up to their category. */
static void put_counters(const struct table *table, const struct mr_layout *layout,
                         enum mr_category category)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};
    struct mr_gauge gauges[MR_GAUGES_MAX];
    const size_t room = (size_t)MR_MAX(table->style->columns - 24, 1) * COUNTER_LINES;
    size_t count = 0, shown = 0;

    /* Malloc's own figures have a paragraph below the table. */
    MR_FOR_EACH(gauge, &layout->gauges)
        if (gauge->category == category && gauge->bytes != MR_ABSENT &&
            !is_parent(&layout->gauges, gauge) &&
            !(layout->malloc.allocator && mr_text_starts_with(gauge->name, "malloc_")))
            gauges[count++] = *gauge;
    if (count == 0)
        return;
    qsort(gauges, count, sizeof(*gauges), by_interest);
    for (; shown < count && text.length < room; shown++)
        put_counter(&text, &gauges[shown], shown ? &gauges[shown - 1] : NULL);
    if (shown < count)
        mr_buffer_printf(&text, ", %zu more in --json", count - shown);
    mr_buffer_puts(table->out, "  ");
    mr_style_wrap(table->out, table->style, MR_INK_ACCENT, 2, mr_buffer_text(&text));
    table->out->failed |= text.failed;
}

/* A sliver, such as a guard page that was told by its shape, is not worth a line. */
static void put_estimate(const struct table *table, const struct mr_layout *layout,
                         enum mr_category category)
{
    const uint64_t estimated = layout->estimated[category];
    const uint64_t rss = layout->categories[category].rss;
    char text[64];

    if (estimated <= rss / 100)
        return;
    const struct mr_units_text size = mr_units_size(estimated);
    (void)snprintf(text, sizeof(text), "  estimated: %s of %s",
                   estimated == rss ? "all" : size.text,
                   estimated == rss || table->lead == MR_RSS ? "it" : "its rss");
    mr_style_put(table->out, table->style, MR_INK_ACCENT, text);
    mr_style_end_line(table->out);
}

static void put_categories(const struct table *table, const struct mr_layout *layout)
{
    enum mr_category order[MR_CATEGORY_COUNT];
    uint64_t sizes[MR_CATEGORY_COUNT];
    struct mr_parts parts = {0};

    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++)
        sizes[i] = mr_usage_bytes(&layout->categories[i], table->lead);
    mr_category_rank(order, sizes);
    table->out->failed |= !mr_parts_gather(&parts, layout, table->lead);
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++) {
        const enum mr_category category = order[i];
        const struct mr_part all = {.label = mr_categories[category].name,
                                    .size = sizes[category],
                                    .usage = layout->categories[category],
                                    .reserved = layout->reserved[category]};

        if (all.usage.rss == 0 && !is_positive(all.usage.swap))
            continue;
        put_row(table, &all, false);
        MR_FOR_EACH(part, &parts)
            if (part->category == category)
                put_row(table, part, true);
        put_estimate(table, layout, category);
        put_counters(table, layout, category);
    }
    free(parts.items);
    mr_cell_null_categories(table->out, table->style, layout->unrecognised);
}

static void put_totals(struct mr_buffer *out, const struct mr_style *style,
                       const struct mr_snapshot *snapshot)
{
    int column = 0;

    for (int row = 0; row < MR_METRIC_COUNT; row++) {
        const enum mr_metric i = mr_digest_metric_at(mr_snapshot_headline_metric(snapshot), row);
        const uint64_t bytes = snapshot->totals.metrics[i];
        const bool summed = i == MR_RSS && snapshot->processes.count > 1;

        if (bytes > 0 || !mr_metrics[i].hidden_if_zero)
            mr_cell_fact(out, style, &column, summed ? "summed rss" : mr_metrics[i].name, bytes);
    }
    mr_style_end_line(out);
}

static void put_sites(const struct table *table, const struct mr_layout *layout)
{
    struct mr_buffer *out = table->out;
    const struct mr_style *style = table->style;
    const size_t count = MR_MIN(layout->site_count, SITE_LINES);
    const int room = style->columns - MR_SIZE_COLUMNS - MR_SHARE_COLUMNS;
    int columns = table->name_columns;

    if (count == 0)
        return;
    /* This table has fewer figures than the one above, so its names may be longer. */
    for (size_t i = 0; i < count; i++) {
        const int wanted = MR_MIN(mr_style_width(layout->sites[i].name), room);
        columns = MR_MAX(columns, wanted);
    }
    mr_buffer_puts(out, "\n");
    mr_style_cell(out, style, MR_INK_FAINT, -columns, "the VM's call sites");
    mr_style_cell(out, style, MR_INK_FAINT, MR_SIZE_COLUMNS, "allocated");
    mr_style_cell(out, style, MR_INK_FAINT, MR_SHARE_COLUMNS, "blocks");
    mr_style_end_line(out);
    for (size_t i = 0; i < count; i++) {
        mr_style_cell(out, style, MR_INK_PLAIN, -columns, layout->sites[i].name);
        mr_cell_size(out, style, MR_INK_PLAIN, layout->sites[i].bytes);
        mr_buffer_printf(out, " %*" PRIu64, MR_SHARE_COLUMNS - 1, layout->sites[i].blocks);
        mr_style_end_line(out);
    }
}

void mr_output_snapshot_text(struct mr_buffer *out, const struct mr_style *style,
                             const struct mr_snapshot *snapshot, const struct mr_report *tracked,
                             const char *note)
{
    MR_CLEANUP(mr_warnings_free) struct mr_warnings first = {0};
    MR_CLEANUP(mr_warnings_free) struct mr_warnings rest = {0};

    mr_unknown_split_warnings(&snapshot->layout.warnings, &first, &rest);
    mr_style_title(out, style, &snapshot->target, note);
    mr_cell_first_warnings(out, style, &first);
    put_totals(out, style, snapshot);
    if (snapshot->layout.ranges.count > 0) {
        const struct table table = plan_table(out, style, snapshot);

        put_heading(&table);
        put_categories(&table, &snapshot->layout);
        put_sites(&table, &snapshot->layout);
    }
    /* Malloc's figures for a tree would count the blocks that a fork shares in each process. */
    if (snapshot->processes.count > 1)
        mr_output_snapshot_processes_text(out, style, snapshot);
    else
        mr_output_malloc_text(out, style, &snapshot->layout);
    if (tracked)
        mr_output_allocations_text(out, style, tracked);
    mr_style_warnings(out, style, &rest);
}

static bool continues(const struct mr_range *range, const struct mr_range *next)
{
    return range->end == next->start && range->category == next->category &&
           range->evidence == next->evidence && strcmp(range->label, next->label) == 0;
}

void mr_output_ranges_text(struct mr_buffer *out, const struct mr_style *style,
                           const struct mr_ranges *ranges)
{
    mr_style_put(out, style, MR_INK_FAINT,
                 "range                            rss  category        evidence  label");
    mr_style_end_line(out);
    MR_FOR_EACH(range, ranges) {
        const char *evidence = mr_evidence_name(range->evidence);
        const uint64_t start = range->start;
        uint64_t rss = range->usage.rss;

        while (range + 1 < ranges->items + ranges->count && continues(range, range + 1))
            rss += (++range)->usage.rss;
        mr_buffer_printf(out, "%012" PRIx64 "-%012" PRIx64, start, range->end);
        mr_cell_size(out, style, rss ? MR_INK_PLAIN : MR_INK_FAINT, rss);
        mr_buffer_printf(out, "  %-*s  %-8s  ", MR_CATEGORY_COLUMNS,
                         mr_categories[range->category].name, evidence ? evidence : "-");
        mr_style_put(out, style, MR_INK_PLAIN, range->label);
        mr_style_end_line(out);
    }
}
