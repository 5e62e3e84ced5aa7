#include "output/document.h"

#include <assert.h>
#include <ctype.h>
#include <math.h>
#include <string.h>

#include "base/containers.h"
#include "base/text.h"
#include "base/units.h"
#include "output/web/web.h"

#define GAP 2 /* columns of text before words and pictures */
#define HELP_WIDTH_MIN 24

/* Escaping for GitHub's and GitLab's Markdown */

enum context {
    IN_WARNING,
    IN_PARAGRAPH,
    IN_TABLE
};

/*
 * Only a code span keeps a name from becoming a link, an emoji or a mention of somebody: the forges
 * look for those after they have undone backslashes. `text` has been through mr_text_escape().
 */
static void put_code_span(struct mr_buffer *out, enum context context, const char *text,
                          size_t length)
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
        mr_buffer_printf(out, "%s%c", context == IN_TABLE && text[i] == '|' ? "\\" : "", text[i]);
    mr_buffer_puts(out, ticks > 1 ? " " : "");
    for (size_t i = 0; i < ticks; i++)
        mr_buffer_puts(out, "`");
}

static void put_markdown_name(struct mr_buffer *out, enum context context, const char *name)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer plain = {0};

    mr_text_escape(&plain, name);
    put_code_span(out, context, mr_buffer_text(&plain), plain.length);
    out->failed |= plain.failed;
}

void mr_markdown_name(struct mr_buffer *out, const char *name)
{
    put_markdown_name(out, IN_PARAGRAPH, name);
}

/*
 * Returns whether a word needs no code span. "anon_swap" and "KiB/s" need none, except in a
 * warning, where such a word is most often a name or a path.
 */
static bool is_plain_word(enum context context, const char *word, size_t length)
{
    if (context != IN_WARNING && length == strlen("±") && mr_text_starts_with(word, "±"))
        return true;
    for (size_t i = 0; i < length; i++) {
        const unsigned char before = i > 0 ? (unsigned char)word[i - 1] : ' ';
        const unsigned char after = (unsigned char)word[i + 1];
        const bool ends_clause = strchr(".:", word[i]) && i + 1 == length;
        const bool is_decimal_point = word[i] == '.' && isdigit(before) && isdigit(after);
        const bool joins_letters =
            context != IN_WARNING && strchr("_=/*", word[i]) && isalnum(before) && isalnum(after);

        if (!isalnum((unsigned char)word[i]) && !strchr(",;()'%+-", word[i]) && !ends_clause &&
            !is_decimal_point && !joins_letters)
            return false;
    }
    return true;
}

/* Appends raw text, with a code span around each word that could be read as markup. */
static void put_markdown_words(struct mr_buffer *out, enum context context, const char *text)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer plain = {0};

    mr_text_escape(&plain, text + strspn(text, " "));
    for (const char *word = mr_buffer_text(&plain); *word;) {
        const size_t length = strcspn(word, " "), spaces = strspn(word + length, " ");
        /* At the start of a line, "-", "1." or "---" would begin a list or a rule. */
        const bool begins_block = out->length > 0 && out->data[out->length - 1] == '\n' &&
                                  strchr("+-.)", word[length - 1]);

        if (begins_block || !is_plain_word(context, word, length))
            put_code_span(out, context, word, length);
        else
            for (size_t i = 0; i < length; i++)
                mr_buffer_printf(out, "%s%c", word[i] == '*' ? "\\" : "", word[i]);
        mr_buffer_append(out, word + length, spaces);
        word += length + spaces;
    }
    out->failed |= plain.failed;
}

void mr_markdown_prose(struct mr_buffer *out, const char *text)
{
    put_markdown_words(out, IN_WARNING, text);
}

/* Sections and paragraphs. assets/page.css has the classes of the HTML. */

static void end_html_table(struct mr_document *doc)
{
    if (doc->in_table)
        mr_buffer_puts(doc->out, "</table></div>\n");
    doc->in_table = false;
}

void mr_doc_section(struct mr_document *doc, const char *id, const char *title)
{
    if (doc->markup == MR_TEXT) {
        mr_buffer_puts(doc->out, "\n");
    } else if (doc->markup == MR_HTML) {
        mr_buffer_printf(doc->out, "<section id='%s'>", id);
        mr_web_wrap(doc->out, "<h2>", title, MR_WEB_TEXT_MAX, "</h2>\n");
    }
}

void mr_doc_end_section(struct mr_document *doc, const char *note)
{
    if (doc->markup != MR_HTML)
        return;
    end_html_table(doc);
    if (note && note[0])
        mr_doc_paragraph(doc, MR_INK_FAINT, note);
    mr_buffer_puts(doc->out, "</section>\n");
}

/* `label` may be NULL. HTML leaves it out, since the section's title says the same. */
static void put_paragraph(struct mr_document *doc, enum mr_ink ink, const char *label,
                          const char *text)
{
    if (doc->markup == MR_TEXT) {
        const struct mr_phrase start = label ? mr_phrase("%s: ", label) : (struct mr_phrase){""};

        mr_style_put(doc->out, &doc->style, MR_INK_BOLD, start.text);
        mr_style_wrap(doc->out, &doc->style, ink, (int)strlen(start.text), text);
    } else if (doc->markup == MR_MARKDOWN) {
        mr_buffer_printf(doc->out, "\n%s", label ? mr_phrase("**%s:** ", label).text : "");
        put_markdown_words(doc->out, IN_PARAGRAPH, text);
        mr_buffer_puts(doc->out, "\n");
    } else {
        end_html_table(doc);
        mr_web_wrap(doc->out, "<p class='note'>", text, SIZE_MAX, "</p>\n");
    }
}

void mr_doc_paragraph(struct mr_document *doc, enum mr_ink ink, const char *text)
{
    put_paragraph(doc, ink, NULL, text);
}

void mr_doc_summary(struct mr_document *doc, const char *label, const char *text)
{
    put_paragraph(doc, MR_INK_PLAIN, label, text);
}

void mr_doc_sentences(struct mr_document *doc, enum mr_ink ink, const struct mr_buffer *text)
{
    if (text->length > 0)
        mr_doc_paragraph(doc, ink, text->data);
    doc->out->failed |= text->failed;
}

void mr_doc_warnings(struct mr_document *doc, const struct mr_warnings *warnings)
{
    if (doc->markup == MR_TEXT) {
        mr_style_warnings(doc->out, &doc->style, warnings);
        return;
    }
    MR_FOR_EACH(warning, warnings) {
        if (doc->markup == MR_HTML) {
            mr_web_wrap(doc->out, "<p class='warning'><b>Warning</b> ", warning->message,
                        MR_WEB_TEXT_MAX, "</p>\n");
        } else {
            mr_buffer_puts(doc->out, "\n> **Warning:** ");
            mr_markdown_prose(doc->out, warning->message);
            mr_buffer_puts(doc->out, "\n");
        }
    }
}

void mr_doc_warnings_at(struct mr_document *doc, const struct mr_warnings *warnings,
                        enum mr_warning_place place)
{
    MR_CLEANUP(mr_warnings_free) struct mr_warnings above = {0};
    MR_CLEANUP(mr_warnings_free) struct mr_warnings below = {0};

    mr_unknown_split_warnings(warnings, &above, &below);
    mr_doc_warnings(doc, place == MR_ABOVE_FIGURES ? &above : &below);
    if (place == MR_ABOVE_FIGURES && above.count > 0 && doc->markup == MR_TEXT)
        mr_buffer_puts(doc->out, "\n");
}

const char *mr_doc_pick(const struct mr_document *doc, const char *text, const char *markdown,
                        const char *html)
{
    return (const char *[MR_MARKUP_COUNT]){text, markdown, html}[doc->markup];
}

/* Tables */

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

static void put_markdown_heading(struct mr_document *doc)
{
    mr_buffer_puts(doc->out, "\n");
    for (size_t i = 0; i < doc->column_count; i++)
        if (doc->columns[i].titles[MR_MARKDOWN])
            mr_buffer_printf(doc->out, "| %s ", doc->columns[i].titles[MR_MARKDOWN]);
    mr_buffer_puts(doc->out, "|\n");
    for (size_t i = 0; i < doc->column_count; i++)
        if (doc->columns[i].titles[MR_MARKDOWN])
            mr_buffer_puts(doc->out, doc->columns[i].kind == MR_FIGURES ? "|--:" : "|:--");
    mr_buffer_puts(doc->out, "|\n");
}

static void put_html_heading(struct mr_document *doc)
{
    end_html_table(doc);
    mr_buffer_puts(doc->out, "<div class='scroll'><table><thead><tr>");
    for (size_t i = 0; i < doc->column_count; i++)
        if (doc->columns[i].titles[MR_HTML])
            mr_buffer_printf(doc->out, "<th>%s", doc->columns[i].titles[MR_HTML]);
    mr_buffer_puts(doc->out, "<tbody>\n");
    doc->in_table = true;
}

void mr_table_heading(struct mr_document *doc)
{
    if (doc->markup == MR_MARKDOWN) {
        put_markdown_heading(doc);
    } else if (doc->markup == MR_HTML) {
        put_html_heading(doc);
    } else {
        mr_row(doc, MR_INK_FAINT);
        for (size_t i = 0; i < doc->column_count; i++)
            MR_CELL(doc, doc->columns[i].titles[MR_TEXT]);
        mr_row_end(doc);
    }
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
        MR_CELL(doc, "");
}

void mr_row_end(struct mr_document *doc)
{
    mr_row_skip(doc, doc->column_count - doc->next_column);
    if (doc->markup == MR_TEXT)
        mr_style_end_line(doc->out);
    else
        mr_buffer_puts(doc->out, doc->markup == MR_MARKDOWN ? "|\n" : "\n");
    doc->cursor = 0;
}

static void put_text_cell(struct mr_document *doc, const struct mr_column *column,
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

static void put_markdown_cell(struct mr_buffer *out, const struct mr_cell *cell)
{
    const char *stars = cell->is_bold ? "**" : "";

    mr_buffer_printf(out, "| %s", stars);
    if (cell->is_name)
        put_markdown_name(out, IN_TABLE, cell->text);
    else
        put_markdown_words(out, IN_TABLE, cell->text);
    mr_buffer_puts(out, stars);
    if (cell->note && cell->note[0]) {
        mr_buffer_puts(out, " ");
        put_markdown_words(out, IN_TABLE, mr_phrase("(%s)", cell->note).text);
    }
    if (cell->is_name || cell->text[0])
        mr_buffer_puts(out, " ");
}

static void put_html_cell(struct mr_document *doc, const struct mr_column *column,
                          const struct mr_cell *cell)
{
    /* A badge takes the class of the verdict that has the same ink. */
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
        mr_web_wrap(out, " <span class='aside'>", cell->note, MR_WEB_TEXT_MAX, "</span>");
}

bool mr_cell_put(struct mr_document *doc, struct mr_cell cell)
{
    assert(doc->next_column < doc->column_count);

    const struct mr_column *column = &doc->columns[doc->next_column++];

    if (!column->titles[doc->markup])
        return false;
    if (doc->markup == MR_TEXT)
        put_text_cell(doc, column, &cell);
    else if (doc->markup == MR_MARKDOWN)
        put_markdown_cell(doc->out, &cell);
    else
        put_html_cell(doc, column, &cell);
    return true;
}

void mr_cell_size(struct mr_document *doc, uint64_t bytes)
{
    if (bytes == MR_ABSENT)
        MR_CELL(doc, "-", .ink = MR_INK_FAINT);
    else
        MR_CELL(doc, mr_units_size(bytes).text);
}

void mr_cell_amount(struct mr_document *doc, enum mr_unit unit, double value)
{
    MR_CELL(doc, mr_amount(unit, value).text);
}

/* Only for text */

/* There is no full block: it would touch the line above, and the rows would run together. */
#define LEVELS 7
static const char *const blocks[LEVELS] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇"};
static const char *const ascii_blocks[LEVELS] = {"_", ".", ":", "-", "=", "+", "#"};

/* Returns the mean of the steps under one of `cells` cells, or -1 if none was measured. */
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
    MR_CELL(doc, mr_buffer_text(&line), .ink = MR_INK_ACCENT);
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

void mr_doc_unwrapped(struct mr_document *doc, const char *prefix, enum mr_ink ink,
                      const char *text)
{
    mr_buffer_puts(doc->out, prefix);
    mr_style_put(doc->out, &doc->style, ink, text);
    mr_style_end_line(doc->out);
}

void mr_row_end_with_help(struct mr_document *doc, const char *help)
{
    const int indent = doc->cursor + GAP;

    mr_buffer_printf(doc->out, "%*s", GAP, "");
    mr_style_wrap(doc->out, &doc->style, MR_INK_FAINT, indent,
                  doc->style.columns >= indent + HELP_WIDTH_MIN ? help : "");
}
