/*
 * PSS by process        mean       peak   length  share
 * 4242 postgres     98.0 MiB  120.3 MiB   30.0 s  43.6%
 * 7 more                                          12.1%
 */
#include "output/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/units.h"
#include "output/cells.h"
#include "output/digest.h"

#define ROWS_MAX 6
#define LENGTH_COLUMNS 9

/* A narrow terminal loses the length, then the share, then `peak`. */
struct table {
    struct mr_buffer *out;
    const struct mr_style *style;
    int name; /* its columns */
    bool peak, share, length;
};

struct name {
    char text[16 + sizeof((struct mr_process_report){0}.name)];
};

static struct name name_of(const struct mr_process_report *process)
{
    struct name name;

    (void)snprintf(name.text, sizeof(name.text), "%d %s", (int)process->pid, process->name);
    return name;
}

static struct table plan_table(struct mr_buffer *out, const struct mr_style *style,
                               const struct mr_digest_processes *list)
{
    struct table table = {.out = out, .style = style, .name = MR_CATEGORY_COLUMNS};

    for (size_t i = 0; i < list->count; i++)
        table.name = MR_MAX(table.name, mr_style_width(name_of(list->items[i]).text));
    table.name = MR_MIN(table.name, MR_MAX(style->columns / 3, MR_CATEGORY_COLUMNS));

    const int room = style->columns - table.name - 2 * MR_SIZE_COLUMNS;

    table.peak = room >= 0;
    table.share = room >= MR_SHARE_COLUMNS;
    table.length = room >= MR_SHARE_COLUMNS + LENGTH_COLUMNS;
    return table;
}

/* All but the share, and the end of the line. */
static void put_cells(const struct table *table, enum mr_ink ink, const char *name,
                      const char *mean, const char *peak, const char *length)
{
    mr_style_cell(table->out, table->style, ink, -table->name, name);
    mr_style_cell(table->out, table->style, ink, MR_SIZE_COLUMNS, mean);
    if (table->peak)
        mr_style_cell(table->out, table->style, ink, MR_SIZE_COLUMNS, peak);
    if (table->length)
        mr_style_cell(table->out, table->style, ink, LENGTH_COLUMNS, length);
}

static void put_share(const struct table *table, enum mr_ink ink, double area, double whole)
{
    const double scale = 0x1p40 / fmax(whole, 1); /* an area may be more than a size can hold */

    if (table->share)
        mr_cell_share(table->out, table->style, ink, (uint64_t)(fmax(area, 0) * scale),
                      (uint64_t)(whole * scale));
}

/* The time that its mean is over. */
static int64_t length_of(const struct mr_stats *stats)
{
    return (int64_t)fmin(stats->area / fmax((double)stats->mean, 1) * MR_SECOND, 0x1p62);
}

void mr_output_processes_text(struct mr_buffer *out, const struct mr_style *style,
                              const struct mr_report *report)
{
    const struct mr_digest_processes list = mr_digest_processes(report, ROWS_MAX);
    const struct table table = plan_table(out, style, &list);
    double rest = list.area;
    char name[32];

    if (report->most_processes <= 1 || list.count == 0)
        return;
    mr_buffer_puts(out, "\n");
    put_cells(&table, MR_INK_FAINT, list.metric == MR_PSS ? "PSS by process" : "RSS by process",
              "mean", "peak", "length");
    if (table.share)
        mr_style_cell(out, style, MR_INK_FAINT, MR_SHARE_COLUMNS, "share");
    mr_style_end_line(out);
    for (size_t i = 0; i < list.count; i++) {
        const struct mr_stats *stats = mr_digest_process_stats(list.items[i], list.metric);

        if (stats->measured) {
            put_cells(&table, MR_INK_PLAIN, name_of(list.items[i]).text,
                      mr_units_size(stats->mean).text, mr_units_size(stats->peak).text,
                      mr_units_duration(length_of(stats)).text);
            put_share(&table, MR_INK_PLAIN, stats->area, list.area);
            rest -= stats->area;
        } else {
            put_cells(&table, MR_INK_PLAIN, name_of(list.items[i]).text, "-", "-", "-");
        }
        mr_style_end_line(out);
    }
    if (list.others > 0) {
        (void)snprintf(name, sizeof(name), "%" PRIu64 " more", list.others);
        put_cells(&table, MR_INK_FAINT, name, "", "", "");
        put_share(&table, MR_INK_FAINT, rest, list.area);
        mr_style_end_line(out);
    }
}
