/* A result as one page that needs no network. Its tables need no script either. */
#pragma once

#include "output/format.h"

extern const struct mr_stream_format mr_html_format;

/* The page of a run whose samples are not at hand: all but the chart over time. */
void mr_output_report_html(struct mr_buffer *out, const struct mr_style *style,
                           const struct mr_report *report);
void mr_output_comparison_html(struct mr_buffer *out, const struct mr_style *style,
                               const struct mr_comparison *comparison);
