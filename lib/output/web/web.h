/* The drawings and the markup that the HTML page and the SVG picture share. */
#pragma once

#include "analyze/chart/chart.h"
#include "base/buffer.h"
#include "output/summary.h"

/* The files of lib/output/assets. */
extern const char mr_asset_chart_css[], mr_asset_picture_css[], mr_asset_page_css[];
extern const char mr_asset_page_js[], mr_asset_chart_js[], mr_asset_flame_js[];

/* Text */

#define MR_WEB_TEXT_MAX 1000 /* characters of one name or command */

/* Escapes raw text for content or a quoted attribute, and cuts it past `most` characters. */
void mr_web_text(struct mr_buffer *out, const char *text, size_t most);

/* Appends the same between two pieces of markup. */
void mr_web_wrap(struct mr_buffer *out, const char *before, const char *text, size_t most,
                 const char *after);
void mr_web_command(struct mr_buffer *out, const struct mr_target *target, size_t most);

/* Gives a figure a true minus, and a dot for the star in "GiB*s". */
struct mr_phrase mr_web_typeset(struct mr_phrase figure);
struct mr_phrase mr_web_amount(enum mr_unit unit, double value);

/* Mixes. A mix is the mean size of each category, with their sum as the total. */

/* Returns the mix in RSS or PSS. Its total is NaN if nothing was classified. */
struct mr_chart_sample mr_web_mix(const struct mr_footprint *footprint, enum mr_metric metric);

enum mr_mix {
    MR_MIX_BASE,
    MR_MIX_NEW,
    MR_MIX_GREW,
    MR_MIX_SHRANK,
    MR_MIX_COUNT
};

extern const char *const mr_mix_names[MR_MIX_COUNT];

/* Fills in the mixes of a comparison, in its headline metric. */
void mr_web_compare_mixes(struct mr_chart_sample mixes[MR_MIX_COUNT],
                          const struct mr_comparison *comparison);

/* Appends an <svg> with the categories side by side. Its full width stands for `whole` bytes. */
void mr_web_bar(struct mr_buffer *out, const struct mr_chart_sample *mix, double whole);

void mr_web_swatch(struct mr_buffer *out, const struct mr_category_info *category);

/* Charts over time */

/* The labels of the axes, the phases, the marks and the lanes lie outside its box. */
struct mr_plot {
    int left, top, width, height; /* in pixels; a page uses only the height, and fills its width */
    double low, high;             /* the bytes that must fit; zero them to start */
    bool signs;                   /* it shows a difference */

    /*
     * 0 in a picture. On a page, the curves are exact to this many bytes, since assets/chart.js
     * zooms into them and reads its values from them.
     */
    double page_unit;

    const char *layer_prefix; /* If set, layer N has the class PREFIXN and is not a category. */
};

/* Widens the scale to hold the chart. Charts that share a plot's scale can be compared by eye. */
void mr_plot_fit(struct mr_plot *plot, const struct mr_chart *chart);

/* Appends one <svg> element. */
void mr_plot_draw(struct mr_buffer *out, const struct mr_plot *plot, const struct mr_chart *chart);

/* Returns the pixels that a plot of this chart takes below its box. */
int mr_plot_depth(const struct mr_chart *chart);

/* Appends a chart of one figure over the steps, `top` pixels down in an <svg> of class `chart`. */
#define MR_WEB_SEQUENCE_WIDTH 900
#define MR_WEB_SEQUENCE_HEIGHT 170
void mr_web_sequence(struct mr_buffer *out, const struct mr_sequence *sequence,
                     const struct mr_sequence_series *series, int top);

/* Tracked allocations, for the page */

/* Appends an origin's name, which for a site opens into the stack. */
void mr_web_origin(struct mr_buffer *out, const struct mr_kept_origin *origin);
void mr_web_sparkline(struct mr_buffer *out, const struct mr_allocation_report *allocations,
                      const struct mr_account_report *account);

/* Draws the live bytes over time, by library and by site. The script shows one at a time. */
void mr_web_malloc_charts(struct mr_buffer *out, const struct mr_report *report);

/* Appends a whole section, or nothing if there are no sites. */
void mr_web_flame_graph(struct mr_buffer *out, const struct mr_allocation_report *allocations);
