#include "output/allocations.h"

#include <inttypes.h>
#include <math.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"
#include "output/difference.h"
#include "output/html/page.h"

#define ROWS_MAX 30
#define LAYERS_MAX 7 /* page.css has a colour for each, and one for the rest */
#define CALLER_CHARACTERS 60
#define NAME_CHARACTERS 300

static void put_sparkline(struct mr_buffer *out, const struct mr_allocation_report *allocations,
                          const struct mr_account_report *account)
{
    const int64_t first = allocations->times[0];
    const int64_t span = allocations->times[allocations->step_count - 1] - first;
    uint64_t highest = 0;

    for (size_t i = 0; i < allocations->step_count; i++)
        highest = MR_MAX(highest, account->series[i]);
    mr_buffer_puts(out, "<td>");
    if (span == 0 || highest == 0)
        return;
    mr_buffer_puts(out, "<svg class='spark' viewBox='0 0 120 20'><path d='M0 20");
    for (size_t i = 0; i < allocations->step_count; i++)
        mr_buffer_printf(out, " %.0f %.1f",
                         120 * (double)(allocations->times[i] - first) / (double)span,
                         20 - 19 * (double)account->series[i] / (double)highest);
    mr_buffer_puts(out, "V20z'/></svg>");
}

static void put_stack(struct mr_buffer *out, const struct mr_kept_origin *origin)
{
    mr_buffer_puts(out, "<ol>");
    for (size_t i = 0; i < origin->depth; i++) {
        const struct mr_frame *frame = &origin->stack[i]->frame;

        mr_buffer_puts(out, "<li>");
        mr_web_text(out, frame->function, NAME_CHARACTERS);
        mr_buffer_puts(out, " <span class='faint'>");
        mr_web_text(out, frame->file, NAME_CHARACTERS);
        if (frame->line > 0)
            mr_buffer_printf(out, ":%" PRIu32, frame->line);
        mr_buffer_puts(out, " ");
        mr_web_text(out, frame->library, NAME_CHARACTERS);
        mr_buffer_puts(out, "</span>");
    }
    mr_buffer_puts(out, "</ol>");
}

static void begin_row(struct mr_buffer *out, const struct mr_kept_origin *origin)
{
    mr_buffer_puts(out, "\n<tr><th class='origin'>");
    if (origin->depth > 0)
        mr_buffer_puts(out, "<details><summary>");
    mr_web_text(out, mr_origin_label(origin).text, MR_PAGE_TEXT_MAX);
    if (origin->depth == 0)
        return;

    const struct mr_label callers = mr_origin_callers(origin);
    if (callers.text[0]) {
        mr_buffer_puts(out, " <small class='faint'>&lt; ");
        mr_web_text(out, callers.text, CALLER_CHARACTERS);
        mr_buffer_puts(out, "</small>");
    }
    mr_buffer_puts(out, "</summary>");
    put_stack(out, origin);
    mr_buffer_puts(out, "</details>");
}

static void put_figures(struct mr_buffer *out, const struct mr_allocation_report *allocations,
                        const struct mr_account_report *account, double rate)
{
    put_sparkline(out, allocations, account);
    mr_page_cell(out, (double)account->held[MR_HELD_LIVE], MR_UNIT_BYTES);
    mr_buffer_printf(out, "<td>%" PRIu64 "<td%s>%s", account->held[MR_HELD_BLOCKS],
                     fabs(rate) >= 1 ? "" : " class='faint'",
                     mr_web_change(rate, MR_UNIT_BYTES_A_SECOND).text);
}

void mr_output_suspects_html(struct mr_buffer *out, const struct mr_report *report)
{
    const struct mr_allocation_report *allocations = &report->allocations;

    if (allocations->suspects.count == 0)
        return;
    mr_page_begin_table(out, "suspects", "Suspected leaks",
                        "origin|over time|live|blocks|rate|since|");
    MR_FOR_EACH(suspect, &allocations->suspects) {
        begin_row(out, suspect->origin);
        put_figures(out, allocations, suspect, suspect->suspicion.rate);
        mr_buffer_printf(out, "<td>%s<td><span class='badge %s'>%s</span>%s",
                         mr_units_duration(suspect->suspicion.since).text,
                         suspect->suspicion.trend == MR_TREND_ONLY_GROWS ? "regressed"
                                                                         : "inconclusive",
                         mr_trend_words(suspect->suspicion.trend), mr_suspect_moment(suspect));
    }
    mr_page_end_table(out, NULL);
}

static void put_accounts(struct mr_buffer *out, const struct mr_allocation_report *allocations,
                         bool are_sites)
{
    const struct mr_account_reports *accounts =
        are_sites ? &allocations->sites : &allocations->libraries;
    MR_CLEANUP(mr_buffer_free) struct mr_buffer note = {0};

    if (accounts->count == 0)
        return;
    if (are_sites)
        mr_page_begin_table(out, "sites", "malloc by call site",
                            "site|over time|live|blocks|growth|peak|allocated");
    else
        mr_page_begin_table(out, "libraries", "malloc by library",
                            "library|over time|live|blocks|growth|peak|allocated|mapped");
    for (size_t i = 0; i < MR_MIN(accounts->count, ROWS_MAX); i++) {
        const struct mr_account_report *account = &accounts->items[i];

        begin_row(out, account->origin);
        put_figures(out, allocations, account, account->growth);
        mr_page_cell(out, (double)account->peak, MR_UNIT_BYTES);
        mr_page_cell(out, (double)account->held[MR_HELD_ALLOCATED], MR_UNIT_BYTES);
        if (!are_sites)
            mr_page_cell(out, (double)account->held[MR_HELD_MAPPED], MR_UNIT_BYTES);
    }
    mr_buffer_printf(&note, "The largest %d of %zu.", ROWS_MAX, accounts->count);
    mr_page_end_table(out, accounts->count > ROWS_MAX ? mr_buffer_text(&note) : NULL);
}

/* The highest peaks, since what has come and gone belongs on a chart too. */
static size_t pick_layers(const struct mr_account_reports *accounts,
                          const struct mr_account_report *layers[LAYERS_MAX + 1])
{
    size_t count = 0;

    MR_FOR_EACH(account, accounts) {
        size_t at = count;

        if (account->peak == 0)
            continue;
        for (; at > 0 && layers[at - 1]->peak < account->peak; at--)
            layers[at] = layers[at - 1];
        layers[at] = account;
        count = MR_MIN(count + 1, LAYERS_MAX);
    }
    return count;
}

static void add_label(cJSON *object, const char *key, const char *raw)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer label = {0};

    mr_text_escape(&label, raw);
    mr_json_string(object, key, mr_buffer_text(&label));
}

static void add_layer(cJSON *list, const char *label, const double *bytes, size_t count)
{
    cJSON *layer = mr_json_object(list, NULL);

    add_label(layer, "label", label);

    cJSON *sizes = mr_json_array(layer, "bytes");
    for (size_t i = 0; i < count; i++)
        mr_json_number(sizes, NULL, bytes[i]);
}

static void add_view(cJSON *views, const char *name, const struct mr_account_reports *accounts,
                     size_t steps)
{
    const struct mr_account_report *layers[LAYERS_MAX + 1];
    const size_t count = pick_layers(accounts, layers);
    double bytes[MR_ACCOUNT_STEPS], rest[MR_ACCOUNT_STEPS] = {0}, most = 0;

    if (count == 0)
        return;

    cJSON *view = mr_json_object(views, NULL);
    mr_json_string(view, "name", name);

    cJSON *list = mr_json_array(view, "layers");
    MR_FOR_EACH(account, accounts) {
        for (size_t j = 0; j < steps; j++)
            rest[j] += (double)account->series[j];
    }
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < steps; j++) {
            bytes[j] = (double)layers[i]->series[j];
            rest[j] -= bytes[j];
        }
        add_layer(list, mr_origin_label(layers[i]->origin).text, bytes, steps);
    }
    for (size_t j = 0; j < steps; j++)
        most = fmax(most, rest[j]);
    if (most > 0)
        add_layer(list, "the others", rest, steps);
}

/* The script's types, at the top of assets/owners.js, say what this holds. */
static void put_chart(struct mr_buffer *out, const struct mr_report *report)
{
    const struct mr_allocation_report *allocations = &report->allocations;
    MR_CLEANUP(mr_json_freep) cJSON *root = cJSON_CreateObject();
    cJSON *times = mr_json_array(root, "us"), *phases = mr_json_array(root, "phases");
    cJSON *views = mr_json_array(root, "views");

    for (size_t i = 0; i < allocations->step_count; i++)
        mr_json_integer(times, NULL, allocations->times[i] / MR_MICROSECOND);
    MR_FOR_EACH(phase, &report->phases) {
        cJSON *mark = mr_json_object(phases, NULL);

        mr_json_integer(mark, "us", phase->start / MR_MICROSECOND);
        add_label(mark, "label", phase->name);
    }
    add_view(views, "libraries", &allocations->libraries, allocations->step_count);
    add_view(views, "sites", &allocations->sites, allocations->step_count);
    if (cJSON_GetArraySize(views) == 0)
        return;
    mr_buffer_puts(out, "<div id='owner-chart'></div><div id='owner-keys' class='keys'></div>\n");
    mr_page_data(out, "owner-data", root);
}

void mr_output_allocations_html(struct mr_buffer *out, const struct mr_report *report)
{
    const struct mr_allocation_report *allocations = &report->allocations;

    if (allocations->mode == MR_TRACK_OFF)
        return;
    mr_buffer_puts(out, "<section id='malloc'><h2>Live in malloc over time"
                        "<span id='owner-views' class='tools'></span></h2>\n");
    if (allocations->times[allocations->step_count - 1] > allocations->times[0])
        put_chart(out, report);
    mr_buffer_printf(out, "<p class='note'>%s ", mr_allocations_summary(allocations).text);
    mr_allocations_caveats(out, allocations);
    mr_buffer_puts(out, "</p></section>\n");
    put_accounts(out, allocations, false);
    mr_output_flame_html(out, allocations);
    put_accounts(out, allocations, true);
}

void mr_output_library_changes_html(struct mr_buffer *out,
                                    const struct mr_account_changes *libraries)
{
    const size_t rows = mr_account_changes_shown(libraries, ROWS_MAX);

    if (rows == 0)
        return;
    mr_page_begin_table(out, "libraries", "Live in malloc, by library", "library|base|new|change");
    for (size_t i = 0; i < rows; i++) {
        const struct mr_account_change *change = &libraries->items[i];

        begin_row(out, change->origin);
        mr_page_cell(out, change->held[MR_BASE][MR_HELD_LIVE], MR_UNIT_BYTES);
        mr_page_cell(out, change->held[MR_NEW][MR_HELD_LIVE], MR_UNIT_BYTES);
        mr_buffer_printf(
            out, "<td>%s",
            mr_web_change(mr_account_change(change, MR_HELD_LIVE), MR_UNIT_BYTES).text);
    }
    mr_page_end_table(out, "Means at the end of the runs. None of these is a gate.");
}
