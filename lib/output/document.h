/*
 * A document for people: sections of paragraphs and tables. A section is written once against this
 * interface, which appends it to `out` as text, Markdown or HTML.
 *
 * Paragraphs, cells, notes and warnings take raw text, and stay plain text in every markup. Only
 * ids, classes, labels and the titles of columns are not escaped, so those must be constants.
 */
#pragma once

#include "output/style.h"
#include "output/summary.h"

enum mr_markup {
    MR_TEXT,
    MR_MARKDOWN,
    MR_HTML,
    MR_MARKUP_COUNT
};

enum mr_column_kind {
    MR_NAMES,   /* Left-aligned. Text pads or cuts them to the width. */
    MR_FIGURES, /* Right-aligned. In text, one that is too wide pushes the row along. */
    MR_WORDS,   /* In text it is the last column, and needs no width. */
    MR_PICTURE, /* A bar or a sparkline. HTML gives it the spare room. */
};

/* Widths in text. Each includes the gap to the column on its left. */
#define MR_SIZE_WIDTH 11
#define MR_SHARE_WIDTH 7
#define MR_CATEGORY_WIDTH 14 /* the longest name */

/* A markup leaves a column out if it has no title for it. Text also does if the width is 0. */
struct mr_column {
    enum mr_column_kind kind;
    int width;
    const char *titles[MR_MARKUP_COUNT];
};

struct mr_cell {
    const char *text;
    bool is_name;     /* Markdown sets all of the text in one code span. */
    bool is_bold;     /* in Markdown */
    bool is_badge;    /* in HTML, where `ink` colours it */
    enum mr_ink ink;  /* MR_INK_PLAIN leaves the row's ink */
    int indent;       /* in text */
    const char *note; /* in Markdown and HTML, after the text; may be NULL or "" */
    const struct mr_category_info *swatch; /* in HTML, before the text; may be NULL */
    const char *css_class;                 /* may be NULL */
};

#define MR_COLUMNS_MAX 16

/* Set `out`, `markup` and for text `style`, and zero the rest. It owns nothing. */
struct mr_document {
    struct mr_buffer *out;
    enum mr_markup markup;
    struct mr_style style;

    struct mr_column columns[MR_COLUMNS_MAX]; /* of the latest table */
    size_t column_count, next_column;
    enum mr_ink ink; /* of the row; only text shows it */
    int cursor;      /* how far the row or the line of facts has got; 0 at its start */
    bool in_table;   /* an HTML table is open */
};

/* HTML shows a section as a card with a title, and at its end `note` unless that is NULL. */
void mr_doc_section(struct mr_document *doc, const char *id, const char *title);
void mr_doc_end_section(struct mr_document *doc, const char *note);

void mr_doc_paragraph(struct mr_document *doc, enum mr_ink ink, const char *text);

/* Writes a section's first paragraph, which begins with the bold word `label`. */
void mr_doc_summary(struct mr_document *doc, const char *label, const char *text);

/* Writes a buffer as a paragraph, or nothing if it is empty. Its `failed` is passed on to `out`. */
void mr_doc_sentences(struct mr_document *doc, enum mr_ink ink, const struct mr_buffer *text);

void mr_doc_warnings(struct mr_document *doc, const struct mr_warnings *warnings);

/* A warning that much memory is unknown goes above a report's figures, along with its causes. */
enum mr_warning_place {
    MR_ABOVE_FIGURES,
    MR_BELOW_FIGURES
};

/* Writes those of the warnings that belong in `place`. */
void mr_doc_warnings_at(struct mr_document *doc, const struct mr_warnings *warnings,
                        enum mr_warning_place place);

/* Returns the argument that is for the document's markup. */
const char *mr_doc_pick(const struct mr_document *doc, const char *text, const char *markdown,
                        const char *html);

/* Tables. A row gives a cell for every column, shown or not. Its end leaves the rest empty. */

#define MR_TABLE(doc, columns) \
    (mr_table_set_columns(doc, columns, MR_COUNT_OF(columns)), mr_table_heading(doc))
void mr_table_set_columns(struct mr_document *doc, const struct mr_column *columns, size_t count);
void mr_table_heading(struct mr_document *doc);

/* For fitting columns to a terminal: takes `width` from `*room` and returns it, or returns 0. */
int mr_table_fit(int *room, int width);

void mr_row(struct mr_document *doc, enum mr_ink ink);
void mr_row_end(struct mr_document *doc);

/* Passes over `count` columns, and leaves them empty. */
void mr_row_skip(struct mr_document *doc, size_t count);

/*
 * Writes the row's next cell, and returns false if its column is left out. In text and HTML the
 * caller may then append to the cell. MR_CELL() takes the text, and then any other members by name.
 */
bool mr_cell_put(struct mr_document *doc, struct mr_cell cell);
#define MR_CELL(doc, ...) mr_cell_put(doc, (struct mr_cell){.text = __VA_ARGS__})

void mr_cell_size(struct mr_document *doc, uint64_t bytes); /* a faint dash for MR_ABSENT */
void mr_cell_amount(struct mr_document *doc, enum mr_unit unit, double value);

/* Only for text */

/* A sparkline is scaled from zero, so that noise does not look like a trend. */
void mr_cell_sparkline(struct mr_document *doc, const struct mr_timeline *timeline);

/* These write a line of facts, which breaks between two of them. MR_ABSENT writes no fact. */
void mr_doc_fact(struct mr_document *doc, const char *name, const char *value);
void mr_doc_size_fact(struct mr_document *doc, const char *name, uint64_t bytes);
void mr_doc_end_facts(struct mr_document *doc);

/* Writes a paragraph that is indented by two columns. */
void mr_doc_indented(struct mr_document *doc, enum mr_ink ink, const char *text);

/* Writes a line that is neither cut nor wrapped, so that it can be copied or searched for. */
void mr_doc_unwrapped(struct mr_document *doc, const char *prefix, enum mr_ink ink,
                      const char *text);

/* Ends a row with faint text that wraps beside its cells, if there is room for that. */
void mr_row_end_with_help(struct mr_document *doc, const char *help);

/* Only for Markdown: these escape a name, and sentences that may quote a name. */

void mr_markdown_name(struct mr_buffer *out, const char *name);
void mr_markdown_prose(struct mr_buffer *out, const char *text);
