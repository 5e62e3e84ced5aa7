/* The rows of marks below a chart, for the page and the picture: rounds of disclaim, and trims. */
#pragma once

#include "base/json.h"
#include "output/svg/plot.h"

/* The pixels that they add below a plot. */
int mr_lanes_height(const struct mr_chart *chart);
void mr_lanes_draw(struct mr_buffer *out, const struct mr_plot *plot, const struct mr_chart *chart);

/* Fills `list` with the Lanes of assets/chart.js. */
void mr_lanes_describe(cJSON *list, const struct mr_chart *chart);
