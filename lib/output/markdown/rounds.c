#include "output/rounds.h"

#include <ctype.h>

#include "base/units.h"

static void put_heading(struct mr_buffer *out, const char *word)
{
    mr_buffer_printf(out, " %c%s |", toupper((unsigned char)word[0]), word + 1);
}

/* `quote` goes around each row's name. */
static void put_table(struct mr_buffer *out, const struct mr_rounds_table *table, const char *quote)
{
    if (table->count == 0)
        return;
    mr_buffer_puts(out, "\n|");
    put_heading(out, table->subject);
    put_heading(out, table->columns[0]);
    put_heading(out, table->columns[1]);
    mr_buffer_puts(out, "\n|:--|--:|--:|\n");
    for (size_t i = 0; i < table->count; i++) {
        const struct mr_rounds_row *row = &table->rows[i];

        mr_buffer_printf(out, "| %s%s%s |", quote, row->name, quote);
        for (int j = 0; j < 2; j++)
            mr_buffer_printf(out, " %s |",
                             row->sizes[j] == MR_ABSENT ? "-" : mr_units_size(row->sizes[j]).text);
        mr_buffer_puts(out, "\n");
    }
}

static void put_disclaim(struct mr_buffer *out, const struct mr_disclaim_report *disclaim)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer caveats = {0};
    const struct mr_rounds_table traffic = mr_rounds_traffic(disclaim);
    const struct mr_rounds_table whereabouts = mr_rounds_whereabouts(disclaim);

    mr_buffer_printf(out, "\n**Disclaim:** %s\n", mr_rounds_summary(disclaim).text);
    put_table(out, &traffic, "`");
    put_table(out, &whereabouts, "");
    mr_rounds_caveats(&caveats, disclaim);
    if (caveats.length > 0)
        mr_buffer_printf(out, "\n%s\n", mr_buffer_text(&caveats));
    out->failed |= caveats.failed;
}

void mr_output_rounds_markdown(struct mr_buffer *out, const struct mr_report *report)
{
    if (report->disclaim.seen)
        put_disclaim(out, &report->disclaim);
    if (report->trim.count > 0)
        mr_buffer_printf(out, "\n**Trim:** %s\n", mr_rounds_trim_summary(&report->trim).text);
}
