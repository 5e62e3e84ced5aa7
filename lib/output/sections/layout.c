/*
 * The main table of a snapshot:
 *
 *                         rss        pss   reserved  share
 * libraries          24.1 MiB   12.0 MiB   31.5 MiB   7.0%  ━╸
 *   libjvm.so        15.2 MiB    7.6 MiB   20.1 MiB   4.4%
 * heap              200.0 MiB  200.0 MiB   1.00 GiB  58.1%  ━━━━━━
 *   counters: heap_used 96.3 MiB
 */
#include "output/sections/sections.h"

#include <math.h>
#include <string.h>

#include "base/containers.h"
#include "base/text.h"
#include "base/units.h"
#include "sample/snapshot.h"

#define NAME_WIDTH_WANTED 24
#define NAME_WIDTH_MAX 40
#define BAR_LENGTH 10
#define COUNTER_LINES 2 /* for one category */
#define PARTS_PER_CATEGORY 4
#define SHARE_OF_WHOLE_MIN 1000  /* A part needs a thousandth of the whole, */
#define SHARE_OF_CATEGORY_MIN 10 /* or a tenth of its category, so that a small one has parts. */

/* The ranges of a category that have one label. It points into the layout. */
struct part {
    enum mr_category category;
    const char *label; /* of one of its ranges */
    size_t stem;       /* the length of what their labels share: a thread's number is left out */
    size_t stacks;     /* how many, in MR_THREAD_STACKS */
    bool by_rule;
    uint64_t size; /* in the headline metric */
    struct mr_usage usage;
    uint64_t reserved;
};

struct parts {
    struct part *items;
    size_t count, capacity;
};

struct table {
    const struct mr_layout *layout;
    enum mr_metric headline, second; /* MR_RSS and MR_PSS, in the order of their columns */
    uint64_t whole;                  /* in the headline metric */
};

/* "GC Thread#3" and "pool-1-thread-12" belong to "GC Thread" and "pool-1-thread". */
static size_t pool_name_length(const char *name)
{
    size_t length = strlen(name);

    while (length > 0 && strchr("0123456789", name[length - 1]))
        length--;
    while (length > 0 && strchr(" #-_.:/", name[length - 1]))
        length--;
    return length > 0 ? length : strlen(name);
}

static struct part part_of(const struct mr_range *range, enum mr_metric metric)
{
    const bool by_rule = range->evidence == MR_EVIDENCE_RULE;
    const bool is_thread = range->category == MR_THREAD_STACKS && !by_rule &&
                           strcmp(range->label, "goroutine stacks") != 0; /* a range has many */

    return (struct part){
        .category = range->category,
        .label = range->label,
        .stem = is_thread ? pool_name_length(range->label) : strlen(range->label),
        .stacks = is_thread && (range->mapping->flags & MR_MAP_WRITE), /* not its guard */
        .by_rule = by_rule,
        .size = mr_usage_bytes(&range->usage, metric),
        .usage = range->usage,
        .reserved = range->end - range->start,
    };
}

static int by_stem(const void *left, const void *right)
{
    const struct part *a = left;
    const struct part *b = right;

    if (a->category != b->category)
        return a->category < b->category ? -1 : 1;
    if (a->stem != b->stem)
        return a->stem < b->stem ? -1 : 1;
    return memcmp(a->label, b->label, a->stem);
}

static int by_size(const void *left, const void *right)
{
    const struct part *a = left;
    const struct part *b = right;

    if (a->size != b->size)
        return a->size > b->size ? -1 : 1;
    return by_stem(a, b);
}

static void merge_alike(struct parts *parts)
{
    struct part *last = parts->items;

    MR_SORT(parts, by_stem);
    for (const struct part *part = last + 1; part < parts->items + parts->count; part++) {
        if (by_stem(last, part) != 0) {
            *++last = *part;
            continue;
        }
        last->size += part->size;
        mr_usage_add(&last->usage, &part->usage);
        last->reserved += part->reserved;
        last->stacks += part->stacks;
    }
    parts->count = (size_t)(last - parts->items) + 1;
}

/* A row "Java heap" under heap adds nothing, unlike a file, a rule or a count of threads. */
static bool repeats_category(const struct part *part, uint64_t category_size)
{
    const char *name = mr_categories[part->category].name;
    size_t same = 0;

    if (part->by_rule || part->label[0] == '/' || part->stacks > 1)
        return false;
    while (name[same] && part->label[same] == (name[same] == '_' ? ' ' : name[same]))
        same++;
    return (!name[same] && !part->label[same]) || part->size == category_size;
}

/* Sums the labelled ranges into parts, and sorts those by size. Returns false without memory. */
static bool gather_parts(struct parts *parts, const struct table *table)
{
    if (!MR_RESERVE(parts, table->layout->ranges.count))
        return false;
    MR_FOR_EACH(range, &table->layout->ranges)
        if (range->label[0])
            parts->items[parts->count++] = part_of(range, table->headline);
    if (parts->count > 0) {
        merge_alike(parts);
        MR_SORT(parts, by_size);
    }
    return true;
}

/* A narrow terminal loses the bar, then `reserved`, then the second metric, then the swap. */
static void begin_table(struct mr_document *doc, const struct table *table,
                        const struct mr_totals *totals)
{
    int room = doc->style.columns - NAME_WIDTH_WANTED - MR_SIZE_WIDTH - MR_SHARE_WIDTH;
    const int swap =
        mr_bytes_or_zero(totals->metrics[MR_SWAP]) > 0 ? mr_table_fit(&room, MR_SIZE_WIDTH) : 0;
    const int second =
        totals->metrics[table->second] != MR_ABSENT ? mr_table_fit(&room, MR_SIZE_WIDTH) : 0;
    const int reserved = mr_table_fit(&room, MR_SIZE_WIDTH);
    const int bar = mr_table_fit(&room, 2 + BAR_LENGTH);
    const struct mr_column columns[] = {
        {MR_NAMES,
         MR_MIN(MR_MAX(NAME_WIDTH_WANTED + room, MR_CATEGORY_WIDTH), NAME_WIDTH_MAX),
         {""}},
        {MR_FIGURES, MR_SIZE_WIDTH, {mr_metrics[table->headline].name}},
        {MR_FIGURES, second, {mr_metrics[table->second].name}},
        {MR_FIGURES, swap, {"swap"}},
        {MR_FIGURES, reserved, {"reserved"}},
        {MR_FIGURES, MR_SHARE_WIDTH, {"share"}},
        {MR_PICTURE, bar, {""}},
    };

    mr_buffer_puts(doc->out, "\n");
    MR_TABLE(doc, columns);
}

static void put_bar(struct mr_document *doc, double share)
{
    char bar[BAR_LENGTH * sizeof("━")] = "", *end = bar;
    long halves = lround(fmin(share, 1) * 2 * BAR_LENGTH);

    for (; halves >= 2; halves -= 2)
        end = stpcpy(end, doc->style.unicode ? "━" : "=");
    if (halves == 1)
        stpcpy(end, doc->style.unicode ? "╸" : "-");
    MR_CELL(doc, bar, .ink = MR_INK_ACCENT);
}

static void put_row(struct mr_document *doc, const struct table *table, const struct part *part,
                    bool nested)
{
    const struct mr_phrase pool =
        mr_phrase("%.*s (%zu)", (int)part->stem, part->label, part->stacks);
    struct mr_cell name = {.text = part->label, .indent = nested ? 2 : 0};

    if (part->stacks > 1)
        name.text = pool.text;
    else if (name.text[0] == '/' && name.indent + mr_style_width(name.text) > doc->columns[0].width)
        name.text = mr_text_base_name(name.text);
    mr_row(doc, nested ? MR_INK_FAINT : MR_INK_PLAIN);
    mr_cell_put(doc, name);
    mr_cell_size(doc, part->size);
    mr_cell_size(doc, mr_usage_bytes(&part->usage, table->second));
    mr_cell_size(doc, part->usage.swap);
    mr_cell_size(doc, part->reserved);
    MR_CELL(doc, mr_share((double)part->size, (double)table->whole).text);
    if (!nested && table->whole > 0)
        put_bar(doc, (double)part->size / (double)table->whole);
    mr_row_end(doc);
}

/* Says how much of a category is estimated, unless that is 1% or less, as for a guard page. */
static void put_estimate(struct mr_document *doc, const struct table *table,
                         enum mr_category category)
{
    const uint64_t estimated = table->layout->estimated[category];
    const uint64_t rss = table->layout->categories[category].rss;
    const struct mr_phrase text =
        estimated == rss ? mr_phrase("  estimated: all of it")
                         : mr_phrase("  estimated: %s of %s", mr_units_size(estimated).text,
                                     table->headline == MR_RSS ? "it" : "its rss");

    if (estimated > rss / 100)
        mr_doc_unwrapped(doc, "", MR_INK_ACCENT, text.text);
}

/* Sorts a runtime's main counters before those with a dot in their name, and each by size. */
static int by_interest(const void *left, const void *right)
{
    const struct mr_counter *a = left;
    const struct mr_counter *b = right;
    const bool a_is_member = strchr(a->name, '.');

    if (a_is_member != (strchr(b->name, '.') != NULL))
        return a_is_member ? 1 : -1;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return strcmp(a->name, b->name);
}

/* Returns whether other counters, named "NAME.something", split this one's bytes. */
static bool is_parent(const struct mr_counter_list *counters, const struct mr_counter *counter)
{
    const size_t length = strlen(counter->name);

    MR_FOR_EACH(other, counters)
        if (strncmp(other->name, counter->name, length) == 0 && other->name[length] == '.')
            return true;
    return false;
}

/* "openj9.vm.threads.other" is "threads", and the first of a family has "openj9: " before it. */
static void put_counter(struct mr_buffer *text, const struct mr_counter *counter,
                        const struct mr_counter *previous)
{
    const char *name = counter->name;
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
                     mr_units_size(counter->bytes).text);
}

/* Counters get no rows: they are not resident bytes, and do not add up to their category. */
static void put_counters(struct mr_document *doc, const struct mr_layout *layout,
                         enum mr_category category)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};
    struct mr_counter counters[MR_COUNTERS_MAX];
    const size_t room = (size_t)MR_MAX(doc->style.columns - 24, 1) * COUNTER_LINES;
    size_t count = 0, shown = 0;

    /* Malloc's own figures have a paragraph below the table. */
    MR_FOR_EACH(counter, &layout->counters)
        if (counter->category == category && counter->bytes != MR_ABSENT &&
            !is_parent(&layout->counters, counter) &&
            !(layout->malloc.allocator && mr_text_starts_with(counter->name, "malloc_")))
            counters[count++] = *counter;
    if (count == 0)
        return;
    qsort(counters, count, sizeof(*counters), by_interest);
    for (; shown < count && text.length < room; shown++)
        put_counter(&text, &counters[shown], shown ? &counters[shown - 1] : NULL);
    if (shown < count)
        mr_buffer_printf(&text, ", %zu more in --json", count - shown);
    mr_doc_indented(doc, MR_INK_ACCENT, mr_buffer_text(&text));
    doc->out->failed |= text.failed;
    for (size_t i = 0; i < shown; i++)
        if (counters[i].basis != MR_BASIS_NONE)
            mr_doc_indented(doc, MR_INK_FAINT, mr_basis_note(counters[i].basis).text);
}

static void put_category(struct mr_document *doc, const struct table *table,
                         const struct parts *parts, enum mr_category category)
{
    const struct mr_usage *usage = &table->layout->categories[category];
    const struct part all = {.label = mr_categories[category].name,
                             .size = mr_usage_bytes(usage, table->headline),
                             .usage = *usage,
                             .reserved = table->layout->reserved[category]};
    const uint64_t least =
        MR_MIN(table->whole / SHARE_OF_WHOLE_MIN, all.size / SHARE_OF_CATEGORY_MIN);
    int rows = 0;

    if (usage->rss == 0 && mr_bytes_or_zero(usage->swap) == 0)
        return;
    put_row(doc, table, &all, false);
    MR_FOR_EACH(part, parts)
        if (part->category == category && part->size > least && !repeats_category(part, all.size) &&
            rows++ < PARTS_PER_CATEGORY)
            put_row(doc, table, part, true);
    put_estimate(doc, table, category);
    put_counters(doc, table->layout, category);
}

void mr_section_layout(struct mr_document *doc, const struct mr_snapshot *snapshot)
{
    const enum mr_metric headline = mr_snapshot_headline_metric(snapshot);
    struct table table = {&snapshot->layout, headline, headline == MR_RSS ? MR_PSS : MR_RSS, 0};
    enum mr_category order[MR_CATEGORY_COUNT];
    uint64_t sizes[MR_CATEGORY_COUNT];
    struct parts parts = {0};

    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++) {
        sizes[i] = mr_usage_bytes(&snapshot->layout.categories[i], headline);
        table.whole += sizes[i];
    }
    mr_category_rank(order, sizes);
    doc->out->failed |= !gather_parts(&parts, &table);
    begin_table(doc, &table, &snapshot->totals);
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++)
        put_category(doc, &table, &parts, order[i]);
    free(parts.items);
    mr_section_null_categories(doc, snapshot->layout.unrecognised);
}
