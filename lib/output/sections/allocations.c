/*
 * Who allocated what, and how that changed. In text:
 *
 * Suspected leak: lookup at cache.c:42 in libcache.so
 *   1.20 GiB in 314572 blocks; only grows, by 12.0 MiB/s
 *   called from handle < serve < main
 *
 * malloc: 1.25 GiB live in 320114 blocks, of 9.10 GiB allocated.
 * library                    live       peak  allocated     mapped
 * libcache.so            1.20 GiB   1.20 GiB   1.20 GiB        0 B  ▁▂▃▄▅▆▇
 *        live  site
 *    1.20 GiB  lookup at cache.c:42 in libcache.so < handle < serve < main
 */
#include "output/sections/sections.h"

#include <inttypes.h>
#include <string.h>

#include "base/containers.h"
#include "base/units.h"
#include "model/counter.h"
#include "output/origin.h"
#include "output/web/web.h"

#define LIBRARY_WIDTH_MIN 14
#define LIBRARY_WIDTH_MAX 24
#define CHANGED_LIBRARY_WIDTH 22
#define CHANGE_WIDTH 12
#define SPARKLINE_WIDTH_MIN 8
#define SPARKLINE_WIDTH_MAX 26
#define DIFFERENCE_ROWS_MAX 12

static const size_t suspects_max[MR_MARKUP_COUNT] = {3, 5, MR_SUSPECTS_MAX};
static const size_t libraries_max[MR_MARKUP_COUNT] = {8, 10, 30};
static const size_t sites_max[MR_MARKUP_COUNT] = {5, 10, MR_SHOWN_SITES_MAX};
static const size_t changes_max[MR_MARKUP_COUNT] = {6, 10, 30};

/* Begins a row with two cells: the origin, which in HTML opens into its stack, and its callers. */
static void begin_origin_row(struct mr_document *doc, const struct mr_kept_origin *origin)
{
    const struct mr_label callers = mr_origin_callers(origin);

    mr_row(doc, MR_INK_PLAIN);
    if (doc->markup != MR_HTML)
        MR_CELL(doc, mr_origin_label(origin).text, .is_name = true);
    else if (MR_CELL(doc, "", .css_class = "origin"))
        mr_web_origin(doc->out, origin);
    MR_CELL(doc, callers.text, .is_name = callers.text[0]);
}

/* Ends a row of text with a site, and the callers that fit. */
static void end_row_with_site(struct mr_document *doc, const struct mr_kept_origin *site,
                              const struct mr_shown_sites *shown)
{
    if (MR_CELL(doc, "")) {
        const int room = doc->style.columns - doc->cursor;
        const size_t lead = mr_origin_choose_lead(site, shown, (size_t)MR_MAX(room, 0));
        const bool is_plain = lead == site->blamed;
        const struct mr_label label =
            is_plain ? mr_origin_label(site) : mr_origin_label_from(site, lead);
        const struct mr_label callers = is_plain ? mr_origin_callers(site) : (struct mr_label){""};
        const int width = mr_style_width(label.text);

        mr_style_cell(doc->out, &doc->style, MR_INK_PLAIN, -MR_MAX(MR_MIN(width, room), 1),
                      label.text);
        if (callers.text[0] && room - width >= MR_CALLERS_WIDTH_MIN) {
            mr_style_put(doc->out, &doc->style, MR_INK_FAINT, " < ");
            mr_style_cell(doc->out, &doc->style, MR_INK_FAINT,
                          -MR_MIN(mr_style_width(callers.text), room - width - 3), callers.text);
        }
    }
    mr_row_end(doc);
}

static void put_size_cell(struct mr_document *doc, uint64_t bytes)
{
    MR_CELL(doc, mr_units_size(bytes).text, .ink = bytes > 0 ? MR_INK_PLAIN : MR_INK_FAINT);
}

/* Begins an account's row with six cells: origin, callers, sparkline, live, blocks and rate. */
static void begin_account_row(struct mr_document *doc,
                              const struct mr_allocation_report *allocations,
                              const struct mr_account_report *account, const char *live,
                              double rate)
{
    begin_origin_row(doc, account->origin);
    if (MR_CELL(doc, ""))
        mr_web_sparkline(doc->out, allocations, account);
    if (live)
        MR_CELL(doc, live);
    else
        put_size_cell(doc, account->held[MR_HELD_LIVE]);
    MR_CELL(doc, mr_phrase("%" PRIu64, account->held[MR_HELD_BLOCKS]).text);
    MR_CELL(doc, mr_signed_amount(MR_UNIT_BYTES_A_SECOND, rate).text);
}

static const char *trend_text(const struct mr_account_report *suspect)
{
    return suspect->suspicion.trend == MR_TREND_ONLY_GROWS ? "only grows" : "its floor rises";
}

/* Returns the words that follow a suspect's size. */
static const char *teardown_note(const struct mr_account_report *suspect)
{
    return suspect->freed_at_exit > 0 ? " until the program's teardown" : "";
}

/* The name is neither cut nor wrapped: someone will copy it, or search for it. */
static void put_suspect_text(struct mr_document *doc, const struct mr_account_report *suspect)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer callers = {0};
    const struct mr_phrase figures = mr_phrase(
        "%s in %s%s; %s, by %s", mr_units_size(suspect->held[MR_HELD_LIVE]).text,
        mr_count_of(suspect->held[MR_HELD_BLOCKS], "block").text, teardown_note(suspect),
        trend_text(suspect), mr_amount(MR_UNIT_BYTES_A_SECOND, suspect->suspicion.rate).text);

    mr_style_put(doc->out, &doc->style, MR_INK_BAD, "Suspected leak: ");
    mr_style_put(doc->out, &doc->style, MR_INK_BOLD, mr_origin_label(suspect->origin).text);
    mr_style_end_line(doc->out);
    mr_doc_indented(doc, MR_INK_PLAIN, figures.text);
    if (mr_origin_callers(suspect->origin).text[0]) {
        mr_buffer_printf(&callers, "called from %s", mr_origin_callers(suspect->origin).text);
        mr_doc_indented(doc, MR_INK_FAINT, mr_buffer_text(&callers));
    }
    doc->out->failed |= callers.failed;
}

static void put_suspect_row(struct mr_document *doc, const struct mr_allocation_report *allocations,
                            const struct mr_account_report *suspect)
{
    const struct mr_phrase live =
        mr_phrase("%s%s", mr_units_size(suspect->held[MR_HELD_LIVE]).text, teardown_note(suspect));
    const bool only_grows = suspect->suspicion.trend == MR_TREND_ONLY_GROWS;

    begin_account_row(doc, allocations, suspect, live.text, suspect->suspicion.rate);
    MR_CELL(doc, mr_units_duration(suspect->suspicion.since).text);
    MR_CELL(doc, trend_text(suspect), .ink = only_grows ? MR_INK_BAD : MR_INK_WARNING,
            .is_bold = true, .is_badge = true);
    mr_row_end(doc);
}

void mr_section_suspects(struct mr_document *doc, const struct mr_allocation_report *allocations)
{
    static const struct mr_column columns[] = {
        {MR_NAMES, 0, {NULL, "Suspected leak", "origin"}},
        {MR_NAMES, 0, {NULL, "Called from"}},
        {MR_FIGURES, 0, {NULL, NULL, "over time"}},
        {MR_FIGURES, 0, {NULL, "Live", "live"}},
        {MR_FIGURES, 0, {NULL, NULL, "blocks"}},
        {MR_FIGURES, 0, {NULL, "Rate", "rate"}},
        {MR_FIGURES, 0, {NULL, NULL, "since"}},
        {MR_WORDS, 0, {NULL, "Trend", ""}},
    };
    const struct mr_account_reports *suspects = &allocations->suspects;
    const size_t rows = MR_MIN(suspects->count, suspects_max[doc->markup]);

    if (rows == 0)
        return;
    mr_doc_section(doc, "suspects", "Suspected leaks");
    if (doc->markup == MR_TEXT) {
        for (size_t i = 0; i < rows; i++)
            put_suspect_text(doc, &suspects->items[i]);
        if (rows < suspects->count)
            mr_doc_paragraph(
                doc, MR_INK_FAINT,
                mr_phrase("JSON and HTML have %zu more.", suspects->count - rows).text);
    } else {
        MR_TABLE(doc, columns);
        for (size_t i = 0; i < rows; i++)
            put_suspect_row(doc, allocations, &suspects->items[i]);
    }
    mr_doc_end_section(doc, NULL);
}

/* Each sample stands for the time since the one before. */
static void put_sparkline(struct mr_document *doc, const struct mr_allocation_report *allocations,
                          const struct mr_account_report *account)
{
    struct mr_timeline timeline = {.count = MR_TIMELINE_MAX};
    size_t at = 0;

    if (allocations->step_count < 3)
        return;
    timeline.step = allocations->times[allocations->step_count - 1] / MR_TIMELINE_MAX;
    for (size_t i = 0; i < timeline.count; i++) {
        while (allocations->times[at] < (int64_t)i * timeline.step)
            at++;
        timeline.bytes[i] = account->series[at];
    }
    mr_cell_sparkline(doc, &timeline);
}

static void begin_libraries(struct mr_document *doc, const struct mr_account_reports *libraries,
                            size_t rows)
{
    int name = LIBRARY_WIDTH_MIN;

    for (size_t i = 0; i < rows; i++)
        name = MR_MAX(name, mr_style_width(libraries->items[i].origin->library));
    name = MR_MIN(name, MR_MIN(LIBRARY_WIDTH_MAX, doc->style.columns - MR_SIZE_WIDTH));

    int room = doc->style.columns - name - MR_SIZE_WIDTH;
    const int peak = mr_table_fit(&room, MR_SIZE_WIDTH);
    const int allocated = mr_table_fit(&room, MR_SIZE_WIDTH);
    const int mapped = mr_table_fit(&room, MR_SIZE_WIDTH);
    const struct mr_column columns[] = {
        {MR_NAMES, name, {"library", "Library", "library"}},
        {MR_NAMES, 0, {NULL}}, /* A library has no callers. */
        {MR_FIGURES, 0, {NULL, NULL, "over time"}},
        {MR_FIGURES, MR_SIZE_WIDTH, {"live", "Live", "live"}},
        {MR_FIGURES, 0, {NULL, "Blocks", "blocks"}},
        {MR_FIGURES, 0, {NULL, NULL, "growth"}},
        {MR_FIGURES, peak, {"peak", "Peak", "peak"}},
        {MR_FIGURES, allocated, {"allocated", "Allocated", "allocated"}},
        {MR_FIGURES, mapped, {"mapped", "Mapped", "mapped"}},
        {MR_PICTURE, room >= SPARKLINE_WIDTH_MIN ? MR_MIN(room, SPARKLINE_WIDTH_MAX) : 0, {""}},
    };

    MR_TABLE(doc, columns);
}

/* In text, the libraries from `first` on share a row. */
static void put_smaller_libraries(struct mr_document *doc,
                                  const struct mr_account_reports *libraries, size_t first)
{
    uint64_t sums[MR_HOLDING_COUNT] = {0};

    for (size_t i = first; i < libraries->count; i++)
        for (int j = 0; j < MR_HOLDING_COUNT; j++)
            sums[j] = mr_account_add(sums[j], libraries->items[i].held[j]);
    mr_row(doc, MR_INK_FAINT);
    MR_CELL(doc, mr_phrase("%zu smaller", libraries->count - first).text);
    mr_row_skip(doc, 2);
    mr_cell_size(doc, sums[MR_HELD_LIVE]);
    mr_row_skip(doc, 2);
    mr_cell_size(doc, MR_ABSENT);
    mr_cell_size(doc, sums[MR_HELD_ALLOCATED]);
    mr_cell_size(doc, sums[MR_HELD_MAPPED]);
    mr_row_end(doc);
}

static void end_accounts(struct mr_document *doc, size_t rows, size_t count)
{
    mr_doc_end_section(doc, rows < count ? mr_phrase("The largest %zu of %zu.", rows, count).text
                                         : NULL);
}

static void put_libraries(struct mr_document *doc, const struct mr_allocation_report *allocations)
{
    const struct mr_account_reports *libraries = &allocations->libraries;
    const size_t most = libraries_max[doc->markup];
    const bool folds = doc->markup == MR_TEXT && libraries->count > most;
    const size_t rows = folds ? most - 1 : MR_MIN(libraries->count, most);

    if (rows == 0)
        return;
    if (doc->markup != MR_TEXT) /* Text has no empty line between the summary and this table. */
        mr_doc_section(doc, "libraries", "malloc by library");
    begin_libraries(doc, libraries, rows);
    for (size_t i = 0; i < rows; i++) {
        const struct mr_account_report *library = &libraries->items[i];

        begin_account_row(doc, allocations, library, NULL, library->growth);
        put_size_cell(doc, library->peak);
        put_size_cell(doc, library->held[MR_HELD_ALLOCATED]);
        put_size_cell(doc, library->held[MR_HELD_MAPPED]);
        put_sparkline(doc, allocations, library);
        mr_row_end(doc);
    }
    if (folds)
        put_smaller_libraries(doc, libraries, rows);
    end_accounts(doc, rows, libraries->count);
}

static void put_sites(struct mr_document *doc, const struct mr_allocation_report *allocations)
{
    static const struct mr_column columns[] = {
        {MR_NAMES, 0, {NULL, "Site", "site"}},
        {MR_NAMES, 0, {NULL, "Called from"}},
        {MR_FIGURES, 0, {NULL, NULL, "over time"}},
        {MR_FIGURES, MR_SIZE_WIDTH, {"live", "Live", "live"}},
        {MR_FIGURES, 0, {NULL, NULL, "blocks"}},
        {MR_FIGURES, 0, {NULL, NULL, "growth"}},
        {MR_FIGURES, 0, {NULL, NULL, "peak"}},
        {MR_FIGURES, 0, {NULL, "Allocated", "allocated"}},
        {MR_WORDS, 0, {"site"}},
    };
    const struct mr_account_reports *sites = &allocations->sites;
    size_t rows = MR_MIN(sites->count, sites_max[doc->markup]);
    struct mr_shown_sites shown = {0};

    /* Text shows only the live bytes, so a site without any would say nothing. */
    while (doc->markup == MR_TEXT && rows > 0 && sites->items[rows - 1].held[MR_HELD_LIVE] == 0)
        rows--;
    if (rows == 0)
        return;
    for (; shown.count < rows; shown.count++)
        shown.items[shown.count] = sites->items[shown.count].origin;
    mr_doc_section(doc, "sites", "malloc by call site");
    MR_TABLE(doc, columns);
    for (size_t i = 0; i < rows; i++) {
        const struct mr_account_report *site = &sites->items[i];

        begin_account_row(doc, allocations, site, NULL, site->growth);
        put_size_cell(doc, site->peak);
        put_size_cell(doc, site->held[MR_HELD_ALLOCATED]);
        end_row_with_site(doc, site->origin, &shown);
    }
    end_accounts(doc, rows, sites->count);
}

static void add_summary(struct mr_buffer *text, const struct mr_allocation_report *allocations)
{
    mr_buffer_printf(text, "%s live in %s, of %s allocated.",
                     mr_units_size(allocations->held[MR_HELD_LIVE]).text,
                     mr_count_of(allocations->held[MR_HELD_BLOCKS], "block").text,
                     mr_units_size(allocations->held[MR_HELD_ALLOCATED]).text);
    if (allocations->unseen != MR_ABSENT && allocations->unseen >= MR_UNSEEN_NOTABLE)
        mr_buffer_printf(text, " The tracker did not see at least %s more.",
                         mr_units_size(allocations->unseen).text);
}

/* These sentences keep the figures from being misread. */
static void add_caveats(struct mr_buffer *text, const struct mr_allocation_report *allocations)
{
    if (allocations->left > 0 && allocations->left == allocations->held[MR_HELD_LIVE])
        mr_buffer_puts(text, "Live is what was not freed at exit. ");
    else if (allocations->left > 0)
        mr_buffer_printf(text, "Live includes %s that exited processes had not freed. ",
                         mr_units_size(allocations->left).text);
    if (allocations->mode == MR_TRACK_DETAIL && allocations->sample_bytes > 1)
        mr_buffer_printf(text, "Sites are estimates, from a sample every %s. ",
                         mr_units_size(allocations->sample_bytes).text);
    if (allocations->mode == MR_TRACK_SUMMARY && allocations->suspects.count > 0)
        mr_buffer_puts(text, "--track=detail names the line. ");
    if (allocations->overflow > 0)
        mr_buffer_printf(text, "A table was full %s, so some owners are missing. ",
                         mr_count_of(allocations->overflow, "time").text);
    if (allocations->unseen == MR_ABSENT)
        mr_buffer_puts(text, "How much the tracker did not see is unknown. ");
    else if (allocations->unseen < MR_UNSEEN_NOTABLE)
        mr_buffer_printf(text, "Unseen, by malloc's own count: %s. ",
                         mr_units_size(allocations->unseen).text);
    mr_buffer_printf(text, "The tracker itself took up to %s.",
                     mr_units_size(allocations->tracker_bytes).text);
}

void mr_section_allocations(struct mr_document *doc, const struct mr_report *report)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer summary = {0};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer foot = {0};
    const struct mr_allocation_report *allocations = &report->allocations;

    if (allocations->mode == MR_TRACK_OFF)
        return;
    add_summary(&summary, allocations);
    if (doc->markup == MR_TEXT) {
        add_caveats(&foot, allocations);
        mr_section_suspects(doc, allocations);
    } else {
        mr_buffer_puts(&summary, " ");
        add_caveats(&summary, allocations);
    }
    mr_doc_section(doc, "malloc", "Live in malloc over time");
    if (doc->markup == MR_HTML)
        mr_web_malloc_charts(doc->out, report);
    mr_doc_summary(doc, "malloc", mr_buffer_text(&summary));
    mr_doc_end_section(doc, NULL);
    if (doc->markup == MR_MARKDOWN)
        mr_section_suspects(doc, allocations);
    put_libraries(doc, allocations);
    if (doc->markup == MR_HTML)
        mr_web_flame_graph(doc->out, allocations);
    put_sites(doc, allocations);
    mr_doc_sentences(doc, MR_INK_FAINT, &foot);
    doc->out->failed |= summary.failed;
}

/* Changes */

static void put_change_cell(struct mr_document *doc, const struct mr_account_change *change,
                            enum mr_holding holding)
{
    const double value = mr_account_change(change, holding);

    if (holding == MR_HELD_BLOCKS)
        MR_CELL(doc, value == 0 ? "0" : mr_phrase("%+.0f", value).text);
    else
        MR_CELL(doc, mr_signed_amount(MR_UNIT_BYTES, value).text);
}

/* Counts the accounts that changed, which come first. Mappings count only if `with_mapped`. */
static size_t count_changed(const struct mr_account_changes *changes, bool with_mapped)
{
    size_t count = 0;

    MR_FOR_EACH(change, changes)
        count += mr_account_change(change, MR_HELD_LIVE) != 0 ||
                 (with_mapped && mr_account_change(change, MR_HELD_MAPPED) != 0);
    return count;
}

/* A narrow terminal loses `mapped`, then `blocks`, then the two sides. */
static void begin_library_changes(struct mr_document *doc, const char *text_title)
{
    const int name = MR_MIN(CHANGED_LIBRARY_WIDTH, doc->style.columns - CHANGE_WIDTH);
    int room = doc->style.columns - name - CHANGE_WIDTH;
    const int side = mr_table_fit(&room, 2 * MR_SIZE_WIDTH) / 2;
    const int blocks = mr_table_fit(&room, CHANGE_WIDTH),
              mapped = mr_table_fit(&room, CHANGE_WIDTH);
    const struct mr_column columns[] = {
        {MR_NAMES, name, {text_title, "Live in malloc (no gate)", "library"}},
        {MR_FIGURES, side, {"base", "Base", "base"}},
        {MR_FIGURES, side, {"new", "New", "new"}},
        {MR_FIGURES, CHANGE_WIDTH, {"change", "Change", "change"}},
        {MR_FIGURES, blocks, {"blocks"}},
        {MR_FIGURES, mapped, {"mapped"}},
    };

    mr_doc_section(doc, "libraries", "Live in malloc, by library");
    MR_TABLE(doc, columns);
}

static void put_library_change(struct mr_document *doc, enum mr_ink ink, const char *name,
                               const struct mr_account_change *change)
{
    mr_row(doc, ink);
    MR_CELL(doc, name, .is_name = true, .css_class = "origin");
    mr_cell_amount(doc, MR_UNIT_BYTES, change->held[MR_BASE][MR_HELD_LIVE]);
    mr_cell_amount(doc, MR_UNIT_BYTES, change->held[MR_NEW][MR_HELD_LIVE]);
    put_change_cell(doc, change, MR_HELD_LIVE);
    put_change_cell(doc, change, MR_HELD_BLOCKS);
    put_change_cell(doc, change, MR_HELD_MAPPED);
    mr_row_end(doc);
}

static void put_omitted_count(struct mr_document *doc, size_t count, size_t most)
{
    if (doc->markup == MR_TEXT && count > most)
        mr_doc_paragraph(doc, MR_INK_FAINT, mr_phrase("and %zu smaller", count - most).text);
}

static void put_library_changes(struct mr_document *doc, const struct mr_account_changes *libraries,
                                size_t most)
{
    const size_t count = count_changed(libraries, doc->markup == MR_TEXT);

    for (size_t i = 0; i < MR_MIN(count, most); i++)
        put_library_change(doc, MR_INK_PLAIN, libraries->items[i].origin->library,
                           &libraries->items[i]);
    put_omitted_count(doc, count, most);
}

void mr_section_library_changes(struct mr_document *doc, const struct mr_account_changes *libraries)
{
    if (count_changed(libraries, doc->markup == MR_TEXT) == 0)
        return;
    begin_library_changes(doc, "malloc (no gate)");
    put_library_changes(doc, libraries, changes_max[doc->markup]);
    mr_doc_end_section(doc, "Means at the end of the runs. None of these is a gate.");
}

void mr_section_difference(struct mr_document *doc, const struct mr_difference *difference)
{
    const struct mr_column site_columns[] = {
        {MR_FIGURES, CHANGE_WIDTH, {"change"}},
        {MR_FIGURES, doc->style.columns >= 5 * CHANGE_WIDTH ? CHANGE_WIDTH : 0, {"blocks"}},
        {MR_WORDS, 0, {"site"}},
    };
    const size_t sites = count_changed(&difference->sites, false);
    struct mr_shown_sites shown = {0};

    begin_library_changes(doc, "live, by library");
    put_library_change(doc, MR_INK_BOLD, "all", &difference->total);
    put_library_changes(doc, &difference->libraries, DIFFERENCE_ROWS_MAX);
    if (sites == 0)
        return;
    mr_buffer_puts(doc->out, "\n");
    for (; shown.count < MR_MIN(sites, DIFFERENCE_ROWS_MAX); shown.count++)
        shown.items[shown.count] = difference->sites.items[shown.count].origin;
    MR_TABLE(doc, site_columns);
    for (size_t i = 0; i < shown.count; i++) {
        const struct mr_account_change *site = &difference->sites.items[i];

        mr_row(doc, MR_INK_PLAIN);
        put_change_cell(doc, site, MR_HELD_LIVE);
        put_change_cell(doc, site, MR_HELD_BLOCKS);
        end_row_with_site(doc, site->origin, &shown);
    }
    put_omitted_count(doc, sites, DIFFERENCE_ROWS_MAX);
    if (difference->moments[MR_BASE].report->allocations.sample_bytes > 1 ||
        difference->moments[MR_NEW].report->allocations.sample_bytes > 1)
        mr_doc_paragraph(doc, MR_INK_FAINT,
                         "Sites are estimates, so a small change may be sampling noise.");
}
