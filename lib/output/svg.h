/* A chart as a picture with no script, for a README or a slide. */
#pragma once

#include "output/format.h"

extern const struct mr_stream_format mr_svg_format;

void mr_output_comparison_svg(struct mr_buffer *out, const struct mr_style *style,
                              const struct mr_comparison *comparison);
