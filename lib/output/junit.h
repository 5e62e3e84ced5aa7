/* JUnit XML: a test case for each budget or gate. It has a failure just when they do not pass. */
#pragma once

#include "output/format.h"

void mr_output_runs_junit(struct mr_buffer *out, const struct mr_style *style,
                          const struct mr_runs *runs);
void mr_output_comparison_junit(struct mr_buffer *out, const struct mr_style *style,
                                const struct mr_comparison *comparison);
