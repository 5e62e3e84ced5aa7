/* The pieces of a Markdown document. Names and prose are raw text, and stay plain when shown. */
#pragma once

#include "analyze/compare/comparison.h"
#include "base/buffer.h"

void mr_markdown_name(struct mr_buffer *out, const char *name);

/* Sentences that may quote a name. They must not start a line. */
void mr_markdown_prose(struct mr_buffer *out, const char *text);
void mr_markdown_warnings(struct mr_buffer *out, const struct mr_warnings *warnings);

/* Text made of mr_amount()'s. */
void mr_markdown_amounts(struct mr_buffer *out, const char *text);

/* The mean, and of several runs the deviation. */
void mr_markdown_spread(struct mr_buffer *out, const struct mr_figure *figure,
                        const struct mr_spread *spread);

/* Cells of a table, each with the bar that ends it. */
void mr_markdown_begin_row(struct mr_buffer *out, const char *name);
void mr_markdown_cell(struct mr_buffer *out, const char *name);
void mr_markdown_spread_cell(struct mr_buffer *out, const struct mr_figure *figure,
                             const struct mr_spread *spread);
