/* GitHub's and GitLab's Markdown, for a pull request or a job's summary. */
#pragma once

#include "output/format.h"

void mr_output_runs_markdown(struct mr_buffer *out, const struct mr_style *style,
                             const struct mr_runs *runs);
void mr_output_comparison_markdown(struct mr_buffer *out, const struct mr_style *style,
                                   const struct mr_comparison *comparison);
