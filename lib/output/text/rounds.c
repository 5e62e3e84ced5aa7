/*
 * Disclaim: 12 rounds paged out 96.0 MiB, and 16.0 MiB came back.
 *                  paged out  refaulted
 * class_segments    96.0 MiB   16.0 MiB
 *                       mean       last
 * out of RSS        61.3 MiB   80.0 MiB
 *   really free     55.0 MiB   78.0 MiB
 *   in swap cache    6.3 MiB    2.0 MiB
 */
#include "output/rounds.h"

#include <stdio.h>
#include <string.h>

#include "output/cells.h"

#define NAME_COLUMNS 15
#define PART_INDENT 2
#define TRAFFIC_ROWS_MAX 5

static void put_summary(struct mr_buffer *out, const struct mr_style *style, const char *title,
                        struct mr_phrase summary)
{
    mr_style_put(out, style, MR_INK_BOLD, title);
    mr_style_wrap(out, style, MR_INK_PLAIN, (int)strlen(title), summary.text);
}

/* Rows after the first are indented by `indent`. */
static void put_table(struct mr_buffer *out, const struct mr_style *style,
                      const struct mr_rounds_table *table, int indent)
{
    const bool both = style->columns >= NAME_COLUMNS + 2 * MR_SIZE_COLUMNS;

    if (table->count == 0)
        return;
    mr_style_cell(out, style, MR_INK_FAINT, NAME_COLUMNS + MR_SIZE_COLUMNS, table->columns[0]);
    if (both)
        mr_style_cell(out, style, MR_INK_FAINT, MR_SIZE_COLUMNS, table->columns[1]);
    mr_style_end_line(out);
    for (size_t i = 0; i < table->count; i++) {
        const struct mr_rounds_row *row = &table->rows[i];
        const int margin = i > 0 ? indent : 0;

        mr_buffer_printf(out, "%*s", margin, "");
        mr_style_cell(out, style, MR_INK_PLAIN, margin - NAME_COLUMNS, row->name);
        mr_cell_size(out, style, MR_INK_PLAIN, row->sizes[0]);
        if (both)
            mr_cell_size(out, style, MR_INK_PLAIN, row->sizes[1]);
        mr_style_end_line(out);
    }
}

static void put_traffic(struct mr_buffer *out, const struct mr_style *style,
                        const struct mr_disclaim_report *disclaim)
{
    struct mr_rounds_table table = mr_rounds_traffic(disclaim);
    struct mr_rounds_row *rest = &table.rows[TRAFFIC_ROWS_MAX - 1];
    char name[32];

    if (table.count > TRAFFIC_ROWS_MAX) {
        (void)snprintf(name, sizeof(name), "%zu smaller", table.count - TRAFFIC_ROWS_MAX + 1);
        rest->name = name;
        for (size_t i = TRAFFIC_ROWS_MAX; i < table.count; i++) {
            rest->sizes[0] += table.rows[i].sizes[0];
            rest->sizes[1] += table.rows[i].sizes[1];
        }
        table.count = TRAFFIC_ROWS_MAX;
    }
    put_table(out, style, &table, 0);
}

static void put_disclaim(struct mr_buffer *out, const struct mr_style *style,
                         const struct mr_disclaim_report *disclaim)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer caveats = {0};
    const struct mr_rounds_table whereabouts = mr_rounds_whereabouts(disclaim);

    put_summary(out, style, "Disclaim: ", mr_rounds_summary(disclaim));
    put_traffic(out, style, disclaim);
    put_table(out, style, &whereabouts, PART_INDENT);
    mr_rounds_caveats(&caveats, disclaim);
    if (caveats.length > 0)
        mr_style_wrap(out, style, MR_INK_PLAIN, 0, mr_buffer_text(&caveats));
    out->failed |= caveats.failed;
}

void mr_output_rounds_text(struct mr_buffer *out, const struct mr_style *style,
                           const struct mr_report *report)
{
    if (report->disclaim.seen) {
        mr_buffer_puts(out, "\n");
        put_disclaim(out, style, &report->disclaim);
    }
    if (report->trim.count > 0) {
        mr_buffer_puts(out, "\n");
        put_summary(out, style, "Trim: ", mr_rounds_trim_summary(&report->trim));
    }
}
