/* For the services that keep a benchmark's history. They match figures by name. */
#pragma once

#include "output/format.h"

/* The Bencher Metric Format, version 0. */
void mr_output_runs_bencher(struct mr_buffer *out, const struct mr_style *style,
                            const struct mr_runs *runs);

/* For github-action-benchmark's customSmallerIsBetter, and so without the score. */
void mr_output_runs_github(struct mr_buffer *out, const struct mr_style *style,
                           const struct mr_runs *runs);
