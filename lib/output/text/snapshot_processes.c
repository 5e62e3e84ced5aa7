/*
 * process                              pss        rss        uss  share
 * 4242 postgres: checkpointer     98.0 MiB  160.3 MiB   20.1 MiB  43.6%
 * 7 more                          27.2 MiB  140.0 MiB    9.8 MiB  12.1%
 */
#include "output/text.h"

#include <stdio.h>

#include "analyze/snapshot_sum.h"
#include "base/array.h"
#include "base/units.h"
#include "output/cells.h"

#define ROWS_MAX 12
#define NAME_COLUMNS_MIN 24
#define NAME_COLUMNS_MAX 40
#define SIZES_MAX 3

/* A narrow terminal loses the last sizes. */
struct table {
    struct mr_buffer *out;
    const struct mr_style *style;
    enum mr_metric metrics[SIZES_MAX]; /* the leading one first */
    int sizes, name_columns;
    uint64_t whole;
};

struct row {
    const struct mr_process_snapshot *process;
    uint64_t size;
};

static struct table plan_table(struct mr_buffer *out, const struct mr_style *style,
                               const struct mr_snapshot *snapshot)
{
    const enum mr_metric lead = mr_snapshot_headline_metric(snapshot);
    const int room = style->columns - MR_SHARE_COLUMNS;
    const int fitting = MR_MAX((room - NAME_COLUMNS_MIN) / MR_SIZE_COLUMNS, 1);
    struct table table = {.out = out,
                          .style = style,
                          .metrics = {lead, lead == MR_RSS ? MR_PSS : MR_RSS, MR_USS},
                          .sizes = MR_MIN(fitting, SIZES_MAX),
                          .whole = snapshot->totals.metrics[lead]};

    table.name_columns = MR_MAX(room - table.sizes * MR_SIZE_COLUMNS, 1);
    table.name_columns = MR_MIN(table.name_columns, NAME_COLUMNS_MAX);
    return table;
}

static void put_heading(const struct table *table)
{
    mr_buffer_puts(table->out, "\n");
    mr_style_cell(table->out, table->style, MR_INK_FAINT, -table->name_columns, "process");
    for (int i = 0; i < table->sizes; i++)
        mr_style_cell(table->out, table->style, MR_INK_FAINT, MR_SIZE_COLUMNS,
                      mr_metrics[table->metrics[i]].name);
    mr_style_cell(table->out, table->style, MR_INK_FAINT, MR_SHARE_COLUMNS, "share");
    mr_style_end_line(table->out);
}

static void put_row(const struct table *table, enum mr_ink ink, const char *name,
                    const struct mr_totals *totals)
{
    const uint64_t size = totals->metrics[table->metrics[0]];

    mr_style_cell(table->out, table->style, ink, -table->name_columns, name);
    for (int i = 0; i < table->sizes; i++)
        mr_cell_size(table->out, table->style, ink, totals->metrics[table->metrics[i]]);
    if (size != MR_ABSENT)
        mr_cell_share(table->out, table->style, ink, size, table->whole);
    mr_style_end_line(table->out);
}

/* By its command line, where servers say what each process does. */
static void put_process(const struct table *table, const struct mr_process_snapshot *process)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer name = {0};
    const struct mr_target *target = &process->snapshot.target;

    mr_buffer_printf(&name, "%d ", (int)target->pid);
    if (target->command && target->command[0])
        mr_style_command(&name, target);
    else
        mr_buffer_puts(&name, process->name);
    put_row(table, MR_INK_PLAIN, mr_buffer_text(&name), &process->snapshot.totals);
    table->out->failed |= name.failed;
}

static int largest_first(const void *left, const void *right)
{
    const struct row *a = left;
    const struct row *b = right;

    if (a->size != b->size)
        return a->size > b->size ? -1 : 1;
    return a->process->snapshot.target.pid - b->process->snapshot.target.pid;
}

void mr_output_snapshot_processes_text(struct mr_buffer *out, const struct mr_style *style,
                                       const struct mr_snapshot *snapshot)
{
    const struct table table = plan_table(out, style, snapshot);
    const size_t count = snapshot->processes.count;
    const size_t listed = count <= ROWS_MAX ? count : ROWS_MAX - 1;
    MR_CLEANUP(mr_freep) struct row *rows = calloc(count, sizeof(*rows));
    struct mr_totals rest = {0};
    char text[128];

    if (!rows) {
        out->failed = true;
        return;
    }
    for (size_t i = 0; i < count; i++) {
        const struct mr_process_snapshot *process = &snapshot->processes.items[i];
        const uint64_t *metrics = process->snapshot.totals.metrics;
        const uint64_t size = metrics[table.metrics[0]];

        rows[i] = (struct row){process, size == MR_ABSENT ? metrics[MR_RSS] : size};
    }
    qsort(rows, count, sizeof(*rows), largest_first);

    put_heading(&table);
    for (size_t i = 0; i < listed; i++)
        put_process(&table, rows[i].process);
    for (size_t i = listed; i < count; i++)
        for (int metric = 0; metric < MR_METRIC_COUNT; metric++)
            rest.metrics[metric] = mr_bytes_add(rest.metrics[metric],
                                                rows[i].process->snapshot.totals.metrics[metric]);
    if (listed < count) {
        (void)snprintf(text, sizeof(text), "%zu more in --json", count - listed);
        put_row(&table, MR_INK_FAINT, text, &rest);
    }
    mr_buffer_puts(out, "\n");
    (void)snprintf(text, sizeof(text),
                   "RSS%s over %zu processes, and count%s shared pages in each.",
                   snapshot->layout.gauges.count > 0 ? " and counters are sums" : " is a sum",
                   count, snapshot->layout.gauges.count > 0 ? "" : "s");
    mr_style_wrap(out, style, MR_INK_PLAIN, 0, text);
}
