#include "output/markdown.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "analyze/extras.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "output/allocations.h"
#include "output/difference.h"
#include "output/digest.h"
#include "output/figure.h"
#include "output/rounds.h"

enum place {
    IN_PROSE,
    IN_TABLE
};

/*
 * Only a code span keeps a name from becoming a link, an emoji or a mention of somebody: the forges
 * look for those after they have undone backslashes. `text` has been through mr_text_escape().
 */
static void put_span(struct mr_buffer *out, enum place place, const char *text, size_t length)
{
    size_t ticks = 1;

    for (size_t i = 0, run = 0; i < length; i++) {
        run = text[i] == '`' ? run + 1 : 0;
        ticks = MR_MAX(ticks, run + 1);
    }
    for (size_t i = 0; i < ticks; i++)
        mr_buffer_puts(out, "`");
    mr_buffer_puts(out, ticks > 1 ? " " : "");
    for (size_t i = 0; i < length; i++)
        mr_buffer_printf(out, "%s%c", place == IN_TABLE && text[i] == '|' ? "\\" : "", text[i]);
    mr_buffer_puts(out, ticks > 1 ? " " : "");
    for (size_t i = 0; i < ticks; i++)
        mr_buffer_puts(out, "`");
}

static void put_name(struct mr_buffer *out, enum place place, const char *name)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer plain = {0};

    mr_text_escape(&plain, name);
    put_span(out, place, mr_buffer_text(&plain), plain.length);
    out->failed |= plain.failed;
}

static bool is_harmless(const char *word, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        const bool is_last = i + 1 == length;

        if (!isalnum((unsigned char)word[i]) && !strchr(",;()'%+-", word[i]) &&
            !(word[i] == ':' && is_last) &&
            !(word[i] == '.' && (is_last || isdigit((unsigned char)word[i + 1]))))
            return false;
    }
    return true;
}

/* Sentences that may quote a name. They must not start a line. */
static void put_prose(struct mr_buffer *out, const char *text)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer plain = {0};

    mr_text_escape(&plain, text);
    for (const char *word = mr_buffer_text(&plain); *word;) {
        const size_t length = strcspn(word, " "), spaces = strspn(word + length, " ");

        if (is_harmless(word, length))
            mr_buffer_append(out, word, length);
        else
            put_span(out, IN_PROSE, word, length);
        mr_buffer_append(out, word + length, spaces);
        word += length + spaces;
    }
    out->failed |= plain.failed;
}

static void put_warnings(struct mr_buffer *out, const struct mr_warnings *warnings)
{
    MR_FOR_EACH(warning, warnings) {
        mr_buffer_puts(out, "\n> **Warning:** ");
        put_prose(out, warning->message);
        mr_buffer_puts(out, "\n");
    }
}

void mr_markdown_cell(struct mr_buffer *out, const char *name)
{
    mr_buffer_puts(out, " ");
    put_name(out, IN_TABLE, name);
    mr_buffer_puts(out, " |");
}

static void begin_row(struct mr_buffer *out, const char *name)
{
    mr_buffer_puts(out, "|");
    mr_markdown_cell(out, name);
}

/* Two of the '*' in "GiB*s" would make emphasis. */
static void put_amounts(struct mr_buffer *out, const char *text)
{
    for (; *text; text++)
        mr_buffer_printf(out, "%s%c", *text == '*' ? "\\" : "", *text);
}

static void put_spread(struct mr_buffer *out, const struct mr_figure *figure,
                       const struct mr_spread *spread)
{
    put_amounts(out, mr_digest_value(figure, spread->mean).text);
    if (spread->count > 1) {
        mr_buffer_puts(out, " ± ");
        put_amounts(out, mr_digest_value(figure, spread->deviation).text);
    }
}

static void put_cell(struct mr_buffer *out, const struct mr_figure *figure,
                     const struct mr_spread *spread)
{
    mr_buffer_puts(out, " ");
    put_spread(out, figure, spread);
    mr_buffer_puts(out, " |");
}

/* Runs */

/* A lone run that failed still shows how far it got. */
static struct mr_spread spread_of(const struct mr_runs *runs, struct mr_figure figure)
{
    if (runs->count == 1)
        return (struct mr_spread){.count = 1, .mean = mr_report_figure(runs->items, &figure)};
    return mr_runs_spread(runs, &figure);
}

static void put_figure(struct mr_buffer *out, const struct mr_runs *runs, struct mr_figure figure)
{
    const struct mr_spread spread = spread_of(runs, figure);

    put_cell(out, &figure, &spread);
}

static void put_sizes(struct mr_buffer *out, const struct mr_runs *runs, const char *name,
                      enum mr_subject subject, int index)
{
    begin_row(out, name);
    put_figure(out, runs, mr_digest_figure("", subject, index, MR_MEAN));
    put_figure(out, runs, mr_digest_figure("", subject, index, MR_PEAK));
    put_figure(out, runs, mr_digest_figure("", subject, index, MR_LAST));
    mr_buffer_puts(out, "\n");
}

static void put_categories(struct mr_buffer *out, const struct mr_runs *runs)
{
    enum mr_category order[MR_CATEGORY_COUNT];
    uint64_t sizes[MR_CATEGORY_COUNT];

    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        const double mean =
            spread_of(runs, mr_digest_figure("", MR_SUBJECT_CATEGORY, i, MR_MEAN)).mean;

        sizes[i] = mean > 0 ? (uint64_t)fmin(ceil(mean), 0x1p63) : 0;
    }
    mr_figure_rank(order, sizes);
    if (sizes[order[0]] > 0)
        mr_buffer_puts(out, "\n| Category | Mean | Peak | Last |\n|:--|--:|--:|--:|\n");
    for (size_t i = 0; i < MR_CATEGORY_COUNT && sizes[order[i]] > 0; i++)
        put_sizes(out, runs, mr_categories[order[i]].name, MR_SUBJECT_CATEGORY, (int)order[i]);
}

static void put_phases(struct mr_buffer *out, const struct mr_runs *runs)
{
    const struct mr_phases *phases = &runs->items->phases;

    if (phases->count > 0)
        mr_buffer_puts(out, "\n| Phase | `rss.mean` | `rss.peak` | `anon_swap.mean` |\n"
                            "|:--|--:|--:|--:|\n");
    MR_FOR_EACH(phase, phases) {
        begin_row(out, phase->name);
        put_figure(out, runs, mr_digest_figure(phase->name, MR_SUBJECT_METRIC, MR_RSS, MR_MEAN));
        put_figure(out, runs, mr_digest_figure(phase->name, MR_SUBJECT_METRIC, MR_RSS, MR_PEAK));
        put_figure(out, runs,
                   mr_digest_figure(phase->name, MR_SUBJECT_METRIC, MR_ANON_SWAP, MR_MEAN));
        mr_buffer_puts(out, "\n");
    }
}

static void put_extras(struct mr_buffer *out, const struct mr_runs *runs)
{
    const struct mr_figure any_size = mr_digest_figure("", MR_SUBJECT_METRIC, MR_RSS, MR_MEAN);
    const char *heading = "\n| Figure | Mean of the runs |\n|:--|--:|\n";

    for (enum mr_extra i = 0; i < MR_EXTRA_COUNT; i++) {
        const struct mr_spread spread = mr_extra_spread(runs, i);

        if (spread.count == 0)
            continue;
        mr_buffer_puts(out, heading);
        begin_row(out, mr_extra_names[i]);
        put_cell(out, &any_size, &spread);
        mr_buffer_puts(out, "\n");
        heading = "";
    }
}

static void put_budgets(struct mr_buffer *out, const struct mr_runs *runs)
{
    struct mr_budgets budgets = {0};

    out->failed |= !mr_digest_budgets(&budgets, runs);
    if (budgets.count > 0)
        mr_buffer_printf(out, "\n| Budget | Limit | %s | Result |\n|:--|--:|--:|:--|\n",
                         runs->count > 1 ? "Worst run" : "Measured");
    MR_FOR_EACH(budget, &budgets) {
        begin_row(out, mr_figure_name(&budget->figure).text);
        mr_buffer_printf(out, " %s | %s | %s |\n",
                         mr_digest_value(&budget->figure, budget->limit).text,
                         mr_digest_value(&budget->figure, budget->value).text,
                         budget->passes ? "passed" : "**failed**");
    }
    free(budgets.items);
}

static void put_facts(struct mr_buffer *out, const struct mr_runs *runs)
{
    const struct mr_figure score = {.subject = MR_SUBJECT_SCORE};
    const struct mr_spread scores = spread_of(runs, score);
    const struct mr_phrase trouble = mr_digest_trouble(runs);
    int64_t duration = 0, response = 0;
    bool all_responded = true, is_sum = false;

    MR_FOR_EACH(report, runs) {
        duration += report->duration / (int64_t)runs->count;
        response += report->first_response.time / (int64_t)runs->count;
        all_responded &= report->first_response.seen;
        is_sum |= report->most_processes > 1;
    }
    if (trouble.text[0])
        mr_buffer_printf(out, "**Failed:** %s.\n\n", trouble.text);
    mr_buffer_printf(out, "%s of %s.", mr_digest_count(runs->count).text,
                     mr_units_duration(duration).text);
    if (all_responded)
        mr_buffer_printf(out, " First response after %s.", mr_units_duration(response).text);
    if (!isnan(scores.mean)) {
        mr_buffer_puts(out, " Score ");
        put_spread(out, &score, &scores);
        mr_buffer_puts(out, ".");
    }
    if (runs->count > 1)
        mr_buffer_puts(out, " ± is the standard deviation between runs.");
    if (is_sum)
        mr_buffer_puts(out, " `rss` is a sum over processes, and counts shared pages in each.");
    mr_buffer_puts(out, "\n");
}

void mr_output_runs_markdown(struct mr_buffer *out, const struct mr_style *style,
                             const struct mr_runs *runs)
{
    MR_CLEANUP(mr_warnings_free) struct mr_warnings warnings = {0};

    (void)style;
    mr_buffer_puts(out, "### Memory of ");
    put_name(out, IN_PROSE, mr_digest_name(runs).text);
    mr_buffer_puts(out, "\n\n");
    put_facts(out, runs);
    put_budgets(out, runs);
    mr_buffer_puts(out, "\n| Metric | Mean | Peak | Last |\n|:--|--:|--:|--:|\n");
    for (int i = 0; i < MR_METRIC_COUNT; i++)
        put_sizes(out, runs, mr_metrics[i].name, MR_SUBJECT_METRIC, i);
    put_categories(out, runs);
    put_phases(out, runs);
    if (runs->count == 1) {
        mr_output_rounds_markdown(out, runs->items);
        mr_output_allocations_markdown(out, runs->items);
    } else {
        put_extras(out, runs);
    }
    mr_digest_warnings(&warnings, runs);
    put_warnings(out, &warnings);
    mr_buffer_puts(out, "\n"); /* what a job appends next is no part of our last table */
}

/* Comparisons */

static bool is_in_sight(const struct mr_change *change)
{
    if (change->figure.subject != MR_SUBJECT_CATEGORY)
        return change->gates || change->figure.subject == MR_SUBJECT_SCORE;
    return change->verdict == MR_REGRESSED || change->verdict == MR_IMPROVED;
}

static void put_changes(struct mr_buffer *out, const struct mr_changes *changes, bool in_sight)
{
    mr_buffer_puts(out, "\n| Figure | Base | New | Change | Interval | Verdict |\n"
                        "|:--|--:|--:|--:|--:|:--|\n");
    MR_FOR_EACH(change, changes) {
        const char *stress = change->gates && change->verdict == MR_REGRESSED ? "**" : "";

        if (is_in_sight(change) != in_sight)
            continue;
        begin_row(out, mr_figure_name(&change->figure).text);
        put_cell(out, &change->figure, &change->base);
        put_cell(out, &change->figure, &change->new);
        mr_buffer_printf(out, " %s | ", mr_digest_difference(change).text);
        put_amounts(out, mr_digest_interval(change).text);
        mr_buffer_printf(out, " | %s%s%s%s |\n", stress, mr_verdict_names[change->verdict], stress,
                         change->gates ? "" : " (no gate)");
    }
}

static void put_side(struct mr_buffer *out, const char *side, const struct mr_runs *runs)
{
    mr_buffer_printf(out, "%s: ", side);
    put_name(out, IN_PROSE, mr_digest_name(runs).text);
    mr_buffer_printf(out, ", %s.", mr_digest_count(runs->count).text);
}

void mr_output_comparison_markdown(struct mr_buffer *out, const struct mr_style *style,
                                   const struct mr_comparison *comparison)
{
    size_t folded = 0;

    (void)style;
    mr_buffer_puts(out, "### Memory ");
    put_prose(out, mr_digest_verdict(comparison).text);
    mr_buffer_puts(out, comparison->passes ? "\n\nPassed. " : "\n\n**Failed.** ");
    put_side(out, "Base", comparison->base);
    put_side(out, " New", comparison->new);
    if (comparison->base->count > 1 || comparison->new->count > 1)
        mr_buffer_puts(out, " ± is the standard deviation between runs.");
    mr_buffer_puts(out, "\n");
    MR_FOR_EACH(change, &comparison->changes)
        folded += !is_in_sight(change);
    if (folded < comparison->changes.count)
        put_changes(out, &comparison->changes, true);
    mr_output_library_changes_markdown(out, &comparison->libraries);
    if (folded > 0) {
        mr_buffer_puts(out, "\n<details><summary>Other figures</summary>\n");
        put_changes(out, &comparison->changes, false);
        mr_buffer_puts(out, "\n</details>\n");
    }
    put_warnings(out, &comparison->warnings);
    mr_buffer_puts(out, "\n");
}
