#include "output/cells.h"

#include <math.h>
#include <stdio.h>

#include "base/units.h"

#define GAP "  "
#define GAP_COLUMNS 2
#define HELP_COLUMNS_MIN 24

/* No full block: it would touch the line above, and the rows would run together. */
#define LEVELS 7
static const char *const blocks[LEVELS] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇"};
static const char *const ascii_blocks[LEVELS] = {"_", ".", ":", "-", "=", "+", "#"};

void mr_cell_size(struct mr_buffer *out, const struct mr_style *style, enum mr_ink ink,
                  uint64_t bytes)
{
    if (bytes == MR_ABSENT)
        mr_style_cell(out, style, MR_INK_FAINT, MR_SIZE_COLUMNS, "-");
    else
        mr_style_cell(out, style, ink, MR_SIZE_COLUMNS, mr_units_size(bytes).text);
}

static double fraction(uint64_t part, uint64_t whole)
{
    return part < whole ? (double)part / (double)whole : (double)(whole > 0);
}

void mr_cell_fact(struct mr_buffer *out, const struct mr_style *style, int *column,
                  const char *name, uint64_t bytes)
{
    if (bytes != MR_ABSENT)
        mr_style_fact(out, style, column, name, mr_units_size(bytes).text);
}

void mr_cell_share(struct mr_buffer *out, const struct mr_style *style, enum mr_ink ink,
                   uint64_t part, uint64_t whole)
{
    double percent = 100 * fraction(part, whole);
    char text[16] = "<0.1%";

    if (part == 0 || percent >= 0.05)
        (void)snprintf(text, sizeof(text), "%.1f%%", percent);
    mr_style_cell(out, style, ink, MR_SHARE_COLUMNS, text);
}

static void put_drawing(struct mr_buffer *out, const struct mr_style *style,
                        const struct mr_buffer *drawing)
{
    mr_buffer_puts(out, GAP);
    mr_style_put(out, style, MR_INK_ACCENT, mr_buffer_text(drawing));
    out->failed |= drawing->failed;
}

void mr_cell_bar(struct mr_buffer *out, const struct mr_style *style, int width, uint64_t part,
                 uint64_t whole)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer bar = {0};
    long halves = lround(fraction(part, whole) * 2 * (width - GAP_COLUMNS));

    for (; halves >= 2; halves -= 2)
        mr_buffer_puts(&bar, style->unicode ? "━" : "=");
    if (halves == 1)
        mr_buffer_puts(&bar, style->unicode ? "╸" : "-");
    put_drawing(out, style, &bar);
}

/* The mean of the steps under one of `cells` cells; negative if none of them was measured. */
static double cell_mean(const struct mr_timeline *timeline, size_t cell, size_t cells)
{
    size_t from = cell * timeline->count / cells;
    size_t to = MR_MAX((cell + 1) * timeline->count / cells, from + 1);
    double sum = 0;
    int measured = 0;

    for (size_t i = from; i < to; i++) {
        if (timeline->bytes[i] != MR_ABSENT) {
            sum += (double)timeline->bytes[i];
            measured++;
        }
    }
    return measured ? sum / measured : -1;
}

void mr_cell_sparkline(struct mr_buffer *out, const struct mr_style *style, int width,
                       const struct mr_timeline *timeline)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer line = {0};
    const char *const *glyphs = style->unicode ? blocks : ascii_blocks;
    double top = 1;

    if (width <= GAP_COLUMNS || timeline->count == 0)
        return;

    size_t cells = (size_t)(width - GAP_COLUMNS);

    for (size_t i = 0; i < cells; i++)
        top = fmax(top, cell_mean(timeline, i, cells));
    for (size_t i = 0; i < cells; i++) {
        double mean = cell_mean(timeline, i, cells);

        mr_buffer_puts(&line, mean < 0 ? " " : glyphs[lround(mean / top * (LEVELS - 1))]);
    }
    put_drawing(out, style, &line);
}

void mr_cell_outcome(struct mr_buffer *out, const struct mr_style *style, enum mr_ink ink,
                     uint64_t bytes)
{
    mr_style_cell(out, style, ink, MR_OUTCOME_COLUMNS,
                  bytes == MR_ABSENT ? "unknown" : mr_units_size(bytes).text);
}

void mr_cell_explained(struct mr_buffer *out, const struct mr_style *style, int name_columns,
                       enum mr_ink ink, const char *name, uint64_t bytes, const char *help)
{
    const int indent = name_columns + MR_OUTCOME_COLUMNS + GAP_COLUMNS;

    mr_style_cell(out, style, ink, -name_columns, name);
    mr_cell_outcome(out, style, ink, bytes);
    if (!help || style->columns < indent + HELP_COLUMNS_MIN) {
        mr_style_end_line(out);
        return;
    }
    mr_buffer_puts(out, GAP);
    mr_style_wrap(out, style, MR_INK_FAINT, indent, help);
}

void mr_cell_null_categories(struct mr_buffer *out, const struct mr_style *style,
                             const bool null[MR_CATEGORY_COUNT])
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};

    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        if (null[i])
            mr_buffer_printf(&text, "%s%s", text.length > 0 ? ", " : "", mr_categories[i].name);
    if (text.length == 0)
        return;
    mr_buffer_puts(&text, ": not measured. A warning says why.");
    mr_style_wrap(out, style, MR_INK_WARNING, 0, mr_buffer_text(&text));
    out->failed |= text.failed;
}

void mr_cell_first_warnings(struct mr_buffer *out, const struct mr_style *style,
                            const struct mr_warnings *warnings)
{
    mr_style_warnings(out, style, warnings);
    if (warnings->count > 0)
        mr_buffer_puts(out, "\n");
}
