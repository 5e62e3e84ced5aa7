#include "output/allocations.h"

#include <inttypes.h>

#include "base/units.h"
#include "output/difference.h"
#include "output/markdown/markup.h"

#define ROWS_MAX 10
#define SUSPECTS_MAX 5

static void put_size(struct mr_buffer *out, uint64_t bytes)
{
    mr_buffer_printf(out, " %s |", mr_units_size(bytes).text);
}

static void put_callers(struct mr_buffer *out, const struct mr_kept_origin *origin)
{
    const struct mr_label callers = mr_origin_callers(origin);

    if (callers.text[0])
        mr_markdown_cell(out, callers.text);
    else
        mr_buffer_puts(out, " |");
}

static void put_suspects(struct mr_buffer *out, const struct mr_account_reports *suspects)
{
    if (suspects->count > 0)
        mr_buffer_puts(out, "\n| Suspected leak | Called from | Live | Rate | Trend |\n"
                            "|:--|:--|--:|--:|:--|\n");
    for (size_t i = 0; i < MR_MIN(suspects->count, SUSPECTS_MAX); i++) {
        const struct mr_account_report *suspect = &suspects->items[i];

        mr_markdown_begin_row(out, mr_origin_label(suspect->origin).text);
        put_callers(out, suspect->origin);
        mr_buffer_printf(out, " %s%s |", mr_units_size(suspect->held[MR_HELD_LIVE]).text,
                         mr_suspect_moment(suspect));
        mr_buffer_printf(out, " %s | **%s** |\n",
                         mr_amount(MR_UNIT_BYTES_A_SECOND, suspect->suspicion.rate, true).text,
                         mr_trend_words(suspect->suspicion.trend));
    }
}

static void put_libraries(struct mr_buffer *out, const struct mr_account_reports *libraries)
{
    if (libraries->count > 0)
        mr_buffer_puts(out, "\n| Library | Live | Blocks | Peak | Allocated | Mapped |\n"
                            "|:--|--:|--:|--:|--:|--:|\n");
    for (size_t i = 0; i < MR_MIN(libraries->count, ROWS_MAX); i++) {
        const struct mr_account_report *library = &libraries->items[i];

        mr_markdown_begin_row(out, mr_origin_label(library->origin).text);
        put_size(out, library->held[MR_HELD_LIVE]);
        mr_buffer_printf(out, " %" PRIu64 " |", library->held[MR_HELD_BLOCKS]);
        put_size(out, library->peak);
        put_size(out, library->held[MR_HELD_ALLOCATED]);
        put_size(out, library->held[MR_HELD_MAPPED]);
        mr_buffer_puts(out, "\n");
    }
}

static void put_sites(struct mr_buffer *out, const struct mr_account_reports *sites)
{
    if (sites->count > 0)
        mr_buffer_puts(out, "\n| Site | Called from | Live | Allocated |\n|:--|:--|--:|--:|\n");
    for (size_t i = 0; i < MR_MIN(sites->count, ROWS_MAX); i++) {
        const struct mr_account_report *site = &sites->items[i];

        mr_markdown_begin_row(out, mr_origin_label(site->origin).text);
        put_callers(out, site->origin);
        put_size(out, site->held[MR_HELD_LIVE]);
        put_size(out, site->held[MR_HELD_ALLOCATED]);
        mr_buffer_puts(out, "\n");
    }
}

void mr_output_allocations_markdown(struct mr_buffer *out, const struct mr_report *report)
{
    const struct mr_allocation_report *allocations = &report->allocations;

    if (allocations->mode == MR_TRACK_OFF)
        return;
    mr_buffer_printf(out, "\n**malloc:** %s ", mr_allocations_summary(allocations).text);
    mr_allocations_caveats(out, allocations);
    mr_buffer_puts(out, "\n");
    put_suspects(out, &allocations->suspects);
    put_libraries(out, &allocations->libraries);
    put_sites(out, &allocations->sites);
}

void mr_output_library_changes_markdown(struct mr_buffer *out,
                                        const struct mr_account_changes *libraries)
{
    const size_t rows = mr_account_changes_shown(libraries, ROWS_MAX);

    if (rows > 0)
        mr_buffer_puts(out, "\n| Live in malloc (no gate) | Base | New | Change |\n"
                            "|:--|--:|--:|--:|\n");
    for (size_t i = 0; i < rows; i++) {
        const struct mr_account_change *change = &libraries->items[i];

        mr_markdown_begin_row(out, mr_origin_label(change->origin).text);
        mr_buffer_printf(
            out, " %s | %s | %s |\n",
            mr_amount(MR_UNIT_BYTES, change->held[MR_BASE][MR_HELD_LIVE], false).text,
            mr_amount(MR_UNIT_BYTES, change->held[MR_NEW][MR_HELD_LIVE], false).text,
            mr_amount(MR_UNIT_BYTES, mr_account_change(change, MR_HELD_LIVE), true).text);
    }
}
