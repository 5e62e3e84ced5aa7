/* One chart over time, within a picture. assets/chart.js draws the same on the page. */
#pragma once

#include "output/web.h"

/* The axes' labels, the phases' names and the marks lie outside the box. */
struct mr_plot {
    double left, top, width, height;
    double low, high; /* bytes that must fit; zero them to start */
    bool signs;       /* it shows a difference */
};

/* Widens the scale to hold the chart. Charts that share a plot's scale can be compared by eye. */
void mr_plot_fit(struct mr_plot *plot, const struct mr_chart *chart);
void mr_plot_draw(struct mr_buffer *out, const struct mr_plot *plot, const struct mr_chart *chart);
