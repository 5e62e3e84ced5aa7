/* Renders a document for a terminal. */
#include "output/document/document.h"

#include <math.h>
#include <string.h>

#include "base/units.h"

#define GAP 2 /* before words and pictures */

/* There is no full block: it would touch the line above, and the rows would run together. */
#define LEVELS 7
static const char *const blocks[LEVELS] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇"};
static const char *const ascii_blocks[LEVELS] = {"_", ".", ":", "-", "=", "+", "#"};

static void put_section(struct mr_document *doc, const char *id, const char *title)
{
    (void)id;
    (void)title;
    mr_buffer_puts(doc->out, "\n");
}

static void put_paragraph(struct mr_document *doc, enum mr_ink ink, const char *lead,
                          const char *text)
{
    const struct mr_phrase start = lead ? mr_phrase("%s: ", lead) : (struct mr_phrase){""};

    mr_style_put(doc->out, &doc->style, MR_INK_BOLD, start.text);
    mr_style_wrap(doc->out, &doc->style, ink, (int)strlen(start.text), text);
}

static void put_warnings(struct mr_document *doc, const struct mr_warnings *warnings)
{
    mr_style_warnings(doc->out, &doc->style, warnings);
}

static void put_heading(struct mr_document *doc)
{
    mr_row(doc, MR_INK_FAINT);
    for (size_t i = 0; i < doc->column_count; i++)
        mr_cell(doc, doc->columns[i].titles[MR_TEXT]);
    mr_row_end(doc);
}

static void put_cell(struct mr_document *doc, const struct mr_column *column,
                     const struct mr_cell *cell)
{
    const enum mr_ink ink = cell->ink == MR_INK_PLAIN ? doc->ink : cell->ink;
    int width = column->width;

    if (column->kind == MR_NAMES) {
        mr_buffer_printf(doc->out, "%*s", cell->indent, "");
        mr_style_cell(doc->out, &doc->style, ink, cell->indent - width, cell->text);
    } else if (column->kind == MR_FIGURES) {
        width = MR_MAX(width, mr_style_width(cell->text) + 1);
        mr_style_cell(doc->out, &doc->style, ink, width, cell->text);
    } else {
        width = GAP + mr_style_width(cell->text);
        mr_buffer_printf(doc->out, "%*s", GAP, "");
        mr_style_put(doc->out, &doc->style, ink, cell->text);
    }
    doc->cursor += width;
}

static void end_row(struct mr_document *doc)
{
    mr_style_end_line(doc->out);
}

const struct mr_renderer mr_text_renderer = {
    .section = put_section,
    .paragraph = put_paragraph,
    .warnings = put_warnings,
    .heading = put_heading,
    .cell = put_cell,
    .end_row = end_row,
};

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

void mr_cell_sparkline(struct mr_document *doc, const struct mr_timeline *timeline)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer line = {0};
    const char *const *glyphs = doc->style.unicode ? blocks : ascii_blocks;
    const int width = doc->columns[doc->next_column].width - GAP;
    const size_t cells = width > 0 && timeline->count > 0 ? (size_t)width : 0;
    double top = 1;

    for (size_t i = 0; i < cells; i++)
        top = fmax(top, cell_mean(timeline, i, cells));
    for (size_t i = 0; i < cells; i++) {
        const double mean = cell_mean(timeline, i, cells);

        mr_buffer_puts(&line, mean < 0 ? " " : glyphs[lround(mean / top * (LEVELS - 1))]);
    }
    mr_cell_put(doc, (struct mr_cell){.text = mr_buffer_text(&line), .ink = MR_INK_ACCENT});
    doc->out->failed |= line.failed;
}

void mr_doc_fact(struct mr_document *doc, const char *name, const char *value)
{
    const struct mr_style *style = &doc->style;
    const char *separator = doc->cursor > 0 ? mr_style_separator(style) : "";
    const int width = mr_style_width(name) + 1 + mr_style_width(value);

    doc->cursor += mr_style_width(separator) + width;
    if (doc->cursor > style->columns && *separator) {
        mr_style_end_line(doc->out);
        doc->cursor = width;
    } else {
        mr_style_put(doc->out, style, MR_INK_FAINT, separator);
    }
    mr_style_put(doc->out, style, MR_INK_PLAIN, name);
    mr_buffer_puts(doc->out, width > style->columns ? "\n" : " ");
    mr_style_put(doc->out, style, MR_INK_BOLD, value);
}

void mr_doc_size_fact(struct mr_document *doc, const char *name, uint64_t bytes)
{
    if (bytes != MR_ABSENT)
        mr_doc_fact(doc, name, mr_units_size(bytes).text);
}

void mr_doc_end_facts(struct mr_document *doc)
{
    mr_style_end_line(doc->out);
    doc->cursor = 0;
}

void mr_doc_indented(struct mr_document *doc, enum mr_ink ink, const char *text)
{
    mr_buffer_puts(doc->out, "  ");
    mr_style_wrap(doc->out, &doc->style, ink, 2, text);
}
