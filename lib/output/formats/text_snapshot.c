/* A snapshot as text: its totals, its categories, its processes or what malloc holds, its findings.
 */
#include "output/format.h"

#include <inttypes.h>
#include <string.h>

#include "base/containers.h"
#include "base/units.h"
#include "output/sections/sections.h"
#include "sample/snapshot.h"

#define NAME_WIDTH_MIN 24
#define NAME_WIDTH_MAX 40
#define PROCESS_ROWS_MAX 12
#define SITE_ROWS_MAX 6

static void put_totals(struct mr_document *doc, const struct mr_snapshot *snapshot)
{
    for (int row = 0; row < MR_METRIC_COUNT; row++) {
        const enum mr_metric i = mr_metric_in_row(mr_snapshot_headline_metric(snapshot), row);
        const uint64_t bytes = snapshot->totals.metrics[i];
        const bool summed = i == MR_RSS && snapshot->processes.count > 1;

        if (bytes > 0 || !mr_metrics[i].hidden_if_zero)
            mr_doc_size_fact(doc, summed ? "summed rss" : mr_metrics[i].name, bytes);
    }
    mr_doc_end_facts(doc);
}

/* This follows the table of categories. It has fewer figures, so its names may be longer. */
static void put_sites(struct mr_document *doc, const struct mr_layout *layout)
{
    const size_t count = MR_MIN(layout->site_count, SITE_ROWS_MAX);
    const int room = doc->style.columns - MR_SIZE_WIDTH - MR_SHARE_WIDTH;
    int name = doc->columns[0].width;

    if (count == 0)
        return;
    for (size_t i = 0; i < count; i++)
        name = MR_MAX(name, MR_MIN(mr_style_width(layout->sites[i].name), room));

    const struct mr_column columns[] = {
        {MR_NAMES, name, {"the VM's call sites"}},
        {MR_FIGURES, MR_SIZE_WIDTH, {"allocated"}},
        {MR_FIGURES, MR_SHARE_WIDTH, {"blocks"}},
    };

    mr_buffer_puts(doc->out, "\n");
    MR_TABLE(doc, columns);
    for (size_t i = 0; i < count; i++) {
        mr_row(doc, MR_INK_PLAIN);
        MR_CELL(doc, layout->sites[i].name);
        mr_cell_size(doc, layout->sites[i].bytes);
        MR_CELL(doc, mr_phrase("%" PRIu64, layout->sites[i].blocks).text);
        mr_row_end(doc);
    }
}

/* The processes of a tree */

struct process_table {
    const struct mr_snapshot *tree;
    enum mr_metric metrics[3]; /* the headline metric first */
};

/* A narrow terminal loses the last sizes. */
static void begin_processes(struct mr_document *doc, const struct process_table *table)
{
    int room = doc->style.columns - NAME_WIDTH_MIN - MR_SIZE_WIDTH - MR_SHARE_WIDTH;
    const int second = mr_table_fit(&room, MR_SIZE_WIDTH),
              third = mr_table_fit(&room, MR_SIZE_WIDTH);
    const struct mr_column columns[] = {
        {MR_NAMES, MR_MIN(MR_MAX(NAME_WIDTH_MIN + room, 1), NAME_WIDTH_MAX), {"process"}},
        {MR_FIGURES, MR_SIZE_WIDTH, {mr_metrics[table->metrics[0]].name}},
        {MR_FIGURES, second, {mr_metrics[table->metrics[1]].name}},
        {MR_FIGURES, third, {mr_metrics[table->metrics[2]].name}},
        {MR_FIGURES, MR_SHARE_WIDTH, {"share"}},
    };

    mr_buffer_puts(doc->out, "\n");
    MR_TABLE(doc, columns);
}

static void put_process_row(struct mr_document *doc, const struct process_table *table,
                            enum mr_ink ink, const char *name, const struct mr_totals *totals)
{
    const enum mr_metric headline = table->metrics[0];

    mr_row(doc, ink);
    MR_CELL(doc, name);
    for (size_t i = 0; i < MR_COUNT_OF(table->metrics); i++)
        mr_cell_size(doc, totals->metrics[table->metrics[i]]);
    if (totals->metrics[headline] != MR_ABSENT)
        MR_CELL(doc, mr_share((double)totals->metrics[headline],
                              (double)table->tree->totals.metrics[headline])
                         .text);
    mr_row_end(doc);
}

/* A process is named by its command line, since servers write each process's role there. */
static void put_process(struct mr_document *doc, const struct process_table *table,
                        const struct mr_process_snapshot *process)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer name = {0};
    const struct mr_target *target = &process->snapshot.target;

    mr_buffer_printf(&name, "%d ", (int)target->pid);
    if (target->command && target->command[0])
        mr_style_command(&name, target);
    else
        mr_buffer_puts(&name, process->name);
    put_process_row(doc, table, MR_INK_PLAIN, mr_buffer_text(&name), &process->snapshot.totals);
    doc->out->failed |= name.failed;
}

struct ranked_process {
    const struct mr_process_snapshot *process;
    uint64_t size;
};

static int largest_first(const void *left, const void *right)
{
    const struct ranked_process *a = left, *b = right;

    if (a->size != b->size)
        return a->size > b->size ? -1 : 1;
    return a->process->snapshot.target.pid - b->process->snapshot.target.pid;
}

static void put_processes(struct mr_document *doc, const struct mr_snapshot *tree)
{
    const enum mr_metric headline = mr_snapshot_headline_metric(tree);
    const struct process_table table = {tree,
                                        {headline, headline == MR_RSS ? MR_PSS : MR_RSS, MR_USS}};
    const size_t count = tree->processes.count;
    const size_t listed = count <= PROCESS_ROWS_MAX ? count : PROCESS_ROWS_MAX - 1;
    const bool has_counters = tree->layout.counters.count > 0;
    MR_CLEANUP(mr_freep) struct ranked_process *ranked = calloc(count, sizeof(*ranked));
    struct mr_totals rest = {0};

    if (!ranked) {
        doc->out->failed = true;
        return;
    }
    for (size_t i = 0; i < count; i++) {
        const uint64_t *metrics = tree->processes.items[i].snapshot.totals.metrics;

        ranked[i] = (struct ranked_process){
            &tree->processes.items[i], metrics[metrics[headline] == MR_ABSENT ? MR_RSS : headline]};
    }
    qsort(ranked, count, sizeof(*ranked), largest_first);

    begin_processes(doc, &table);
    for (size_t i = 0; i < listed; i++)
        put_process(doc, &table, ranked[i].process);
    for (size_t i = listed; i < count; i++)
        mr_metrics_add(rest.metrics, ranked[i].process->snapshot.totals.metrics, true);
    if (listed < count)
        put_process_row(doc, &table, MR_INK_FAINT,
                        mr_phrase("%zu more in --json", count - listed).text, &rest);
    mr_buffer_puts(doc->out, "\n");
    mr_doc_paragraph(doc, MR_INK_PLAIN,
                     mr_phrase("RSS%s over %zu processes, and count%s shared pages in each.",
                               has_counters ? " and counters are sums" : " is a sum", count,
                               has_counters ? "" : "s")
                         .text);
}

/* Malloc */

static void put_malloc(struct mr_document *doc, const struct mr_layout *layout)
{
    /* A VM that counts its own blocks splits those in use between these two counters. */
    static const struct {
        const char *counter, *title;
    } owners[] = {{"malloc_by_vm", "the VM's"}, {"malloc_outside_vm", "JNI and libraries'"}};
    const struct mr_malloc_summary *summary = &layout->malloc;

    mr_buffer_puts(doc->out, "\n");
    mr_doc_fact(doc, "malloc", summary->allocator);
    mr_doc_size_fact(doc, "in use", summary->in_use);
    mr_doc_size_fact(doc, "free", summary->free);
    mr_doc_size_fact(doc, "trimmable", summary->trimmable);
    for (size_t i = 0; i < MR_COUNT_OF(owners); i++) {
        const struct mr_counter *counter = mr_counter_find(&layout->counters, owners[i].counter);

        if (counter)
            mr_doc_size_fact(doc, owners[i].title, counter->bytes);
    }
    mr_doc_end_facts(doc);
}

void mr_output_snapshot_text(struct mr_buffer *out, const struct mr_style *style,
                             const struct mr_snapshot *snapshot, const struct mr_report *tracked,
                             const char *note)
{
    struct mr_document doc = {.out = out, .style = *style};

    mr_style_title(out, style, &snapshot->target, note);
    mr_doc_warnings_at(&doc, &snapshot->layout.warnings, MR_ABOVE_FIGURES);
    if (snapshot->totals.metrics[MR_RSS] != MR_ABSENT)
        put_totals(&doc, snapshot);
    if (snapshot->layout.ranges.count > 0) {
        mr_section_layout(&doc, snapshot);
        put_sites(&doc, &snapshot->layout);
    }
    /* Malloc's figures for a tree would count the blocks that a fork shares in each process. */
    if (snapshot->processes.count > 1)
        put_processes(&doc, snapshot);
    else if (snapshot->layout.malloc.allocator)
        put_malloc(&doc, &snapshot->layout);
    if (tracked)
        mr_section_allocations(&doc, tracked);
    mr_section_cgroup_snapshot(&doc, snapshot->cgroup);
    mr_section_closing(&doc, &snapshot->layout.warnings, &snapshot->findings);
}

static bool is_continued_by(const struct mr_range *range, const struct mr_range *next)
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

        while (range + 1 < ranges->items + ranges->count && is_continued_by(range, range + 1))
            rss += (++range)->usage.rss;
        mr_buffer_printf(out, "%012" PRIx64 "-%012" PRIx64, start, range->end);
        mr_style_cell(out, style, rss ? MR_INK_PLAIN : MR_INK_FAINT, MR_SIZE_WIDTH,
                      mr_units_size(rss).text);
        mr_buffer_printf(out, "  %-*s  %-8s  ", MR_CATEGORY_WIDTH,
                         mr_categories[range->category].name, evidence ? evidence : "-");
        mr_style_put(out, style, MR_INK_PLAIN, range->label);
        mr_style_end_line(out);
    }
}
