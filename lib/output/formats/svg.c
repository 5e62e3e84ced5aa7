/* A chart as a picture with no script, for a README or a slide. */
#include "output/format.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "analyze/compare/runs.h"
#include "base/containers.h"
#include "base/units.h"
#include "model/warning.h"
#include "output/web/web.h"

/* In pixels. The width is about that of a README. */
enum {
    WIDTH = 900,
    MARGIN = 24,
    PLOT_LEFT = 88,
    PLOT_WIDTH = 572,
    LEGEND_LEFT = 684,
    BODY_TOP = 108,
    ROW = 21,
    REPORT_PLOT_HEIGHT = 316,
    REPORT_FOOT = 14,
    SIDE_PLOT_HEIGHT = 140,
    SIDE_PITCH = 226,
    BAR_HEIGHT = 26,
    BAR_PITCH = 66,
};

#define TITLE_CHARACTERS 88
#define REMEDY_CHARACTERS 110
#define NAME_CHARACTERS 64
#define WARNING_CHARACTERS 120
#define PROCESS_CHARACTERS 15
#define PROCESSES_MAX 4

/* The caller then writes the title, and calls begin_subtitle(). */
static void begin_picture(struct mr_buffer *out, int height, const char *description)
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

/* A legend is built apart from the picture, whose height may depend on it. */
struct legend {
    struct mr_buffer out;
    int y; /* of its latest row */
};

static void legend_free(struct legend *legend)
{
    mr_buffer_free(&legend->out);
}

static void put_legend_row(struct legend *legend, const char *css_class, const char *name,
                           struct mr_phrase value)
{
    legend->y += ROW;
    mr_buffer_printf(&legend->out,
                     "<text class='%s' x='%d' y='%d'>%s</text>"
                     "<text class='%s end' x='%d' y='%d'>%s</text>\n",
                     css_class, LEGEND_LEFT + 17, legend->y, name, css_class, WIDTH - MARGIN,
                     legend->y, mr_web_typeset(value).text);
}

static void begin_legend(struct legend *legend, const char *heading, enum mr_metric metric,
                         struct mr_phrase total)
{
    legend->y = BODY_TOP + 12 - 2 * ROW;
    put_legend_row(legend, "tick", "", mr_phrase("%s", heading));
    put_legend_row(legend, "name", mr_metrics[metric].name, total);
    mr_buffer_printf(&legend->out, "<path class='total' d='M%d %dh11'/>", LEGEND_LEFT,
                     legend->y - 4);
}

/* Add categories in the order of the layers, so that no reader needs to tell colours apart. */
static void put_legend_category(struct legend *legend, int category, struct mr_phrase value)
{
    put_legend_row(legend, "key", mr_categories[category].name, value);
    mr_buffer_printf(&legend->out,
                     "<rect class='layer %s' x='%d' y='%d' width='11' height='11' rx='3'/>",
                     mr_categories[category].name, LEGEND_LEFT, legend->y - 10);
}

static void end_picture(struct mr_buffer *out, const struct legend *legend)
{
    mr_buffer_printf(out, "%s</svg>\n", mr_buffer_text(&legend->out));
    out->failed |= legend->out.failed;
}

/* A run */

/* Rows that have no layer in the chart come last. */
static void fill_report_legend(struct legend *legend, const struct mr_footprint *footprint,
                               const struct mr_chart *chart, const struct mr_chart_sample *means)
{
    begin_legend(
        legend, "mean", chart->metric,
        mr_amount(MR_UNIT_BYTES, mr_stats_value(&footprint->metrics[chart->metric], MR_MEAN)));
    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        if (mr_chart_has_layer(chart, i))
            put_legend_category(legend, i, mr_amount(MR_UNIT_BYTES, means->categories[i]));
    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        if (mr_category_is_null(&footprint->categories[i]))
            put_legend_row(legend, "tick", mr_categories[i].name, mr_phrase("not measured"));
    for (enum mr_metric i = 0; i < MR_METRIC_COUNT; i++)
        if (mr_metrics[i].hidden_if_zero && mr_metric_has_row(footprint, i))
            put_legend_row(legend, "tick", mr_metrics[i].name,
                           mr_amount(MR_UNIT_BYTES, (double)footprint->metrics[i].mean));
}

static void put_subtitle(struct mr_buffer *out, const struct mr_report *report,
                         const struct mr_chart_sample *means)
{
    const struct mr_footprint *footprint = &report->footprint;
    const struct mr_stats *headline = &footprint->metrics[mr_headline_metric(report)];

    begin_subtitle(out);
    if (mr_warnings_find(&report->warnings, MR_LARGE_UNKNOWN) && means->total > 0)
        mr_buffer_printf(out, "%.0f%% is unknown · ",
                         floor(100 * means->categories[MR_UNKNOWN] / means->total));
    if (report->most_processes > 1)
        mr_buffer_printf(out, "%s of up to %" PRIu32 " processes",
                         mr_headline_metric(report) == MR_PSS ? "PSS" : "Summed RSS",
                         report->most_processes);
    else
        mr_buffer_puts(out, "Resident memory");
    mr_buffer_printf(out, " over %s", mr_units_duration(report->duration).text);
    if (headline->measured)
        mr_buffer_printf(out, " · mean %s · area %s", mr_units_size(headline->mean).text,
                         mr_web_amount(MR_UNIT_BYTE_SECONDS, headline->area).text);
    if (mr_coverage_note(headline).text[0])
        mr_buffer_printf(out, " · %s", mr_coverage_note(headline).text);
    for (enum mr_metric i = 0; i < MR_METRIC_COUNT; i++)
        if (mr_metric_adds_to_headline(footprint, i))
            mr_buffer_printf(out, " · plus %s %s", mr_metrics[i].name,
                             mr_units_size(footprint->metrics[i].mean).text);
    if (report->outcome != MR_OUTCOME_OK)
        mr_buffer_printf(out, " · %s",
                         report->complete ? mr_outcome_names[report->outcome] : "cut off");
    mr_buffer_puts(out, "</text>\n");
}

/* Writes a line at height `y` with a tree's largest processes and their shares of its area. */
static void put_processes(struct mr_buffer *out, const struct mr_report *report, int y)
{
    const struct mr_top_processes top = mr_top_processes(report, PROCESSES_MAX);
    double rest = 100;

    mr_buffer_printf(out, "<text class='tick' x='%d' y='%d'>%s by process:", MARGIN, y,
                     mr_metric_title(top.metric));
    for (size_t i = 0; i < top.count; i++) {
        const double share = 100 * top.items[i].area / fmax(top.area, 1);

        mr_buffer_printf(out, "%s %d ", i > 0 ? " ·" : "", (int)top.items[i].process->pid);
        mr_web_text(out, top.items[i].process->name, PROCESS_CHARACTERS);
        if (top.items[i].stats->measured)
            mr_buffer_printf(out, " %.0f%%", share);
        rest -= share;
    }
    if (top.others > 0)
        mr_buffer_printf(out, " · %" PRIu64 " more %.0f%%", top.others, fmax(rest, 0));
    mr_buffer_puts(out, "</text>\n");
}

/* Each has a line with its evidence as a tooltip, and a line for its remedy. */
static void put_findings(struct mr_buffer *out, const struct mr_findings *findings, int top)
{
    MR_FOR_EACH(finding, findings) {
        const int y = top + (int)(finding - findings->items) * 2 * ROW;

        mr_buffer_printf(out, "<text x='%d' y='%d'>", MARGIN, y);
        mr_web_wrap(out, "<title>", finding->message, SIZE_MAX, "</title>");
        mr_web_wrap(out, "<tspan class='name'>", mr_finding_title(finding).text, SIZE_MAX,
                    "</tspan></text>\n");
        mr_buffer_printf(out, "<text class='subtitle remedy' x='%d' y='%d'>", MARGIN, y + ROW);
        mr_web_wrap(out, "", finding->remedy, REMEDY_CHARACTERS, "</text>\n");
    }
}

void mr_output_report_svg(struct mr_buffer *out, const struct mr_report *report,
                          const struct mr_chart *chart)
{
    MR_CLEANUP(legend_free) struct legend legend = {0};
    struct mr_plot plot = {
        .left = PLOT_LEFT, .top = BODY_TOP, .width = PLOT_WIDTH, .height = REPORT_PLOT_HEIGHT};
    const struct mr_chart_sample means = mr_web_mix(&report->footprint, chart->metric);
    const bool is_tree = report->most_processes > 1;

    fill_report_legend(&legend, &report->footprint, chart, &means);

    const int bottom =
        MR_MAX(plot.top + plot.height + mr_plot_depth(chart) + REPORT_FOOT, legend.y + ROW);

    const int findings_top = bottom + (is_tree ? ROW : 0);

    begin_picture(out, findings_top + (int)report->findings.count * 2 * ROW,
                  "Resident memory over time, by category");
    mr_web_command(out, &report->target, TITLE_CHARACTERS);
    put_subtitle(out, report, &means);
    mr_plot_fit(&plot, chart);
    mr_plot_draw(out, &plot, chart);
    if (is_tree)
        put_processes(out, report, bottom);
    put_findings(out, &report->findings, findings_top);
    end_picture(out, &legend);
}

/* A comparison */

static void put_side_heading(struct mr_buffer *out, int y, const char *side, const char *name)
{
    mr_buffer_printf(out, "<text x='%d' y='%d'><tspan class='name'>%s</tspan>", MARGIN, y, side);
    mr_web_wrap(out, "<tspan class='subtitle' dx='8'>", name ? name : "", NAME_CHARACTERS,
                "</tspan></text>\n");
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
    put_side_heading(out, plot.top - 32, "new", comparison->new->name);
    mr_plot_draw(out, &plot, &sides->new);

    plot.top += SIDE_PITCH - 20;
    plot.low = plot.high = 0;
    plot.signs = true;
    mr_plot_fit(&plot, &sides->difference);
    put_side_heading(out, plot.top - 12, "difference", "new less base");
    mr_plot_draw(out, &plot, &sides->difference);
}

static void put_bars(struct mr_buffer *out, const struct mr_comparison *comparison,
                     const struct mr_chart_sample mixes[MR_MIX_COUNT])
{
    const char *const names[MR_MIX_COUNT] = {comparison->base->name, comparison->new->name};
    const int right = PLOT_LEFT + PLOT_WIDTH;

    for (int i = 0; i < MR_MIX_COUNT; i++) {
        const int y = BODY_TOP + i * BAR_PITCH;

        put_side_heading(out, y - 9, mr_mix_names[i], names[i]);
        mr_buffer_printf(out,
                         "<text class='key end' x='%d' y='%d'>%s</text>"
                         "<svg x='%d' y='%d' width='%d' height='%d'>",
                         right, y - 9,
                         isnan(mixes[i].total) ? "no categories"
                                               : mr_amount(MR_UNIT_BYTES, mixes[i].total).text,
                         MARGIN, y, right - MARGIN, BAR_HEIGHT);
        mr_web_bar(out, &mixes[i], fmax(mixes[MR_MIX_BASE].total, mixes[MR_MIX_NEW].total));
        mr_buffer_puts(out, "</svg>\n");
    }
}

/* Writes the warnings from height `y` down, and returns the height below them. */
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

static void put_sequence(struct mr_buffer *out, const struct mr_comparison *comparison)
{
    MR_CLEANUP(legend_free) struct legend body = {.y = BODY_TOP - ROW};
    const struct mr_sequence *sequence = comparison->sequence;

    MR_FOR_EACH(series, sequence) {
        if (!mr_sequence_shows(sequence, series))
            continue;
        mr_buffer_printf(&body.out, "<text class='name' x='%d' y='%d'>", MARGIN, body.y);
        mr_web_text(&body.out, mr_figure_name(&series->change->figure).text, NAME_CHARACTERS);
        mr_buffer_printf(&body.out, ": %s</text>\n",
                         mr_web_typeset(mr_difference_text(series->change)).text);
        mr_web_sequence(&body.out, sequence, series, body.y + ROW / 2);
        body.y += MR_WEB_SEQUENCE_HEIGHT + 2 * ROW;
    }
    begin_picture(out, put_warnings(&body.out, &comparison->warnings, body.y),
                  "The gates at each step");
    mr_buffer_printf(out, "Verdict: %s", mr_verdict_names[comparison->verdict]);
    begin_subtitle(out);
    mr_buffer_printf(out, "The last of %zu results against the first. %s</text>\n",
                     sequence->step_count, mr_cause_text(comparison));
    end_picture(out, &body);
}

static void put_two_sides(struct mr_buffer *out, const struct mr_comparison *comparison)
{
    MR_CLEANUP(mr_chart_sides_free) struct mr_chart_sides sides = {0};
    MR_CLEANUP(legend_free) struct legend legend = {0};
    const enum mr_metric headline = mr_headline_metric_of_sides(comparison->base, comparison->new);
    const struct mr_figure mean = mr_figure_of("", MR_SUBJECT_METRIC, (int)headline, MR_MEAN);
    const double before = mr_runs_spread(comparison->base, &mean).mean;
    const double after = mr_runs_spread(comparison->new, &mean).mean;
    struct mr_chart_sample mixes[MR_MIX_COUNT];

    out->failed |= mr_chart_sides_make(&sides, comparison->base, comparison->new) < 0;
    mr_web_compare_mixes(mixes, comparison);
    begin_legend(&legend, "change in the mean", headline,
                 mr_signed_amount(MR_UNIT_BYTES, after - before));
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        const double base = mixes[MR_MIX_BASE].categories[i], new = mixes[MR_MIX_NEW].categories[i];

        if (base > 0 || new > 0)
            put_legend_category(&legend, i, mr_signed_amount(MR_UNIT_BYTES, new - base));
    }

    const int bottom =
        MR_MAX(BODY_TOP + (sides.drawn ? 3 * SIDE_PITCH - 50 : 16 * ROW), legend.y + ROW);

    begin_picture(out, put_warnings(&legend.out, &comparison->warnings, bottom + ROW / 2),
                  "Resident memory of two sides, and their difference");
    mr_buffer_printf(out, "Verdict: %s", mr_verdict_names[comparison->verdict]);
    begin_subtitle(out);
    mr_buffer_printf(
        out, "Mean %s from %s (%s) to %s (%s), %s</text>\n", mr_metric_title(headline),
        mr_web_amount(MR_UNIT_BYTES, before).text, mr_count_of(comparison->base->count, "run").text,
        mr_web_amount(MR_UNIT_BYTES, after).text, mr_count_of(comparison->new->count, "run").text,
        mr_web_typeset(mr_percent_change(after - before, before)).text);
    if (sides.drawn)
        put_sides(out, comparison, &sides);
    else
        put_bars(out, comparison, mixes);
    end_picture(out, &legend);
}

void mr_output_comparison_svg(struct mr_buffer *out, const struct mr_style *style,
                              const struct mr_comparison *comparison)
{
    (void)style;
    if (comparison->sequence)
        put_sequence(out, comparison);
    else
        put_two_sides(out, comparison);
}
