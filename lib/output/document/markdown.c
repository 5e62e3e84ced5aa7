/* Renders a document in GitHub's and GitLab's Markdown. */
#include "output/document/document.h"

#include <ctype.h>
#include <string.h>

#include "base/containers.h"
#include "base/text.h"

enum place {
    IN_PROSE,
    IN_TABLE
};

/*
 * Only a code span keeps a name from becoming a link, an emoji or a mention of somebody: the forges
 * look for those after they have undone backslashes. `text` has been through mr_text_escape().
 */
static void put_span(struct mr_buffer *out, enum place place, const char *text, size_t length)
{
    size_t ticks = 1;

    for (size_t i = 0, run = 0; i < length; i++) {
        run = text[i] == '`' ? run + 1 : 0;
        ticks = MR_MAX(ticks, run + 1);
    }
    for (size_t i = 0; i < ticks; i++)
        mr_buffer_puts(out, "`");
    mr_buffer_puts(out, ticks > 1 ? " " : "");
    for (size_t i = 0; i < length; i++)
        mr_buffer_printf(out, "%s%c", place == IN_TABLE && text[i] == '|' ? "\\" : "", text[i]);
    mr_buffer_puts(out, ticks > 1 ? " " : "");
    for (size_t i = 0; i < ticks; i++)
        mr_buffer_puts(out, "`");
}

static void put_name(struct mr_buffer *out, enum place place, const char *name)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer plain = {0};

    mr_text_escape(&plain, name);
    put_span(out, place, mr_buffer_text(&plain), plain.length);
    out->failed |= plain.failed;
}

void mr_markdown_name(struct mr_buffer *out, const char *name)
{
    put_name(out, IN_PROSE, name);
}

static bool is_harmless(const char *word, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        const bool is_last = i + 1 == length;

        if (!isalnum((unsigned char)word[i]) && !strchr(",;()'%+-", word[i]) &&
            !(word[i] == ':' && is_last) &&
            !(word[i] == '.' && (is_last || isdigit((unsigned char)word[i + 1]))))
            return false;
    }
    return true;
}

void mr_markdown_prose(struct mr_buffer *out, const char *text)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer plain = {0};

    mr_text_escape(&plain, text);
    for (const char *word = mr_buffer_text(&plain); *word;) {
        const size_t length = strcspn(word, " "), spaces = strspn(word + length, " ");

        if (is_harmless(word, length))
            mr_buffer_append(out, word, length);
        else
            put_span(out, IN_PROSE, word, length);
        mr_buffer_append(out, word + length, spaces);
        word += length + spaces;
    }
    out->failed |= plain.failed;
}

static void put_paragraph(struct mr_document *doc, enum mr_ink ink, const char *lead,
                          const char *text)
{
    (void)ink;
    mr_buffer_printf(doc->out, "\n%s%s\n", lead ? mr_phrase("**%s:** ", lead).text : "", text);
}

static void put_warnings(struct mr_document *doc, const struct mr_warnings *warnings)
{
    MR_FOR_EACH(warning, warnings) {
        mr_buffer_puts(doc->out, "\n> **Warning:** ");
        mr_markdown_prose(doc->out, warning->message);
        mr_buffer_puts(doc->out, "\n");
    }
}

static void put_heading(struct mr_document *doc)
{
    mr_buffer_puts(doc->out, "\n");
    mr_row(doc, MR_INK_PLAIN);
    for (size_t i = 0; i < doc->column_count; i++)
        mr_cell(doc, doc->columns[i].titles[MR_MARKDOWN]);
    mr_row_end(doc);
    for (size_t i = 0; i < doc->column_count; i++)
        if (doc->columns[i].titles[MR_MARKDOWN])
            mr_buffer_puts(doc->out, doc->columns[i].kind == MR_FIGURES ? "|--:" : "|:--");
    mr_buffer_puts(doc->out, "|\n");
}

static void put_cell(struct mr_document *doc, const struct mr_column *column,
                     const struct mr_cell *cell)
{
    const char *stars = cell->is_bold ? "**" : "";

    (void)column;
    mr_buffer_printf(doc->out, "| %s", stars);
    if (cell->is_name)
        put_name(doc->out, IN_TABLE, cell->text);
    else
        mr_buffer_puts(doc->out, cell->text);
    mr_buffer_puts(doc->out, stars);
    if (cell->note && cell->note[0])
        mr_buffer_printf(doc->out, " (%s)", cell->note);
    if (cell->is_name || cell->text[0])
        mr_buffer_puts(doc->out, " ");
}

static void end_row(struct mr_document *doc)
{
    mr_buffer_puts(doc->out, "|\n");
}

const struct mr_renderer mr_markdown_renderer = {
    .paragraph = put_paragraph,
    .warnings = put_warnings,
    .heading = put_heading,
    .cell = put_cell,
    .end_row = end_row,
};
