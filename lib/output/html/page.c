#include "output/html/page.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "output/lanes.h"

void mr_page_begin_head(struct mr_buffer *out)
{
    mr_buffer_puts(out, "<!DOCTYPE html>\n<html lang='en'>\n<head>\n<meta charset='utf-8'>\n"
                        "<meta name='viewport' content='width=device-width, initial-scale=1'>\n"
                        "<meta http-equiv='Content-Security-Policy' content=\"default-src 'none'; "
                        "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n<title>");
}

void mr_page_begin_body(struct mr_buffer *out)
{
    mr_buffer_printf(out,
                     " · memrecorder</title>\n<style>\n%s%s%s</style>\n</head>\n<body>\n<header>"
                     "<span class='brand'>memrecorder</span>"
                     "<button id='theme' hidden>Light or dark</button></header>\n<main>\n",
                     mr_asset_chart_css, mr_asset_page_css, mr_asset_owners_css);
}

void mr_page_end(struct mr_buffer *out)
{
    mr_buffer_printf(out,
                     "</main>\n<footer>memrecorder " MR_VERSION "</footer>\n"
                     "<script type='module'>\n%s%s%s%s</script>\n</body>\n</html>\n",
                     mr_asset_chart_js, mr_asset_page_js, mr_asset_owners_js, mr_asset_flame_js);
}

void mr_page_tile(struct mr_buffer *out, const char *name, const char *value, const char *note)
{
    mr_buffer_printf(out, "<div class='tile'><span>%s</span><b>%s</b><span>%s</span></div>\n", name,
                     value, note);
}

void mr_page_warnings(struct mr_buffer *out, const struct mr_warnings *warnings)
{
    MR_FOR_EACH(warning, warnings) {
        mr_buffer_puts(out, "<p class='warning'><b>Warning</b> ");
        mr_web_text(out, warning->message, MR_PAGE_TEXT_MAX);
        mr_buffer_puts(out, "</p>\n");
    }
}

void mr_page_begin_table(struct mr_buffer *out, const char *id, const char *title,
                         const char *columns)
{
    mr_buffer_printf(out, "<section id='%s'><h2>%s</h2><div class='scroll'><table><thead><tr><th>",
                     id, title);
    for (const char *at = columns; *at; at++) {
        if (*at == '|')
            mr_buffer_puts(out, "<th>");
        else
            mr_buffer_append(out, at, 1);
    }
    mr_buffer_puts(out, "<tbody>");
}

void mr_page_end_table(struct mr_buffer *out, const char *note)
{
    mr_buffer_puts(out, "\n</table></div>");
    if (note)
        mr_buffer_printf(out, "<p class='note'>%s</p>", note);
    mr_buffer_puts(out, "</section>\n");
}

void mr_page_cell(struct mr_buffer *out, double value, enum mr_unit unit)
{
    mr_buffer_printf(out, "<td%s>%s", fabs(value) > 0 ? "" : " class='faint'",
                     mr_web_amount(value, unit).text);
}

void mr_page_swatch(struct mr_buffer *out, int category)
{
    mr_buffer_printf(out, "<i class='swatch %s' title=\"%s\"></i>", mr_categories[category].name,
                     mr_categories[category].help);
}

void mr_page_bar(struct mr_buffer *out, const struct mr_chart_sample *mix, double whole)
{
    mr_buffer_puts(out, "<div class='bar'>");
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        const double percent = 100 * mix->categories[i] / whole;

        if (percent >= 0.05)
            mr_buffer_printf(out, "<i class='%s' style='width:%.2f%%' title='%s %s'></i>",
                             mr_categories[i].name, percent, mr_categories[i].name,
                             mr_web_amount(mix->categories[i], MR_UNIT_BYTES).text);
    }
    mr_buffer_puts(out, "</div>");
}

/* The script's types, at the top of assets/chart.js, say what these columns hold. */
static void add_size(cJSON *parent, const char *key, double bytes)
{
    mr_json_number(parent, key, round(bytes / (double)MR_KIB));
}

static void add_samples(cJSON *panel, const char *key, const struct mr_chart_samples *samples)
{
    cJSON *object = mr_json_object(panel, key);
    cJSON *times = mr_json_array(object, "us"), *totals = mr_json_array(object, "kib");

    MR_FOR_EACH(sample, samples) {
        mr_json_integer(times, NULL, sample->time / MR_MICROSECOND);
        add_size(totals, NULL, sample->total);
    }
}

static void add_marks(cJSON *panel, const char *key, const struct mr_chart_marks *marks)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer label = {0};
    cJSON *list = mr_json_array(panel, key);

    MR_FOR_EACH(mark, marks) {
        cJSON *item = mr_json_object(list, NULL);

        mr_buffer_clear(&label);
        mr_text_escape(&label, mark->label);
        if (mark->count > 1)
            mr_buffer_printf(&label, " and %zu more", mark->count - 1);
        mr_json_integer(item, "us", mark->time / MR_MICROSECOND);
        mr_json_string(item, "label", mr_buffer_text(&label));
    }
}

static void add_panel(cJSON *list, const struct mr_page_panel *from)
{
    const struct mr_chart *chart = from->chart;
    cJSON *panel = mr_json_object(list, NULL);

    mr_json_string(panel, "title", from->title);
    mr_json_string(panel, "metric", mr_metrics[chart->metric].name);
    mr_json_bool(panel, "signs", from->signs);
    mr_json_integer(panel, "us", chart->duration / MR_MICROSECOND);
    mr_json_integer(panel, "peakUs", chart->peak_time / MR_MICROSECOND);
    add_size(panel, "peakKib", chart->peak);
    add_marks(panel, "phases", &chart->phases);
    add_marks(panel, "marks", &chart->marks);
    mr_lanes_describe(mr_json_array(panel, "lanes"), chart);
    add_samples(panel, "line", &chart->line);
    add_samples(panel, "stack", &chart->stack);

    cJSON *layers = mr_json_array(panel, "layers");
    for (enum mr_category i = 0; i < MR_CATEGORY_COUNT; i++) {
        if (!mr_chart_shows(chart, i))
            continue;

        cJSON *layer = mr_json_object(layers, NULL);
        mr_json_string(layer, "name", mr_categories[i].name);

        cJSON *sizes = mr_json_array(layer, "kib");
        MR_FOR_EACH(sample, &chart->stack)
            add_size(sizes, NULL, sample->categories[i]);
    }
}

void mr_page_data(struct mr_buffer *out, const char *id, const cJSON *root)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer json = {0};

    out->failed |= mr_json_print(&json, root, false) < 0;

    /* A name must not be able to end the element. */
    mr_buffer_printf(out, "<script id='%s' type='application/json'>", id);
    for (const char *at = mr_buffer_text(&json); *at;) {
        const size_t length = strcspn(at, "<");

        mr_buffer_append(out, at, length);
        at += length;
        if (*at) {
            mr_buffer_puts(out, "\\u003c");
            at++;
        }
    }
    mr_buffer_puts(out, "</script>\n");
}

static void put_data(struct mr_buffer *out, const struct mr_page_panel *panels, size_t count)
{
    MR_CLEANUP(mr_json_freep) cJSON *root = cJSON_CreateArray();

    for (size_t i = 0; i < count; i++)
        add_panel(root, &panels[i]);
    mr_page_data(out, "data", root);
}

void mr_page_charts(struct mr_buffer *out, const struct mr_page_panel *panels, size_t count,
                    const char *note)
{
    const enum mr_metric metric = panels->chart->metric;

    mr_buffer_printf(out,
                     "<section id='charts'><h2>%s over time"
                     "<button id='reset' hidden>Show the whole run</button></h2>\n"
                     "<div id='panels' tabindex='0' role='group' aria-label='Chart. The arrow keys "
                     "read values, plus and minus zoom, and Escape shows the whole run.'></div>\n"
                     "<div id='legend'>",
                     metric == MR_PSS ? "PSS" : "Resident memory");
    for (enum mr_category i = 0; i < MR_CATEGORY_COUNT; i++) {
        bool shown = false;

        for (size_t j = 0; j < count; j++)
            shown = shown || mr_chart_shows(panels[j].chart, i);
        if (!shown)
            continue;
        mr_buffer_printf(out, "<button value='%s' aria-pressed='false'>", mr_categories[i].name);
        mr_page_swatch(out, (int)i);
        mr_buffer_printf(out, "%s</button>", mr_categories[i].name);
    }
    mr_buffer_printf(out,
                     "</div>\n<div id='tip' role='status' hidden></div>\n"
                     "<p class='note'>The line is %s. %s <span id='hint'>The chart needs "
                     "scripts, which are off here; --format svg gives a picture.</span></p>\n",
                     mr_web_metric_name(metric), note);
    put_data(out, panels, count);
    mr_buffer_puts(out, "</section>\n");
}
