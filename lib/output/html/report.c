#include "output/html.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <time.h>

#include "analyze/headline.h"
#include "base/array.h"
#include "model/unknown.h"
#include "output/allocations.h"
#include "output/digest.h"
#include "output/html/page.h"
#include "output/rounds.h"

#define TITLE_CHARACTERS 80
#define STATS_COLUMNS "mean|p95|peak|last|slope"

static void put_outcome(struct mr_buffer *out, const struct mr_report *report)
{
    if (report->outcome == MR_OUTCOME_OK)
        return;
    mr_buffer_printf(out, "<span class='badge regressed'>%s",
                     report->complete ? mr_outcome_names[report->outcome] : "cut off");
    if (report->target.signal > 0)
        mr_buffer_printf(out, ", signal %d", report->target.signal);
    else if (report->target.exit_code > 0)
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
    mr_web_command(out, &report->target, MR_PAGE_TEXT_MAX);
    mr_buffer_puts(out, "</h1>\n<p class='facts'>");
    put_outcome(out, report);
    mr_buffer_printf(out, "%s · pid %d", mr_units_duration(report->duration).text,
                     (int)report->target.pid);
    if (runtime)
        mr_buffer_printf(out, " · %s", runtime);
    if (began > 0 && gmtime_r(&began, &parts) &&
        strftime(date, sizeof(date), "%F %H:%M UTC", &parts) > 0)
        mr_buffer_printf(out, " · %s", date);
    if (report->start.kernel[0]) {
        mr_buffer_puts(out, " · Linux ");
        mr_web_text(out, report->start.kernel, MR_PAGE_TEXT_MAX);
    }
    mr_buffer_puts(out, "</p>\n");
}

static double bytes_of(const struct mr_stats *stats, uint64_t bytes)
{
    return stats->measured && bytes != MR_ABSENT ? (double)bytes : (double)NAN;
}

static void put_size_tiles(struct mr_buffer *out, const struct mr_report *report)
{
    const struct mr_footprint *footprint = &report->footprint;
    const struct mr_stats *lead = &footprint->metrics[mr_headline_metric(report)];
    const double growth = mr_headline_growth(report);
    char name[64], note[sizeof(struct mr_web_words) + 16];

    (void)snprintf(name, sizeof(name), "Mean %s", mr_headline_name(report));
    mr_page_tile(out, name, mr_units_size(lead->mean).text, "weighted by time");
    (void)snprintf(name, sizeof(name), "Peak %s", mr_headline_name(report));
    (void)snprintf(note, sizeof(note), "%s at the end",
                   mr_web_amount(bytes_of(lead, lead->last), MR_UNIT_BYTES).text);
    mr_page_tile(out, name, mr_units_size(lead->peak).text, note);
    for (enum mr_metric i = 0; i < MR_METRIC_COUNT; i++) {
        (void)snprintf(name, sizeof(name), "Mean %s", mr_metrics[i].name);
        if (mr_digest_adds_to_headline(footprint, i))
            mr_page_tile(out, name, mr_units_size(footprint->metrics[i].mean).text,
                         "outside RSS and PSS");
    }
    mr_page_tile(out, "Area", mr_web_amount(lead->area, MR_UNIT_BYTE_SECONDS).text,
                 "under the curve");
    if (!isnan(growth))
        mr_page_tile(out, "Steady growth", mr_web_change(growth, MR_UNIT_BYTES_A_SECOND).text,
                     "up to the end");
}

static void put_tiles(struct mr_buffer *out, const struct mr_report *report)
{
    const struct mr_first_response *response = &report->first_response;
    char note[64];

    mr_buffer_puts(out, "<div class='tiles'>\n");
    if (report->footprint.metrics[MR_RSS].measured)
        put_size_tiles(out, report);
    if (response->seen) {
        (void)snprintf(note, sizeof(note), "with %s %s", mr_units_size(response->rss).text,
                       report->most_processes > 1 ? "of summed RSS" : "resident");
        mr_page_tile(out, "First response", mr_units_duration(response->time).text,
                     response->rss == MR_ABSENT ? "" : note);
    }
    if (report->has_score)
        mr_page_tile(out, "Score", mr_web_amount(report->score, MR_UNIT_SCORE).text,
                     "from the load");
    mr_buffer_puts(out, "</div>\n");
}

static void put_budgets(struct mr_buffer *out, const struct mr_report *report)
{
    const struct mr_budgets *budgets = &report->budgets;

    if (budgets->count == 0)
        return;
    mr_page_begin_table(out, "budgets", "Budgets", "figure|measured|limit|");
    MR_FOR_EACH(budget, budgets) {
        mr_buffer_puts(out, "\n<tr><th>");
        mr_web_text(out, mr_figure_name(&budget->figure).text, MR_PAGE_TEXT_MAX);
        if (isnan(budget->value))
            mr_buffer_printf(out, "<td>%s", mr_digest_unmeasured(report, 1, &budget->figure).text);
        else
            mr_page_cell(out, budget->value, mr_figure_unit(&budget->figure));
        mr_page_cell(out, budget->limit, mr_figure_unit(&budget->figure));
        mr_buffer_puts(out, budget->passes ? "<td><span class='badge improved'>passed</span>"
                                           : "<td><span class='badge regressed'>failed</span>");
    }
    mr_page_end_table(out, NULL);
}

static void put_stats(struct mr_buffer *out, const struct mr_stats *stats)
{
    const uint64_t sizes[] = {stats->mean, stats->p95, stats->peak, stats->last};

    for (size_t i = 0; i < MR_COUNT_OF(sizes); i++)
        mr_page_cell(out, bytes_of(stats, sizes[i]), MR_UNIT_BYTES);
    mr_buffer_printf(
        out, "<td class='faint'>%s",
        mr_web_change(stats->measured ? stats->growth : (double)NAN, MR_UNIT_BYTES_A_SECOND).text);
}

/* It goes after the name in a row's heading. */
static void put_coverage(struct mr_buffer *out, const struct mr_stats *stats)
{
    const struct mr_phrase coverage = mr_digest_coverage(stats);

    if (coverage.text[0])
        mr_buffer_printf(out, " <span class='aside'>%s</span>", coverage.text);
}

static void put_categories(struct mr_buffer *out, const struct mr_report *report)
{
    const struct mr_footprint *footprint = &report->footprint;
    const enum mr_metric lead = mr_headline_metric(report);
    const struct mr_chart_sample mix = mr_web_mix(footprint, lead);
    enum mr_category order[MR_CATEGORY_COUNT];
    uint64_t means[MR_CATEGORY_COUNT];

    if (!footprint->classified)
        return;
    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        means[i] = (uint64_t)mix.categories[i];
    mr_category_rank(order, means);
    mr_page_begin_table(out, "categories", lead == MR_PSS ? "PSS by category" : "RSS by category",
                        "category||share|" STATS_COLUMNS "|mean swap");
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        const struct mr_category_report *category = &footprint->categories[order[i]];
        const struct mr_stats *stats = mr_category_stats(category, lead);
        struct mr_chart_sample alone = {0};

        if (!category->present)
            continue;
        alone.categories[order[i]] = mix.categories[order[i]];
        mr_buffer_puts(out, "\n<tr><th>");
        mr_page_swatch(out, (int)order[i]);
        mr_buffer_puts(out, mr_categories[order[i]].name);
        put_coverage(out, stats);
        if (mr_category_is_null(category)) {
            mr_buffer_puts(out, "<td class='wide faint'>not measured; a warning says why<td>");
        } else {
            mr_buffer_puts(out, "<td class='wide'>");
            mr_page_bar(out, &alone, mix.total);
            mr_buffer_printf(out, "<td>%.1f%%",
                             100 * mix.categories[order[i]] / fmax(mix.total, 1));
        }
        put_stats(out, stats);
        mr_page_cell(out, mr_web_mean(&category->swap), MR_UNIT_BYTES);
    }
    mr_page_end_table(out, "The slope is that of a line through the whole run, warm-up included.");
}

static void put_phases(struct mr_buffer *out, const struct mr_report *report)
{
    const struct mr_phases *phases = &report->phases;
    const enum mr_metric lead = mr_headline_metric(report);
    double largest = 0;

    if (phases->count == 0)
        return;
    MR_FOR_EACH(phase, phases)
        largest = fmax(largest, mr_web_mix(&phase->footprint, lead).total);
    mr_page_begin_table(out, "phases", lead == MR_PSS ? "PSS by phase" : "RSS by phase",
                        "phase||from|for|" STATS_COLUMNS);
    MR_FOR_EACH(phase, phases) {
        const struct mr_chart_sample mix = mr_web_mix(&phase->footprint, lead);

        mr_buffer_puts(out, "\n<tr><th>");
        mr_web_text(out, phase->name, MR_PAGE_TEXT_MAX);
        put_coverage(out, &phase->footprint.metrics[lead]);
        mr_buffer_puts(out, "<td class='wide'>");
        mr_page_bar(out, &mix, largest);
        mr_buffer_printf(out, "<td>%s<td>%s", mr_units_duration(phase->start).text,
                         mr_units_duration(phase->duration).text);
        put_stats(out, &phase->footprint.metrics[lead]);
    }
    mr_page_end_table(out, NULL);
}

static void put_metrics(struct mr_buffer *out, const struct mr_report *report)
{
    mr_page_begin_table(out, "metrics", "Metrics", "metric||" STATS_COLUMNS);
    for (int row = 0; row < MR_METRIC_COUNT; row++) {
        const enum mr_metric i = mr_digest_metric_at(mr_headline_metric(report), row);

        if (!mr_digest_shows(&report->footprint, i))
            continue;
        mr_buffer_printf(out, "\n<tr><th>%s", mr_metrics[i].name);
        put_coverage(out, &report->footprint.metrics[i]);
        mr_buffer_puts(out, "<td class='wide faint'>");
        mr_web_text(out, mr_metrics[i].help, MR_PAGE_TEXT_MAX);
        put_stats(out, &report->footprint.metrics[i]);
    }
    mr_page_end_table(out, report->most_processes > 1 ? mr_digest_tree(report).text : NULL);
}

static void put_processes(struct mr_buffer *out, const struct mr_report *report)
{
    const struct mr_digest_processes list = mr_digest_processes(report, MR_DIGEST_PROCESSES_MAX);
    char note[192];

    if (list.count == 0)
        return;
    mr_page_begin_table(out, "processes",
                        list.metric == MR_PSS ? "PSS by process" : "RSS by process",
                        list.metric == MR_PSS ? "process||area|" STATS_COLUMNS "|mean RSS"
                                              : "process||area|" STATS_COLUMNS);
    for (size_t i = 0; i < list.count; i++) {
        const struct mr_process_report *process = list.items[i];
        const struct mr_stats *stats = mr_digest_process_stats(process, list.metric);

        mr_buffer_puts(out, "\n<tr><th>");
        mr_web_text(out, process->name, MR_PAGE_TEXT_MAX);
        put_coverage(out, stats);
        mr_buffer_printf(out, "<td class='wide faint'>pid %d", (int)process->pid);
        mr_page_cell(out, stats->measured ? stats->area : (double)NAN, MR_UNIT_BYTE_SECONDS);
        put_stats(out, stats);
        if (list.metric == MR_PSS)
            mr_page_cell(out, mr_web_mean(&process->rss), MR_UNIT_BYTES);
    }
    (void)snprintf(note, sizeof(note),
                   "%zu of %" PRIu64 " processes, the largest area first, each over its own life.",
                   list.count, list.count + list.others);
    mr_page_end_table(out, report->processes.count > 1 ? note : NULL);
}

static void put_chart(struct mr_buffer *out, const struct mr_chart *chart)
{
    char note[256];

    (void)snprintf(note, sizeof(note), "%s%s",
                   chart->rounds.count > 0
                       ? "A round's bar rises by what it took, and falls by what had come back. "
                       : "",
                   chart->line.step || chart->stack.step
                       ? "Of a run this long, the lowest and highest samples of each short "
                         "stretch are drawn."
                       : "");
    mr_page_charts(out, &(struct mr_page_panel){.chart = chart}, 1, note);
}

static void put_page(struct mr_buffer *out, const struct mr_report *report,
                     const struct mr_chart *chart)
{
    MR_CLEANUP(mr_warnings_free) struct mr_warnings first = {0};
    MR_CLEANUP(mr_warnings_free) struct mr_warnings rest = {0};

    mr_unknown_split_warnings(&report->warnings, &first, &rest);
    mr_page_begin_head(out);
    mr_web_command(out, &report->target, TITLE_CHARACTERS);
    mr_page_begin_body(out);
    put_heading(out, report);
    mr_page_warnings(out, &first);
    put_tiles(out, report);
    mr_page_warnings(out, &rest);
    mr_output_suspects_html(out, report);
    if (chart->line.count + chart->stack.count > 0)
        put_chart(out, chart);
    put_budgets(out, report);
    put_categories(out, report);
    put_phases(out, report);
    mr_output_rounds_html(out, report);
    mr_output_allocations_html(out, report);
    put_metrics(out, report);
    put_processes(out, report);
    mr_page_end(out);
}

static int finish(void *state, const struct mr_report *report)
{
    struct mr_web_stream *stream = state;
    const struct mr_chart *chart = NULL;
    int result = mr_charting_finish(stream->charting, report, &chart);

    if (result == 0)
        put_page(stream->out, report, chart);
    return result;
}

const struct mr_stream_format mr_html_format = {mr_web_stream_create, mr_web_stream_take, finish,
                                                mr_web_stream_destroy};
