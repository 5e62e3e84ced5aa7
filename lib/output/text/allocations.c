/*
 * Suspected leak: lookup at cache.c:42 in libcache.so
 *   1.20 GiB in 314572 blocks; only grows, by 12.0 MiB/s
 *   called from handle < serve < main
 *
 * malloc: 1.25 GiB live in 320114 blocks, of 9.10 GiB allocated.
 * library                    live       peak  allocated     mapped
 * libcache.so            1.20 GiB   1.20 GiB   1.20 GiB        0 B  ▁▂▃▄▅▆▇
 *        live  site
 *    1.20 GiB  lookup at cache.c:42 in libcache.so < handle < serve < main
 */
#include "output/allocations.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/units.h"
#include "output/cells.h"

#define SUSPECTS_MAX 3
#define LIBRARY_ROWS_MAX 8
#define SITE_ROWS_MAX 5
#define NAME_COLUMNS_MIN 14
#define NAME_COLUMNS_MAX 24
#define SPARKLINE_COLUMNS_MIN 8
#define SPARKLINE_COLUMNS_MAX 26
#define SIZES 4

static void put_indented(struct mr_buffer *out, const struct mr_style *style, enum mr_ink ink,
                         struct mr_buffer *text)
{
    mr_buffer_puts(out, "  ");
    mr_style_wrap(out, style, ink, 2, mr_buffer_text(text));
    out->failed |= text->failed;
    mr_buffer_clear(text);
}

static void put_suspect(struct mr_buffer *out, const struct mr_style *style,
                        const struct mr_account_report *suspect)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};
    const struct mr_label callers = mr_origin_callers(suspect->origin);
    const uint64_t blocks = suspect->held[MR_HELD_BLOCKS];

    /* Neither cut nor wrapped: someone will copy it, or search for it. */
    mr_style_put(out, style, MR_INK_BAD, "Suspected leak: ");
    mr_style_put(out, style, MR_INK_BOLD, mr_origin_label(suspect->origin).text);
    mr_style_end_line(out);
    mr_buffer_printf(&text, "%s in %" PRIu64 " block%s%s; %s, by %s",
                     mr_units_size(suspect->held[MR_HELD_LIVE]).text, blocks,
                     blocks == 1 ? "" : "s", mr_suspect_moment(suspect),
                     mr_trend_words(suspect->suspicion.trend),
                     mr_amount(MR_UNIT_BYTES_A_SECOND, suspect->suspicion.rate, false).text);
    put_indented(out, style, MR_INK_PLAIN, &text);
    if (callers.text[0]) {
        mr_buffer_printf(&text, "called from %s", callers.text);
        put_indented(out, style, MR_INK_FAINT, &text);
    }
}

static void put_suspects(struct mr_buffer *out, const struct mr_style *style,
                         const struct mr_account_reports *suspects)
{
    char more[64];

    if (suspects->count > 0)
        mr_buffer_puts(out, "\n");
    for (size_t i = 0; i < MR_MIN(suspects->count, SUSPECTS_MAX); i++)
        put_suspect(out, style, &suspects->items[i]);
    if (suspects->count <= SUSPECTS_MAX)
        return;
    (void)snprintf(more, sizeof(more), "JSON and HTML have %zu more.",
                   suspects->count - SUSPECTS_MAX);
    mr_style_wrap(out, style, MR_INK_FAINT, 0, more);
}

/* Each sample stands for the time since the one before. */
static void put_sparkline(struct mr_buffer *out, const struct mr_style *style, int width,
                          const struct mr_allocation_report *allocations,
                          const struct mr_account_report *account)
{
    struct mr_timeline timeline = {.count = MR_TIMELINE_MAX};
    size_t at = 0;

    if (allocations->step_count < 3 || width < SPARKLINE_COLUMNS_MIN)
        return;
    timeline.step = allocations->times[allocations->step_count - 1] / MR_TIMELINE_MAX;
    for (size_t i = 0; i < timeline.count; i++) {
        while (allocations->times[at] < (int64_t)i * timeline.step)
            at++;
        timeline.bytes[i] = account->series[at];
    }
    mr_cell_sparkline(out, style, MR_MIN(width, SPARKLINE_COLUMNS_MAX), &timeline);
}

static void put_sizes(struct mr_buffer *out, const struct mr_style *style, enum mr_ink ink,
                      int count, const uint64_t held[MR_HOLDING_COUNT], uint64_t peak)
{
    const uint64_t sizes[SIZES] = {held[MR_HELD_LIVE], peak, held[MR_HELD_ALLOCATED],
                                   held[MR_HELD_MAPPED]};

    for (int i = 0; i < MR_MIN(count, SIZES); i++)
        mr_cell_size(out, style, sizes[i] > 0 ? ink : MR_INK_FAINT, sizes[i]);
}

static void put_libraries(struct mr_buffer *out, const struct mr_style *style,
                          const struct mr_allocation_report *allocations)
{
    static const char *const headings[SIZES] = {"live", "peak", "allocated", "mapped"};
    const struct mr_account_reports *libraries = &allocations->libraries;
    const size_t rows =
        libraries->count > LIBRARY_ROWS_MAX ? LIBRARY_ROWS_MAX - 1 : libraries->count;
    uint64_t rest[MR_HOLDING_COUNT] = {0};
    int name = NAME_COLUMNS_MIN;
    char text[32];

    for (size_t i = 0; i < rows; i++)
        name = MR_MAX(name, mr_style_width(libraries->items[i].origin->library));
    name = MR_MIN(name, MR_MIN(NAME_COLUMNS_MAX, style->columns - MR_SIZE_COLUMNS));

    const int sizes = MR_MIN((style->columns - name) / MR_SIZE_COLUMNS, SIZES);

    mr_style_cell(out, style, MR_INK_FAINT, -name, "library");
    for (int i = 0; i < sizes; i++)
        mr_style_cell(out, style, MR_INK_FAINT, MR_SIZE_COLUMNS, headings[i]);
    mr_style_end_line(out);
    for (size_t i = 0; i < rows; i++) {
        const struct mr_account_report *library = &libraries->items[i];

        mr_style_cell(out, style, MR_INK_PLAIN, -name, library->origin->library);
        put_sizes(out, style, MR_INK_PLAIN, sizes, library->held, library->peak);
        put_sparkline(out, style, style->columns - name - sizes * MR_SIZE_COLUMNS, allocations,
                      library);
        mr_style_end_line(out);
    }
    if (rows == libraries->count)
        return;
    for (size_t i = rows; i < libraries->count; i++)
        for (int j = 0; j < MR_HOLDING_COUNT; j++)
            rest[j] = mr_account_add(rest[j], libraries->items[i].held[j]);
    (void)snprintf(text, sizeof(text), "%zu smaller", libraries->count - rows);
    mr_style_cell(out, style, MR_INK_FAINT, -name, text);
    put_sizes(out, style, MR_INK_FAINT, sizes, rest, MR_ABSENT);
    mr_style_end_line(out);
}

void mr_output_site_text(struct mr_buffer *out, const struct mr_style *style, int column,
                         const struct mr_kept_origin *site)
{
    const struct mr_label label = mr_origin_label(site), callers = mr_origin_callers(site);
    const int room = style->columns - column - 2, width = mr_style_width(label.text);

    mr_buffer_puts(out, "  ");
    mr_style_cell(out, style, MR_INK_PLAIN, -MR_MAX(MR_MIN(width, room), 1), label.text);
    if (callers.text[0] && room - width >= NAME_COLUMNS_MIN) {
        mr_style_put(out, style, MR_INK_FAINT, " < ");
        mr_style_cell(out, style, MR_INK_FAINT,
                      -MR_MIN(mr_style_width(callers.text), room - width - 3), callers.text);
    }
    mr_style_end_line(out);
}

static void put_sites(struct mr_buffer *out, const struct mr_style *style,
                      const struct mr_account_reports *sites)
{
    for (size_t i = 0; i < MR_MIN(sites->count, SITE_ROWS_MAX); i++) {
        const struct mr_account_report *site = &sites->items[i];

        if (site->held[MR_HELD_LIVE] == 0)
            break;
        if (i == 0) {
            mr_buffer_puts(out, "\n");
            mr_style_cell(out, style, MR_INK_FAINT, MR_SIZE_COLUMNS, "live");
            mr_style_put(out, style, MR_INK_FAINT, "  site");
            mr_style_end_line(out);
        }
        mr_cell_size(out, style, MR_INK_PLAIN, site->held[MR_HELD_LIVE]);
        mr_output_site_text(out, style, MR_SIZE_COLUMNS, site->origin);
    }
}

void mr_output_allocations_text(struct mr_buffer *out, const struct mr_style *style,
                                const struct mr_report *report)
{
    static const char title[] = "malloc: ";
    MR_CLEANUP(mr_buffer_free) struct mr_buffer caveats = {0};
    const struct mr_allocation_report *allocations = &report->allocations;

    if (allocations->mode == MR_TRACK_OFF)
        return;
    put_suspects(out, style, &allocations->suspects);
    mr_buffer_puts(out, "\n");
    mr_style_put(out, style, MR_INK_BOLD, title);
    mr_style_wrap(out, style, MR_INK_PLAIN, sizeof(title) - 1,
                  mr_allocations_summary(allocations).text);
    if (allocations->libraries.count > 0)
        put_libraries(out, style, allocations);
    put_sites(out, style, &allocations->sites);
    mr_allocations_caveats(&caveats, allocations);
    mr_style_wrap(out, style, MR_INK_FAINT, 0, mr_buffer_text(&caveats));
    out->failed |= caveats.failed;
}
