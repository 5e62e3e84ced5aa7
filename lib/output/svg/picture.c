#include "output/svg.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "analyze/headline.h"
#include "base/array.h"
#include "model/unknown.h"
#include "output/digest.h"
#include "output/lanes.h"
#include "output/style.h"
#include "output/svg/plot.h"

/* In pixels. The width is about that of a README. */
enum {
    WIDTH = 900,
    MARGIN = 24,
    PLOT_LEFT = 88,
    PLOT_WIDTH = 572,
    LEGEND_LEFT = 684,
    BODY_TOP = 108,
    ROW = 21,
    REPORT_HEIGHT = 474,
    REPORT_PLOT_HEIGHT = 316,
    SIDE_PLOT_HEIGHT = 140,
    SIDE_PITCH = 226,
    BAR_PITCH = 66,
    TITLE_CHARACTERS = 88,
    NAME_CHARACTERS = 64,
    WARNING_CHARACTERS = 120,
    PROCESSES_MAX = 4,
    PROCESS_CHARACTERS = 15,
};

static void begin(struct mr_buffer *out, int height, const char *description)
{
    mr_buffer_printf(out,
                     "<svg xmlns='http://www.w3.org/2000/svg' class='chart' role='img' "
                     "aria-label='%s' width='%d' height='%d' viewBox='0 0 %d %d'>\n"
                     "<style>\n%s%s</style>\n"
                     "<rect class='paper' x='.5' y='.5' width='%d' height='%d' rx='10'/>\n"
                     "<text class='title' x='%d' y='36'>",
                     description, WIDTH, height, WIDTH, height, mr_asset_chart_css,
                     mr_asset_picture_css, WIDTH - 1, height - 1, MARGIN);
}

static void begin_subtitle(struct mr_buffer *out)
{
    mr_buffer_printf(out, "</text>\n<text class='subtitle' x='%d' y='58'>", MARGIN);
}

static void put_legend_text(struct mr_buffer *out, const char *style, int y, const char *name,
                            const char *value)
{
    mr_buffer_printf(out,
                     "<text class='%s' x='%d' y='%d'>%s</text>"
                     "<text class='%s end' x='%d' y='%d'>%s</text>\n",
                     style, LEGEND_LEFT + 17, y, name, style, WIDTH - MARGIN, y, value);
}

/*
 * In the order of the layers, so that it can be read without telling the colours apart.
 * Returns the height of its last row.
 */
static int put_legend(struct mr_buffer *out, const char *heading, enum mr_metric metric,
                      const bool *shown, const struct mr_chart_sample *values,
                      struct mr_web_words (*words)(double, enum mr_unit))
{
    int y = BODY_TOP + 12;

    put_legend_text(out, "tick", y - ROW, "", heading);
    mr_buffer_printf(out, "<path class='total' d='M%d %dh11'/>", LEGEND_LEFT, y - 4);
    put_legend_text(out, "name", y, mr_metrics[metric].name,
                    words(values->total, MR_UNIT_BYTES).text);
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        if (!shown[i])
            continue;
        y += ROW;
        mr_buffer_printf(out,
                         "<rect class='layer %s' x='%d' y='%d' width='11' height='11' rx='3'/>",
                         mr_categories[i].name, LEGEND_LEFT, y - 10);
        put_legend_text(out, "key", y, mr_categories[i].name,
                        words(values->categories[i], MR_UNIT_BYTES).text);
    }
    return y;
}

/* Below the legend, from height `y` on: what has no layer. */
static void put_undrawn(struct mr_buffer *out, const struct mr_footprint *footprint, int y)
{
    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        if (mr_category_is_null(&footprint->categories[i]))
            put_legend_text(out, "tick", y += ROW, mr_categories[i].name, "not measured");
    for (enum mr_metric i = 0; i < MR_METRIC_COUNT; i++)
        if (mr_metrics[i].hidden_if_zero && mr_digest_shows(footprint, i))
            put_legend_text(out, "tick", y += ROW, mr_metrics[i].name,
                            mr_units_size(footprint->metrics[i].mean).text);
}

/* The most rows that a legend has: the total, the categories and the metrics that have no layer. */
static int count_legend_rows(const struct mr_footprint *footprint)
{
    int rows = 1;

    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        rows += footprint->categories[i].present;
    for (enum mr_metric i = 0; i < MR_METRIC_COUNT; i++)
        rows += mr_metrics[i].hidden_if_zero && mr_digest_shows(footprint, i);
    return rows;
}

static void put_subtitle(struct mr_buffer *out, const struct mr_report *report,
                         const struct mr_chart_sample *means)
{
    const struct mr_footprint *footprint = &report->footprint;
    const struct mr_stats *lead = &footprint->metrics[mr_headline_metric(report)];

    begin_subtitle(out);
    MR_FOR_EACH(warning, &report->warnings)
        if (strcmp(warning->code, MR_LARGE_UNKNOWN) == 0 && means->total > 0)
            mr_buffer_printf(out, "%.0f%% is unknown · ",
                             floor(100 * means->categories[MR_UNKNOWN] / means->total));
    if (report->most_processes > 1)
        mr_buffer_printf(out, "%s of up to %" PRIu32 " processes",
                         mr_headline_metric(report) == MR_PSS ? "PSS" : "Summed RSS",
                         report->most_processes);
    else
        mr_buffer_puts(out, "Resident memory");
    mr_buffer_printf(out, " over %s", mr_units_duration(report->duration).text);
    if (lead->measured)
        mr_buffer_printf(out, " · mean %s · area %s", mr_units_size(lead->mean).text,
                         mr_web_amount(lead->area, MR_UNIT_BYTE_SECONDS).text);
    if (mr_digest_coverage(lead).text[0])
        mr_buffer_printf(out, " · %s", mr_digest_coverage(lead).text);
    for (enum mr_metric i = 0; i < MR_METRIC_COUNT; i++)
        if (mr_digest_adds_to_headline(footprint, i))
            mr_buffer_printf(out, " · plus %s %s", mr_metrics[i].name,
                             mr_units_size(footprint->metrics[i].mean).text);
    if (report->outcome != MR_OUTCOME_OK)
        mr_buffer_printf(out, " · %s",
                         report->complete ? mr_outcome_names[report->outcome] : "cut off");
    mr_buffer_puts(out, "</text>\n");
}

/* One line at height `y`: the largest processes of a tree, with their shares of its area. */
static void put_processes(struct mr_buffer *out, const struct mr_report *report, int y)
{
    const struct mr_digest_processes list = mr_digest_processes(report, PROCESSES_MAX);
    double rest = 100;

    mr_buffer_printf(out, "<text class='tick' x='%d' y='%d'>%s by process:", MARGIN, y,
                     mr_web_metric_name(list.metric));
    for (size_t i = 0; i < list.count; i++) {
        const struct mr_stats *stats = mr_digest_process_stats(list.items[i], list.metric);
        const double share = stats->measured ? 100 * stats->area / fmax(list.area, 1) : 0;

        mr_buffer_printf(out, "%s %d ", i > 0 ? " ·" : "", (int)list.items[i]->pid);
        mr_web_text(out, list.items[i]->name, PROCESS_CHARACTERS);
        if (stats->measured)
            mr_buffer_printf(out, " %.0f%%", share);
        rest -= share;
    }
    if (list.others > 0)
        mr_buffer_printf(out, " · %" PRIu64 " more %.0f%%", list.others, fmax(rest, 0));
    mr_buffer_puts(out, "</text>\n");
}

static void put_report(struct mr_buffer *out, const struct mr_report *report,
                       const struct mr_chart *chart)
{
    const struct mr_footprint *footprint = &report->footprint;
    struct mr_plot plot = {
        .left = PLOT_LEFT, .top = BODY_TOP, .width = PLOT_WIDTH, .height = REPORT_PLOT_HEIGHT};
    struct mr_chart_sample means = mr_web_mix(footprint, chart->metric);
    const int legend_bottom = BODY_TOP + 12 + ROW * count_legend_rows(footprint);
    const int bottom = MR_MAX(REPORT_HEIGHT + mr_lanes_height(chart), legend_bottom);
    const bool is_tree = report->most_processes > 1;
    bool shown[MR_CATEGORY_COUNT];

    begin(out, bottom + (is_tree ? ROW : 0), "Resident memory over time, by category");
    mr_web_command(out, &report->target, TITLE_CHARACTERS);
    put_subtitle(out, report, &means);

    mr_plot_fit(&plot, chart);
    mr_plot_draw(out, &plot, chart);
    mr_lanes_draw(out, &plot, chart);
    for (enum mr_category i = 0; i < MR_CATEGORY_COUNT; i++)
        shown[i] = mr_chart_shows(chart, i);
    means.total = mr_web_mean(&footprint->metrics[chart->metric]);
    put_undrawn(out, footprint,
                put_legend(out, "mean", chart->metric, shown, &means, mr_web_amount));
    if (is_tree)
        put_processes(out, report, bottom);
    mr_buffer_puts(out, "</svg>\n");
}

static int finish(void *state, const struct mr_report *report)
{
    struct mr_web_stream *stream = state;
    const struct mr_chart *chart = NULL;
    int result = mr_charting_finish(stream->charting, report, &chart);

    if (result == 0)
        put_report(stream->out, report, chart);
    return result;
}

const struct mr_stream_format mr_svg_format = {mr_web_stream_create, mr_web_stream_take, finish,
                                               mr_web_stream_destroy};

static void put_side_heading(struct mr_buffer *out, int y, const char *side, const char *name)
{
    mr_buffer_printf(out, "<text x='%d' y='%d'><tspan class='name'>%s</tspan>", MARGIN, y, side);
    mr_buffer_puts(out, "<tspan class='subtitle' dx='8'>");
    mr_web_text(out, name ? name : "", NAME_CHARACTERS);
    mr_buffer_puts(out, "</tspan></text>\n");
}

static void put_sides(struct mr_buffer *out, const struct mr_comparison *comparison,
                      const struct mr_chart_sides *sides)
{
    const int top = BODY_TOP + 16;
    struct mr_plot plot = {
        .left = PLOT_LEFT, .top = top, .width = PLOT_WIDTH, .height = SIDE_PLOT_HEIGHT};

    mr_plot_fit(&plot, &sides->base);
    mr_plot_fit(&plot, &sides->new);
    put_side_heading(out, top - 32, "base", comparison->base->name);
    mr_plot_draw(out, &plot, &sides->base);

    plot.top += SIDE_PITCH;
    put_side_heading(out, (int)plot.top - 32, "new", comparison->new->name);
    mr_plot_draw(out, &plot, &sides->new);

    plot.top += SIDE_PITCH - 20;
    plot.low = plot.high = 0;
    plot.signs = true;
    mr_plot_fit(&plot, &sides->difference);
    put_side_heading(out, (int)plot.top - 12, "difference", "new less base");
    mr_plot_draw(out, &plot, &sides->difference);
}

/* Lays the positive sizes end to end from `x`, or with a negative `scale` the negative ones. */
static void put_bar(struct mr_buffer *out, double x, int y, double scale,
                    const struct mr_chart_sample *mix)
{
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        const double width = mix->categories[i] * scale;

        if (width > 0)
            mr_buffer_printf(out,
                             "<rect class='layer %s' x='%.1f' y='%d' width='%.1f' height='26'/>\n",
                             mr_categories[i].name, x, y, width);
        x += fmax(width, 0);
    }
}

static void put_bars(struct mr_buffer *out, const struct mr_comparison *comparison,
                     const struct mr_chart_sample mixes[3])
{
    const double scale = (PLOT_LEFT + PLOT_WIDTH - MARGIN) / fmax(mixes[0].total, mixes[1].total);
    const char *const sides[] = {"base", "new", "grew", "shrank"};
    const char *const names[] = {comparison->base->name, comparison->new->name, NULL, NULL};

    for (int i = 0; i < 4; i++) {
        const int y = BODY_TOP + i * BAR_PITCH;
        const struct mr_chart_sample *mix = &mixes[MR_MIN(i, 2)];
        const int side = i == 3 ? -1 : 1;
        double sum = 0;

        for (int j = 0; j < MR_CATEGORY_COUNT; j++)
            sum += fmax(side * mix->categories[j], 0);
        put_side_heading(out, y - 9, sides[i], names[i]);
        mr_buffer_printf(out,
                         "<text class='key end' x='%d' y='%d'>%s</text>"
                         "<rect class='under' x='%d' y='%d' width='%d' height='26'/>\n",
                         PLOT_LEFT + PLOT_WIDTH, y - 9,
                         isnan(mix->total) ? "no categories"
                                           : mr_web_amount(sum, MR_UNIT_BYTES).text,
                         MARGIN, y, PLOT_LEFT + PLOT_WIDTH - MARGIN);
        put_bar(out, MARGIN, y, side * scale, mix);
    }
}

/* From height `y` down. Returns the height below them. */
static int put_warnings(struct mr_buffer *out, const struct mr_warnings *warnings, int y)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};

    mr_style_warnings(&text, &(struct mr_style){.columns = WARNING_CHARACTERS}, warnings);
    out->failed |= text.failed;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        if (!line[0])
            continue;
        mr_buffer_printf(out, "<text class='subtitle' x='%d' y='%d'>", MARGIN, y);
        mr_web_text(out, line, SIZE_MAX);
        mr_buffer_puts(out, "</text>\n");
        y += ROW;
    }
    return y;
}

void mr_output_comparison_svg(struct mr_buffer *out, const struct mr_style *style,
                              const struct mr_comparison *comparison)
{
    MR_CLEANUP(mr_chart_sides_free) struct mr_chart_sides sides = {0};
    const enum mr_metric lead = mr_headline_metric_of_sides(comparison->base, comparison->new);
    const struct mr_figure mean = mr_digest_figure("", MR_SUBJECT_METRIC, (int)lead, MR_MEAN);
    const double before = mr_runs_spread(comparison->base, &mean).mean;
    const double after = mr_runs_spread(comparison->new, &mean).mean;
    struct mr_chart_sample mixes[] = {mr_web_mix_of_side(comparison, comparison->base),
                                      mr_web_mix_of_side(comparison, comparison->new),
                                      {0}};
    bool shown[MR_CATEGORY_COUNT];

    (void)style;
    out->failed |= mr_chart_sides_make(&sides, comparison->base, comparison->new) < 0;
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        shown[i] = mixes[0].categories[i] > 0 || mixes[1].categories[i] > 0;
        mixes[2].categories[i] = mixes[1].categories[i] - mixes[0].categories[i];
    }
    mixes[2].total = mixes[1].total - mixes[0].total;

    MR_CLEANUP(mr_buffer_free) struct mr_buffer warnings = {0};
    const int bottom = sides.drawn ? BODY_TOP + 3 * SIDE_PITCH - 50 : BODY_TOP + 16 * ROW;

    begin(out, put_warnings(&warnings, &comparison->warnings, bottom + ROW / 2),
          "Resident memory of two sides, and their difference");
    mr_buffer_printf(out, "Verdict: %s", mr_verdict_names[comparison->verdict]);
    begin_subtitle(out);
    mr_buffer_printf(
        out, "Mean %s from %s (%s) to %s (%s), %s</text>\n", mr_web_metric_name(lead),
        mr_web_amount(before, MR_UNIT_BYTES).text, mr_digest_count(comparison->base->count).text,
        mr_web_amount(after, MR_UNIT_BYTES).text, mr_digest_count(comparison->new->count).text,
        mr_web_percent(after - before, before).text);
    if (sides.drawn)
        put_sides(out, comparison, &sides);
    else
        put_bars(out, comparison, mixes);
    mixes[2].total = after - before;
    put_legend(out, "change in the mean", lead, shown, &mixes[2], mr_web_change);
    mr_buffer_puts(out, mr_buffer_text(&warnings));
    out->failed |= warnings.failed;
    mr_buffer_puts(out, "</svg>\n");
}
