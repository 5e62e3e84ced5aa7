/*
 * base  run.jsonl, the end of startup, at 2.1 s
 * new   run.jsonl, its end, at 1m02s
 *
 * library                   base        new      change      blocks      mapped
 * all                   52.0 MiB   1.25 GiB   +1.20 GiB     +314572         0 B
 * libcache.so            4.0 KiB   1.20 GiB   +1.20 GiB     +314571         0 B
 *
 *       change      blocks  site
 *    +1.20 GiB     +314571  lookup at cache.c:42 in libcache.so < handle < serve
 */
#include "output/difference.h"

#include <stdio.h>

#include "base/array.h"
#include "base/units.h"
#include "output/allocations.h"
#include "output/cells.h"

#define NAME_COLUMNS 22
#define CHANGE_COLUMNS 12
#define CELLS 5
#define ROWS_MAX 12
#define COMPARISON_ROWS_MAX 6

static struct mr_amount change_of(const struct mr_account_change *change, enum mr_holding holding)
{
    const double value = mr_account_change(change, holding);
    struct mr_amount count = {"0"};

    if (holding != MR_HELD_BLOCKS)
        return mr_amount(MR_UNIT_BYTES, value, true);
    if (value != 0)
        (void)snprintf(count.text, sizeof(count.text), "%+.0f", value);
    return count;
}

/* A number is never cut: it pushes the row along. Returns the columns taken. */
static int put_number(struct mr_buffer *out, const struct mr_style *style, enum mr_ink ink,
                      int width, const char *text)
{
    width = MR_MAX(width, mr_style_width(text) + 1);
    mr_style_cell(out, style, ink, width, text);
    return width;
}

static void put_row(struct mr_buffer *out, const struct mr_style *style, enum mr_ink ink,
                    const char *name, const char *const cells[CELLS])
{
    static const int widths[CELLS] = {MR_SIZE_COLUMNS, MR_SIZE_COLUMNS, CHANGE_COLUMNS,
                                      CHANGE_COLUMNS, CHANGE_COLUMNS};
    const int name_columns = MR_MIN(NAME_COLUMNS, style->columns - CHANGE_COLUMNS);
    const bool has_sides = style->columns >= NAME_COLUMNS + widths[0] + widths[1] + widths[2];
    int room = style->columns - name_columns;

    mr_style_cell(out, style, ink, -name_columns, name);
    for (int i = has_sides ? 0 : 2; i < CELLS && room >= widths[i]; i++) {
        put_number(out, style, ink, widths[i], cells[i]);
        room -= widths[i];
    }
    mr_style_end_line(out);
}

static void put_heading(struct mr_buffer *out, const struct mr_style *style, const char *name)
{
    static const char *const headings[CELLS] = {"base", "new", "change", "blocks", "mapped"};

    mr_buffer_puts(out, "\n");
    put_row(out, style, MR_INK_FAINT, name, headings);
}

static void put_library(struct mr_buffer *out, const struct mr_style *style, enum mr_ink ink,
                        const char *name, const struct mr_account_change *change)
{
    const struct mr_amount texts[CELLS] = {
        mr_amount(MR_UNIT_BYTES, change->held[MR_BASE][MR_HELD_LIVE], false),
        mr_amount(MR_UNIT_BYTES, change->held[MR_NEW][MR_HELD_LIVE], false),
        change_of(change, MR_HELD_LIVE),
        change_of(change, MR_HELD_BLOCKS),
        change_of(change, MR_HELD_MAPPED),
    };
    const char *const cells[CELLS] = {texts[0].text, texts[1].text, texts[2].text, texts[3].text,
                                      texts[4].text};

    put_row(out, style, ink, name, cells);
}

static void put_rest(struct mr_buffer *out, const struct mr_style *style, size_t count, size_t most)
{
    char text[48];

    if (count <= most)
        return;
    (void)snprintf(text, sizeof(text), "and %zu smaller", count - most);
    mr_style_wrap(out, style, MR_INK_FAINT, 0, text);
}

static size_t count_libraries(const struct mr_account_changes *libraries)
{
    size_t count = 0;

    MR_FOR_EACH(library, libraries)
        count += mr_account_change(library, MR_HELD_LIVE) != 0 ||
                 mr_account_change(library, MR_HELD_MAPPED) != 0;
    return count;
}

static void put_libraries(struct mr_buffer *out, const struct mr_style *style,
                          const struct mr_account_changes *libraries, size_t most)
{
    const size_t count = count_libraries(libraries);

    for (size_t i = 0; i < MR_MIN(count, most); i++)
        put_library(out, style, MR_INK_PLAIN, libraries->items[i].origin->library,
                    &libraries->items[i]);
    put_rest(out, style, count, most);
}

void mr_output_library_changes_text(struct mr_buffer *out, const struct mr_style *style,
                                    const struct mr_account_changes *libraries)
{
    if (count_libraries(libraries) == 0)
        return;
    put_heading(out, style, "malloc (no gate)");
    put_libraries(out, style, libraries, COMPARISON_ROWS_MAX);
}

static void put_sites(struct mr_buffer *out, const struct mr_style *style,
                      const struct mr_account_changes *sites)
{
    const size_t count = mr_account_changes_shown(sites, SIZE_MAX);
    const bool has_blocks = style->columns >= 5 * CHANGE_COLUMNS;

    if (count == 0)
        return;
    mr_buffer_puts(out, "\n");
    mr_style_cell(out, style, MR_INK_FAINT, CHANGE_COLUMNS, "change");
    if (has_blocks)
        mr_style_cell(out, style, MR_INK_FAINT, CHANGE_COLUMNS, "blocks");
    mr_style_put(out, style, MR_INK_FAINT, "  site");
    mr_style_end_line(out);
    for (size_t i = 0; i < MR_MIN(count, ROWS_MAX); i++) {
        const struct mr_account_change *site = &sites->items[i];
        int column = put_number(out, style, MR_INK_PLAIN, CHANGE_COLUMNS,
                                change_of(site, MR_HELD_LIVE).text);

        if (has_blocks)
            column += put_number(out, style, MR_INK_PLAIN, CHANGE_COLUMNS,
                                 change_of(site, MR_HELD_BLOCKS).text);
        mr_output_site_text(out, style, column, site->origin);
    }
    put_rest(out, style, count, ROWS_MAX);
}

static void put_moment(struct mr_buffer *out, const struct mr_style *style, const char *side,
                       const struct mr_moment *moment)
{
    const int indent = 6;
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};

    mr_buffer_printf(&text, "%s, the end of %s, at %s", moment->name,
                     moment->phase == MR_RUN_END ? "the run"
                                                 : moment->report->phases.items[moment->phase].name,
                     mr_units_duration(mr_moment_time(moment)).text);
    mr_style_cell(out, style, MR_INK_BOLD, -indent, side);
    mr_style_wrap(out, style, MR_INK_PLAIN, indent, mr_buffer_text(&text));
    out->failed |= text.failed;
}

void mr_output_difference_text(struct mr_buffer *out, const struct mr_style *style,
                               const struct mr_difference *difference,
                               const struct mr_warnings *warnings)
{
    bool is_sampled = false;

    put_moment(out, style, "base", &difference->moments[MR_BASE]);
    put_moment(out, style, "new", &difference->moments[MR_NEW]);
    put_heading(out, style, "live, by library");
    put_library(out, style, MR_INK_BOLD, "all", &difference->total);
    put_libraries(out, style, &difference->libraries, ROWS_MAX);
    put_sites(out, style, &difference->sites);
    for (int side = 0; side < MR_SIDE_COUNT; side++)
        is_sampled |= difference->moments[side].report->allocations.sample_bytes > 1;
    if (is_sampled && mr_account_changes_shown(&difference->sites, 1) > 0)
        mr_style_wrap(out, style, MR_INK_FAINT, 0,
                      "Sites are estimates, so a small change may be sampling noise.");
    mr_style_warnings(out, style, warnings);
}
