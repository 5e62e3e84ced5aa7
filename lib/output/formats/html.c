/* A run or a comparison as one page. It needs no network, and a script only to be interactive. */
#include "output/format.h"

#include <math.h>
#include <time.h>

#include "analyze/compare/runs.h"
#include "base/containers.h"
#include "base/units.h"
#include "output/sections/sections.h"
#include "output/web/web.h"

#define TITLE_CHARACTERS 80
#define CHART_HEIGHT 360
#define SIDE_CHART_HEIGHT 170
#define COMPARISON_TILES_MAX 5

/* The caller writes the window's title between this and begin_body(). */
static void begin_head(struct mr_buffer *out)
{
    mr_buffer_puts(out, "<!DOCTYPE html>\n<html lang='en'>\n<head>\n<meta charset='utf-8'>\n"
                        "<meta name='viewport' content='width=device-width, initial-scale=1'>\n"
                        "<meta http-equiv='Content-Security-Policy' content=\"default-src 'none'; "
                        "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n<title>");
}

static void begin_body(struct mr_buffer *out)
{
    mr_buffer_printf(out,
                     " · memrecorder</title>\n<style>\n%s%s</style>\n</head>\n<body>\n<header>"
                     "<span class='brand'>memrecorder</span>"
                     "<button id='theme' hidden>Light or dark</button></header>\n<main>\n",
                     mr_asset_chart_css, mr_asset_page_css);
}

static void end_page(struct mr_buffer *out)
{
    mr_buffer_printf(out,
                     "</main>\n<footer>memrecorder " MR_VERSION "</footer>\n"
                     "<script type='module'>\n%s%s%s</script>\n</body>\n</html>\n",
                     mr_asset_page_js, mr_asset_chart_js, mr_asset_flame_js);
}

/* `tone` is a verdict's name, or "". */
static void put_tile(struct mr_buffer *out, const char *tone, const char *name,
                     struct mr_phrase value, const char *note)
{
    mr_buffer_printf(out, "<div class='tile%s%s'>", tone[0] ? " " : "", tone);
    mr_web_wrap(out, "<span>", name, MR_WEB_TEXT_MAX, "</span>");
    mr_buffer_printf(out, "<b>%s</b>", mr_web_typeset(value).text);
    mr_web_wrap(out, "<span>", note, MR_WEB_TEXT_MAX, "</span></div>\n");
}

/* The plots go between this and end_charts(). They share one axis of time. */
static void begin_charts(struct mr_buffer *out, enum mr_metric metric)
{
    mr_buffer_printf(out,
                     "<section id='charts'><h2>%s over time"
                     "<button id='reset' hidden>Show the whole run</button></h2>\n"
                     "<div id='panels' data-metric='%s' tabindex='0' role='group' "
                     "aria-label='Chart. The arrow keys "
                     "read values, plus and minus zoom, and Escape shows the whole run.'>\n",
                     metric == MR_PSS ? "PSS" : "Resident memory", mr_metrics[metric].name);
}

/* The legend has the categories of both charts, which may be the same one. */
static void end_charts(struct mr_buffer *out, const struct mr_chart *one,
                       const struct mr_chart *other, const char *note)
{
    mr_buffer_puts(out, "</div>\n<div id='legend'>");
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        if (!mr_chart_has_layer(one, i) && !mr_chart_has_layer(other, i))
            continue;
        mr_buffer_printf(out, "<button value='%s' aria-pressed='false'>", mr_categories[i].name);
        mr_web_swatch(out, &mr_categories[i]);
        mr_buffer_printf(out, "%s</button>", mr_categories[i].name);
    }
    mr_buffer_printf(out,
                     "</div>\n<div id='tip' role='status' hidden></div>\n"
                     "<p class='note'>The line is %s. %s <span id='hint'></span></p></section>\n",
                     mr_metric_title(one->metric), note);
}

/* A run */

static void put_outcome(struct mr_buffer *out, const struct mr_report *report)
{
    /* Otherwise the status may only be the answer to the recorder's own TERM. */
    const bool failed = report->outcome == MR_OUTCOME_COMMAND_FAILED;

    if (report->outcome == MR_OUTCOME_OK)
        return;
    mr_buffer_printf(out, "<span class='badge regressed'>%s",
                     report->complete ? mr_outcome_names[report->outcome] : "cut off");
    if (failed && report->target.signal > 0)
        mr_buffer_printf(out, ", signal %d", report->target.signal);
    else if (failed && report->target.exit_code > 0)
        mr_buffer_printf(out, ", status %d", report->target.exit_code);
    mr_buffer_puts(out, "</span> ");
}

static void put_heading(struct mr_buffer *out, const struct mr_report *report)
{
    const char *runtime = mr_runtime_name(report->target.runtime);
    const time_t began = (time_t)report->start.unix_seconds;
    struct tm parts;
    char date[48];

    mr_buffer_puts(out, "<h1 class='command'>");
    mr_web_command(out, &report->target, MR_WEB_TEXT_MAX);
    mr_buffer_puts(out, "</h1>\n<p class='facts'>");
    put_outcome(out, report);
    mr_buffer_puts(out, mr_units_duration(report->duration).text);
    if (report->target.pid > 0)
        mr_buffer_printf(out, " · pid %d", (int)report->target.pid);
    if (runtime)
        mr_buffer_printf(out, " · %s", runtime);
    if (began > 0 && gmtime_r(&began, &parts) &&
        strftime(date, sizeof(date), "%F %H:%M UTC", &parts) > 0)
        mr_buffer_printf(out, " · %s", date);
    mr_web_wrap(out, report->start.kernel[0] ? " · Linux " : "", report->start.kernel,
                MR_WEB_TEXT_MAX, "</p>\n");
}

static void put_size_tiles(struct mr_buffer *out, const struct mr_report *report)
{
    const struct mr_footprint *footprint = &report->footprint;
    const struct mr_stats *headline = &footprint->metrics[mr_headline_metric(report)];
    const double growth = mr_headline_growth(report);
    const struct mr_phrase last = mr_web_amount(MR_UNIT_BYTES, mr_stats_value(headline, MR_LAST));

    put_tile(out, "", mr_phrase("Mean %s", mr_headline_name(report)).text,
             mr_amount(MR_UNIT_BYTES, (double)headline->mean), "weighted by time");
    put_tile(out, "", mr_phrase("Peak %s", mr_headline_name(report)).text,
             mr_amount(MR_UNIT_BYTES, (double)headline->peak),
             mr_phrase("%s at the end", last.text).text);
    for (enum mr_metric i = 0; i < MR_METRIC_COUNT; i++)
        if (mr_metric_adds_to_headline(footprint, i))
            put_tile(out, "", mr_phrase("Mean %s", mr_metrics[i].name).text,
                     mr_amount(MR_UNIT_BYTES, (double)footprint->metrics[i].mean),
                     "outside RSS and PSS");
    put_tile(out, "", "Area", mr_amount(MR_UNIT_BYTE_SECONDS, headline->area), "under the curve");
    if (!isnan(growth))
        put_tile(out, "", "Steady growth", mr_signed_amount(MR_UNIT_BYTES_A_SECOND, growth),
                 "up to the end");
}

static void put_tiles(struct mr_buffer *out, const struct mr_report *report)
{
    const struct mr_first_response *response = &report->first_response;

    mr_buffer_puts(out, "<div class='tiles'>\n");
    if (report->footprint.metrics[MR_RSS].measured)
        put_size_tiles(out, report);
    if (response->seen) {
        const struct mr_phrase note =
            mr_phrase("with %s %s", mr_units_size(response->metrics[MR_RSS]).text,
                      report->most_processes > 1 ? "of summed RSS" : "resident");

        put_tile(out, "", "First response", mr_phrase("%s", mr_units_duration(response->time).text),
                 response->metrics[MR_RSS] == MR_ABSENT ? "" : note.text);
    }
    if (report->has_score)
        put_tile(out, "", "Score", mr_amount(MR_UNIT_SCORE, report->score), "from the load");
    mr_buffer_puts(out, "</div>\n");
}

static void put_chart(struct mr_buffer *out, const struct mr_chart *chart)
{
    struct mr_plot plot = {.height = CHART_HEIGHT, .page_unit = MR_KIB};
    const struct mr_phrase note = mr_phrase(
        "%s%s",
        chart->rounds.count > 0
            ? "A round's bar rises by what it took, and falls by what had come back. "
            : "",
        chart->line.step || chart->stack.step
            ? "Of a run this long, the lowest and highest samples of each short stretch are drawn."
            : "");

    begin_charts(out, chart->metric);
    mr_plot_fit(&plot, chart);
    mr_plot_draw(out, &plot, chart);
    end_charts(out, chart, chart, note.text);
}

void mr_output_report_html(struct mr_buffer *out, const struct mr_report *report,
                           const struct mr_chart *chart)
{
    struct mr_document doc = {.out = out, .markup = MR_HTML};
    const struct mr_runs run = mr_runs_of(report);

    begin_head(out);
    mr_web_command(out, &report->target, TITLE_CHARACTERS);
    begin_body(out);
    put_heading(out, report);
    mr_doc_warnings_at(&doc, &report->warnings, MR_ABOVE_FIGURES);
    put_tiles(out, report);
    mr_doc_warnings_at(&doc, &report->warnings, MR_BELOW_FIGURES);
    mr_section_suspects(&doc, &report->allocations);
    if (chart->line.count + chart->stack.count > 0)
        put_chart(out, chart);
    mr_section_budgets(&doc, &run);
    mr_section_cgroup(&doc, report);
    mr_section_categories(&doc, &run);
    mr_section_counters(&doc, report);
    mr_section_phases(&doc, &run);
    mr_section_details(&doc, report);
    mr_section_metrics(&doc, &run);
    mr_section_processes(&doc, report);
    mr_section_findings(&doc, &report->findings);
    end_page(out);
}

/* A comparison */

static void put_side(struct mr_buffer *out, const char *side, const struct mr_runs *runs)
{
    mr_buffer_printf(out, "<p class='facts'><b>%s</b> <code>", side);
    mr_web_text(out, runs->name ?: "", MR_WEB_TEXT_MAX);
    mr_buffer_printf(out, "</code> · %s</p>\n", mr_count_of(runs->count, "run").text);
}

static void put_verdict(struct mr_buffer *out, const struct mr_comparison *comparison)
{
    static const char *const headlines[MR_VERDICT_COUNT] = {
        [MR_UNCHANGED] = "No change that matters",
        [MR_IMPROVED] = "The new side is better",
        [MR_INCONCLUSIVE] = "These runs do not settle it",
        [MR_REGRESSED] = "The new side is worse",
    };
    const char *verdict = mr_verdict_names[comparison->verdict];

    mr_buffer_printf(out, "<h1>%s <span class='badge %s'>%s</span></h1>\n",
                     headlines[comparison->verdict], verdict, verdict);
    if (comparison->cause != MR_CAUSE_UNKNOWN)
        mr_buffer_printf(out, "<p class='facts'>%s</p>\n", mr_cause_text(comparison));
    put_side(out, "base", comparison->base);
    put_side(out, "new", comparison->new);
    if (comparison->verdict == MR_INCONCLUSIVE && comparison->more_runs > 0)
        mr_buffer_printf(out, "<p class='facts'>About %s more on each side would.</p>\n",
                         mr_count_of(comparison->more_runs, "run").text);
}

static void put_change_tile(struct mr_buffer *out, const struct mr_change *change)
{
    const char *verdict = mr_verdict_names[change->verdict];
    const struct mr_phrase percent =
        mr_web_typeset(mr_percent_change(change->difference, change->base.mean));

    put_tile(out, verdict, mr_figure_name(&change->figure).text,
             mr_signed_amount(mr_figure_unit(&change->figure), change->difference),
             mr_phrase("%s · %s", percent.text, change->gates ? verdict : "no gate").text);
}

/* Writes a tree's PSS and then the gates, worst first. An unchanged category gets no tile. */
static void put_change_tiles(struct mr_buffer *out, const struct mr_comparison *comparison)
{
    const struct mr_change *pss = mr_comparison_tree_pss(comparison);
    int count = pss ? 1 : 0;

    mr_buffer_puts(out, "<div class='tiles'>\n");
    if (pss)
        put_change_tile(out, pss);
    for (int verdict = MR_VERDICT_COUNT - 1; verdict >= 0; verdict--) {
        MR_FOR_EACH(change, &comparison->changes) {
            if (change != pss && change->gates && (int)change->verdict == verdict &&
                (verdict != MR_UNCHANGED || change->figure.subject != MR_SUBJECT_CATEGORY) &&
                count++ < COMPARISON_TILES_MAX)
                put_change_tile(out, change);
        }
    }
    mr_buffer_puts(out, "</div>\n");
}

static void put_mixes(struct mr_buffer *out, const struct mr_comparison *comparison)
{
    struct mr_chart_sample mixes[MR_MIX_COUNT];
    const struct mr_chart_sample *base = &mixes[MR_MIX_BASE], *new = &mixes[MR_MIX_NEW];

    mr_web_compare_mixes(mixes, comparison);
    if (isnan(base->total + new->total))
        return;
    mr_buffer_printf(
        out, "<section id='mixes'><h2>Mean %s by category</h2><div class='mixes'>\n",
        mr_metric_title(mr_headline_metric_of_sides(comparison->base, comparison->new)));
    for (int i = 0; i < MR_MIX_COUNT; i++) {
        mr_buffer_printf(out, "<b>%s</b>", mr_mix_names[i]);
        mr_web_bar(out, &mixes[i], fmax(base->total, new->total));
        mr_buffer_printf(out, "<span>%s</span>\n", mr_amount(MR_UNIT_BYTES, mixes[i].total).text);
    }
    mr_buffer_puts(out, "</div><p class='keys'>");
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        if (base->categories[i] + new->categories[i] > 0) {
            mr_buffer_puts(out, "<span>");
            mr_web_swatch(out, &mr_categories[i]);
            mr_buffer_printf(out, "%s</span>", mr_categories[i].name);
        }
    }
    mr_buffer_puts(out, "</p></section>\n");
}

static void put_side_charts(struct mr_buffer *out, const struct mr_comparison *comparison)
{
    MR_CLEANUP(mr_chart_sides_free) struct mr_chart_sides sides = {0};
    struct mr_plot plot = {.height = SIDE_CHART_HEIGHT, .page_unit = MR_KIB};
    struct mr_plot difference = {.height = SIDE_CHART_HEIGHT, .page_unit = MR_KIB, .signs = true};

    out->failed |= mr_chart_sides_make(&sides, comparison->base, comparison->new) < 0;
    if (!sides.drawn) {
        mr_buffer_puts(out, "<p class='note'>To see both sides over time, compare recordings: "
                            "reports and bench files hold no samples.</p>\n");
        return;
    }
    mr_plot_fit(&plot, &sides.base);
    mr_plot_fit(&plot, &sides.new);
    mr_plot_fit(&difference, &sides.difference);
    begin_charts(out, sides.base.metric);
    mr_buffer_puts(out, "<h3>base</h3>");
    mr_plot_draw(out, &plot, &sides.base);
    mr_buffer_puts(out, "<h3>new</h3>");
    mr_plot_draw(out, &plot, &sides.new);
    mr_buffer_puts(out, "<h3>difference</h3>");
    mr_plot_draw(out, &difference, &sides.difference);
    end_charts(
        out, &sides.base, &sides.new,
        mr_phrase(
            "Base is the mean of %s and new of %s, smoothed, so short peaks are only in the table.",
            mr_count_of(sides.base.runs, "run").text, mr_count_of(sides.new.runs, "run").text)
            .text);
}

void mr_output_comparison_html(struct mr_buffer *out, const struct mr_style *style,
                               const struct mr_comparison *comparison)
{
    struct mr_document doc = {.out = out, .markup = MR_HTML};

    (void)style;
    begin_head(out);
    mr_buffer_printf(out, "Comparison: %s", mr_verdict_names[comparison->verdict]);
    begin_body(out);
    put_verdict(out, comparison);
    put_change_tiles(out, comparison);
    mr_doc_warnings(&doc, &comparison->warnings);
    mr_section_sequence(&doc, comparison->sequence);
    put_mixes(out, comparison);
    put_side_charts(out, comparison);
    mr_section_changes(&doc, comparison);
    mr_section_runs(&doc, comparison);
    end_page(out);
}
