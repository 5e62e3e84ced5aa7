/* The pieces of both pages. Their text arguments are markup, unless said to be raw. */
#pragma once

#include "base/json.h"
#include "output/web.h"

#define MR_PAGE_TEXT_MAX 1000 /* characters of one name or command */

/* The caller writes the window's title between the first two, and the page's after them. */
void mr_page_begin_head(struct mr_buffer *out);
void mr_page_begin_body(struct mr_buffer *out);
void mr_page_end(struct mr_buffer *out);

void mr_page_tile(struct mr_buffer *out, const char *name, const char *value, const char *note);
void mr_page_warnings(struct mr_buffer *out, const struct mr_warnings *warnings);

/* A section that holds one table. `columns` are parted by '|', and `note` may be NULL. */
void mr_page_begin_table(struct mr_buffer *out, const char *id, const char *title,
                         const char *columns);
void mr_page_end_table(struct mr_buffer *out, const char *note);
void mr_page_cell(struct mr_buffer *out, double value, enum mr_unit unit);
void mr_page_swatch(struct mr_buffer *out, int category);

/* The categories side by side, in a bar whose full width stands for `whole` bytes. */
void mr_page_bar(struct mr_buffer *out, const struct mr_chart_sample *mix, double whole);

/* An element that holds JSON for the page's script. */
void mr_page_data(struct mr_buffer *out, const char *id, const cJSON *root);

struct mr_page_panel {
    const char *title; /* plain text; NULL for a chart that stands alone */
    const struct mr_chart *chart;
    bool signs; /* a difference, with a scale of its own; the others share one */
};

/* A section with charts on one axis of time, which the page's script draws. One to a page. */
void mr_page_charts(struct mr_buffer *out, const struct mr_page_panel *panels, size_t count,
                    const char *note);
