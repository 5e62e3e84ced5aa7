/* A result as one page that needs no network. Its tables need no script either. */
#pragma once

#include "output/format.h"

extern const struct mr_stream_format mr_html_format;

void mr_output_comparison_html(struct mr_buffer *out, const struct mr_style *style,
                               const struct mr_comparison *comparison);
