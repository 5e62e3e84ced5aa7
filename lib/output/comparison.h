/* A comparison as text and as JSON. */
#pragma once

#include "analyze/compare/comparison.h"
#include "output/style.h"

/* Follows the PSS of a tree, for people. */
#define MR_SUMMED_FIGURES_NOTE \
    "In rss and the categories below, a shared page counts in each process."

void mr_output_comparison_text(struct mr_buffer *out, const struct mr_style *style,
                               const struct mr_comparison *comparison);

/* memrecorder.compare/1. `style` is not used. */
void mr_output_comparison_json(struct mr_buffer *out, const struct mr_style *style,
                               const struct mr_comparison *comparison);
