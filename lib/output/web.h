/* What the HTML page and the SVG picture share. */
#pragma once

#include "analyze/chart/chart.h"
#include "analyze/compare/comparison.h"
#include "base/buffer.h"
#include "base/units.h"
#include "output/amount.h"

/* The files of lib/output/assets. */
extern const char mr_asset_chart_css[], mr_asset_picture_css[], mr_asset_page_css[];
extern const char mr_asset_chart_js[], mr_asset_page_js[];
extern const char mr_asset_owners_css[], mr_asset_owners_js[], mr_asset_flame_js[];

/* Raw text as content or a quoted attribute; cut with an ellipsis past `most` characters. */
void mr_web_text(struct mr_buffer *out, const char *text, size_t most);
void mr_web_command(struct mr_buffer *out, const struct mr_target *target, size_t most);

/* mr_amount()'s texts with a true minus and a dot for the star. They need no escaping. */
struct mr_web_words {
    char text[3 * sizeof(struct mr_amount)];
};

struct mr_web_words mr_web_amount(double value, enum mr_unit unit);
struct mr_web_words mr_web_change(double value, enum mr_unit unit);
struct mr_web_words mr_web_percent(double difference, double base);

/* NaN unless it was measured. */
double mr_web_mean(const struct mr_stats *stats);

/* Each category's mean RSS or PSS, and their sum as the total: NaN if nothing was classified. */
struct mr_chart_sample mr_web_mix(const struct mr_footprint *footprint, enum mr_metric metric);

/* The same over `side`, the comparison's base or new runs, in the metric that leads it. */
struct mr_chart_sample mr_web_mix_of_side(const struct mr_comparison *comparison,
                                          const struct mr_runs *side);

/* "RSS" or "PSS". */
const char *mr_web_metric_name(enum mr_metric metric);

/* The state of a stream format that draws a chart: all of mr_stream_format but `finish`. */
struct mr_web_stream {
    struct mr_buffer *out;
    struct mr_charting *charting;
};

void *mr_web_stream_create(struct mr_buffer *out);
int mr_web_stream_take(void *state, const struct mr_event *event);
void mr_web_stream_destroy(void *state);
