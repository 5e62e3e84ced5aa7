#include "output/document/document.h"

#include <assert.h>

#include "base/units.h"

static const struct mr_renderer *const renderers[MR_MARKUP_COUNT] = {
    [MR_TEXT] = &mr_text_renderer,
    [MR_MARKDOWN] = &mr_markdown_renderer,
    [MR_HTML] = &mr_html_renderer,
};

void mr_doc_section(struct mr_document *doc, const char *id, const char *title)
{
    if (renderers[doc->markup]->section)
        renderers[doc->markup]->section(doc, id, title);
}

void mr_doc_end_section(struct mr_document *doc, const char *note)
{
    if (renderers[doc->markup]->end_section)
        renderers[doc->markup]->end_section(doc, note);
}

void mr_doc_paragraph(struct mr_document *doc, enum mr_ink ink, const char *lead, const char *text)
{
    renderers[doc->markup]->paragraph(doc, ink, lead, text);
}

void mr_doc_sentences(struct mr_document *doc, enum mr_ink ink, const struct mr_buffer *text)
{
    if (text->length > 0)
        mr_doc_paragraph(doc, ink, NULL, text->data);
    doc->out->failed |= text->failed;
}

void mr_doc_warnings(struct mr_document *doc, const struct mr_warnings *warnings)
{
    renderers[doc->markup]->warnings(doc, warnings);
}

const char *mr_doc_pick(const struct mr_document *doc, const char *text, const char *markdown,
                        const char *html)
{
    return (const char *[MR_MARKUP_COUNT]){text, markdown, html}[doc->markup];
}

void mr_table_set_columns(struct mr_document *doc, const struct mr_column *columns, size_t count)
{
    assert(count <= MR_COLUMNS_MAX);
    doc->column_count = count;
    for (size_t i = 0; i < count; i++) {
        doc->columns[i] = columns[i];
        if (columns[i].width <= 0 && columns[i].kind != MR_WORDS)
            doc->columns[i].titles[MR_TEXT] = NULL;
    }
}

void mr_table_heading(struct mr_document *doc)
{
    renderers[doc->markup]->heading(doc);
}

int mr_table_fit(int *room, int width)
{
    if (*room < width)
        return 0;
    *room -= width;
    return width;
}

void mr_row(struct mr_document *doc, enum mr_ink ink)
{
    doc->next_column = 0;
    doc->cursor = 0;
    doc->ink = ink;
}

void mr_row_skip(struct mr_document *doc, size_t count)
{
    while (count-- > 0)
        mr_cell(doc, "");
}

void mr_row_end(struct mr_document *doc)
{
    mr_row_skip(doc, doc->column_count - doc->next_column);
    renderers[doc->markup]->end_row(doc);
    doc->cursor = 0;
}

bool mr_cell_put(struct mr_document *doc, struct mr_cell cell)
{
    assert(doc->next_column < doc->column_count);

    const struct mr_column *column = &doc->columns[doc->next_column++];

    if (!column->titles[doc->markup])
        return false;
    renderers[doc->markup]->cell(doc, column, &cell);
    return true;
}

bool mr_cell(struct mr_document *doc, const char *text)
{
    return mr_cell_put(doc, (struct mr_cell){.text = text});
}

void mr_cell_name(struct mr_document *doc, const char *name)
{
    mr_cell_put(doc, (struct mr_cell){.text = name, .is_name = true});
}

void mr_cell_size(struct mr_document *doc, uint64_t bytes)
{
    if (bytes == MR_ABSENT)
        mr_cell_put(doc, (struct mr_cell){.text = "-", .ink = MR_INK_FAINT});
    else
        mr_cell(doc, mr_units_size(bytes).text);
}

void mr_cell_amount(struct mr_document *doc, enum mr_unit unit, double value)
{
    mr_cell(doc, mr_amount(unit, value).text);
}
