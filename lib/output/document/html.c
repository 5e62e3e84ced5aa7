/* Renders a document as the body of a page. assets/page.css has the classes. */
#include "output/document/document.h"

#include <string.h>

#include "base/containers.h"
#include "base/text.h"
#include "output/web/web.h"

static void end_table(struct mr_document *doc)
{
    if (doc->in_table)
        mr_buffer_puts(doc->out, "</table></div>\n");
    doc->in_table = false;
}

static void put_section(struct mr_document *doc, const char *id, const char *title)
{
    mr_buffer_printf(doc->out, "<section id='%s'><h2>%s</h2>\n", id, title);
}

/* The lead is left out, since the section's title says the same. */
static void put_paragraph(struct mr_document *doc, enum mr_ink ink, const char *lead,
                          const char *text)
{
    (void)ink;
    (void)lead;
    end_table(doc);
    mr_buffer_puts(doc->out, "<p class='note'>");
    mr_web_text(doc->out, text, SIZE_MAX);
    mr_buffer_puts(doc->out, "</p>\n");
}

static void end_section(struct mr_document *doc, const char *note)
{
    end_table(doc);
    if (note && note[0])
        put_paragraph(doc, MR_INK_FAINT, NULL, note);
    mr_buffer_puts(doc->out, "</section>\n");
}

static void put_warnings(struct mr_document *doc, const struct mr_warnings *warnings)
{
    MR_FOR_EACH(warning, warnings) {
        mr_buffer_puts(doc->out, "<p class='warning'><b>Warning</b> ");
        mr_web_text(doc->out, warning->message, MR_WEB_TEXT_MAX);
        mr_buffer_puts(doc->out, "</p>\n");
    }
}

static void put_heading(struct mr_document *doc)
{
    end_table(doc);
    mr_buffer_puts(doc->out, "<div class='scroll'><table><thead><tr>");
    for (size_t i = 0; i < doc->column_count; i++)
        if (doc->columns[i].titles[MR_HTML])
            mr_buffer_printf(doc->out, "<th>%s", doc->columns[i].titles[MR_HTML]);
    mr_buffer_puts(doc->out, "<tbody>\n");
    doc->in_table = true;
}

static void put_cell(struct mr_document *doc, const struct mr_column *column,
                     const struct mr_cell *cell)
{
    /* A badge is coloured as the verdict that has its ink. */
    static const char *const tones[] = {
        [MR_INK_GOOD] = "improved", [MR_INK_WARNING] = "inconclusive", [MR_INK_BAD] = "regressed"};
    struct mr_buffer *out = doc->out;
    const bool is_figure = column->kind == MR_FIGURES && !cell->is_name;
    const bool is_faint =
        cell->ink == MR_INK_FAINT ||
        (is_figure && (strcmp(cell->text, "-") == 0 || mr_text_starts_with(cell->text, "0 B")));
    const char *css_class = cell->css_class ?: column->kind == MR_PICTURE ? "wide" : "";

    mr_buffer_puts(out, doc->cursor++ == 0 ? "<tr><th" : "<td");
    if (css_class[0] || is_faint)
        mr_buffer_printf(out, " class='%s%s'", is_faint ? "faint " : "", css_class);
    mr_buffer_puts(out, ">");
    if (cell->swatch)
        mr_web_swatch(out, cell->swatch);
    if (cell->is_badge)
        mr_buffer_printf(out, "<span class='badge %s'>", tones[cell->ink] ?: "unchanged");
    mr_web_text(out, is_figure ? mr_web_typeset(mr_phrase("%s", cell->text)).text : cell->text,
                MR_WEB_TEXT_MAX);
    if (cell->is_badge)
        mr_buffer_puts(out, "</span>");
    if (cell->note && cell->note[0])
        mr_buffer_printf(out, " <span class='aside'>%s</span>", cell->note);
}

static void end_row(struct mr_document *doc)
{
    mr_buffer_puts(doc->out, "\n");
}

const struct mr_renderer mr_html_renderer = {
    .section = put_section,
    .end_section = end_section,
    .paragraph = put_paragraph,
    .warnings = put_warnings,
    .heading = put_heading,
    .cell = put_cell,
    .end_row = end_row,
};
