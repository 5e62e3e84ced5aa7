/* Figures as cells of a table. Each includes the gap to the cell on its left. */
#pragma once

#include "analyze/report.h"
#include "output/style.h"

#define MR_SIZE_COLUMNS 11
#define MR_SHARE_COLUMNS 7
#define MR_OUTCOME_COLUMNS 12
#define MR_CATEGORY_COLUMNS 14 /* the longest name */

/* A dash for MR_ABSENT. */
void mr_cell_size(struct mr_buffer *out, const struct mr_style *style, enum mr_ink ink,
                  uint64_t bytes);
void mr_cell_share(struct mr_buffer *out, const struct mr_style *style, enum mr_ink ink,
                   uint64_t part, uint64_t whole);
void mr_cell_bar(struct mr_buffer *out, const struct mr_style *style, int width, uint64_t part,
                 uint64_t whole);

/* A size in a row of facts, as mr_style_fact() puts them. Nothing for MR_ABSENT. */
void mr_cell_fact(struct mr_buffer *out, const struct mr_style *style, int *column,
                  const char *name, uint64_t bytes);

/* Its height runs from zero to its own largest value, so that noise does not look like a trend. */
void mr_cell_sparkline(struct mr_buffer *out, const struct mr_style *style, int width,
                       const struct mr_timeline *timeline);

/* A size in the result of an action: "unknown" for MR_ABSENT. */
void mr_cell_outcome(struct mr_buffer *out, const struct mr_style *style, enum mr_ink ink,
                     uint64_t bytes);

/* A whole line: a name, such a size and, where there is room, `help` unless that is NULL. */
void mr_cell_explained(struct mr_buffer *out, const struct mr_style *style, int name_columns,
                       enum mr_ink ink, const char *name, uint64_t bytes, const char *help);

/* A line that names the categories whose size is not known. Nothing if there are none. */
void mr_cell_null_categories(struct mr_buffer *out, const struct mr_style *style,
                             const bool null[MR_CATEGORY_COUNT]);

/* The warnings that go between a title and its figures. Nothing if there are none. */
void mr_cell_first_warnings(struct mr_buffer *out, const struct mr_style *style,
                            const struct mr_warnings *warnings);
