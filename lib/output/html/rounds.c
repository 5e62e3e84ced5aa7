#include "output/rounds.h"

#include <math.h>
#include <stdio.h>

#include "output/html/page.h"

static void put_table(struct mr_buffer *out, const char *id, const char *title,
                      const struct mr_rounds_table *table, const char *note)
{
    char columns[64];

    (void)snprintf(columns, sizeof(columns), "%s||%s|%s", table->subject, table->columns[0],
                   table->columns[1]);
    mr_page_begin_table(out, id, title, columns);
    for (size_t i = 0; i < table->count; i++) {
        const struct mr_rounds_row *row = &table->rows[i];
        const int category = mr_category_find(row->name);

        mr_buffer_puts(out, "\n<tr><th>");
        if (category >= 0)
            mr_page_swatch(out, category);
        mr_buffer_printf(out, "%s<td class='wide'>", row->name);
        for (int j = 0; j < 2; j++)
            mr_page_cell(out, row->sizes[j] == MR_ABSENT ? (double)NAN : (double)row->sizes[j],
                         MR_UNIT_BYTES);
    }
    mr_page_end_table(out, note);
}

static void put_disclaim(struct mr_buffer *out, const struct mr_disclaim_report *disclaim)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer note = {0};
    const struct mr_rounds_table traffic = mr_rounds_traffic(disclaim);
    const struct mr_rounds_table whereabouts = mr_rounds_whereabouts(disclaim);

    mr_buffer_printf(&note, "%s ", mr_rounds_summary(disclaim).text);
    mr_rounds_caveats(&note, disclaim);
    put_table(out, "disclaim", "Disclaim", &traffic, mr_buffer_text(&note));
    if (whereabouts.count > 0)
        put_table(out, "whereabouts", "Where the pages went", &whereabouts,
                  "The first row is the sum of the others. What is in a cache or in zram is still "
                  "in RAM.");
    out->failed |= note.failed;
}

void mr_output_rounds_html(struct mr_buffer *out, const struct mr_report *report)
{
    if (report->disclaim.seen)
        put_disclaim(out, &report->disclaim);
    if (report->trim.count > 0)
        mr_buffer_printf(out, "<section id='trim'><h2>Trim</h2><p class='note'>%s</p></section>\n",
                         mr_rounds_trim_summary(&report->trim).text);
}
