/* The result of `tune` as text: the findings, a table and a plot of the candidates, and the advice.
 */
#include "output/tune.h"

#include <math.h>
#include <string.h>

#include "base/units.h"
#include "output/sections/sections.h"

#define NAME_WIDTH 9
#define RUNS_WIDTH 5
#define CHANGE_WIDTH 21 /* " -52.1% (-93 to +151)" */
#define PLOT_ROWS 8
#define PLOT_WIDTH_MAX 60
#define PLOT_REACH_MAX 0.5 /* an interval beyond this change is cut */

static void put_environment(struct mr_buffer *text, const struct mr_candidate *candidate)
{
    for (char *const *variable = candidate->environment; *variable; variable++) {
        const int length = (int)strcspn(*variable, "=");

        mr_buffer_puts(text, variable == candidate->environment ? "" : " ");
        mr_variable_put(text, mr_phrase("%.*s", length, *variable).text, *variable + length + 1);
    }
}

static void put_environment_line(struct mr_document *doc, const char *prefix, enum mr_ink ink,
                                 const struct mr_candidate *candidate)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};

    put_environment(&text, candidate);
    mr_doc_unwrapped(doc, prefix, ink, mr_buffer_text(&text));
    doc->out->failed |= text.failed;
}

static struct mr_phrase percent(double change)
{
    return mr_percent_change(change, 1);
}

/* An interval of ratios is not even about its estimate, so a cell has both of its ends. */
static struct mr_phrase with_short_interval(struct mr_estimate estimate)
{
    const int decimals = fmax(-estimate.low, estimate.high) < 0.0995 ? 1 : 0;
    const struct mr_phrase high = estimate.high > 9.99
                                      ? mr_phrase(">999")
                                      : mr_phrase("%+.*f", decimals, 100 * estimate.high);

    if (!isfinite(estimate.high))
        return percent(estimate.change);
    return mr_phrase("%s (%+.*f to %s)", percent(estimate.change).text, decimals,
                     100 * estimate.low, high.text);
}

static struct mr_phrase with_interval(struct mr_estimate estimate)
{
    return mr_phrase("%s (%s to %s)", percent(estimate.change).text, percent(estimate.low).text,
                     percent(estimate.high).text);
}

/* The table */

static void put_trial(struct mr_document *doc, const char *name, const struct mr_trial *trial,
                      const char *result, enum mr_ink ink)
{
    mr_row(doc, MR_INK_PLAIN);
    MR_CELL(doc, name);
    MR_CELL(doc, mr_phrase("%zu", trial->count).text);
    mr_cell_amount(doc, MR_UNIT_BYTES, trial->mean.tuned.memory);
    MR_CELL(doc, with_short_interval(trial->memory).text);
    MR_CELL(doc, with_short_interval(trial->speed).text);
    MR_CELL(doc, result, .ink = ink);
    mr_row_end(doc);
}

static void put_candidate(struct mr_document *doc, char letter,
                          const struct mr_candidate *candidate)
{
    static const char *const results[MR_CANDIDATE_STATE_COUNT] = {
        "", "failed", "no saving", "too slow", "not settled", "confirmed"};
    const enum mr_ink ink =
        candidate->state == MR_CANDIDATE_CONFIRMED ? MR_INK_GOOD : MR_INK_WARNING;
    const bool has_second = candidate->confirmation.count > 0;

    put_trial(doc, mr_phrase("%c", letter).text, &candidate->screening,
              has_second ? "" : results[candidate->state], ink);
    if (has_second)
        put_trial(doc, mr_phrase("%c again", letter).text, &candidate->confirmation,
                  results[candidate->state], ink);
}

/* Returns the candidate with the most rounds of screening, which has all runs of the base. */
static const struct mr_trial *longest_screening(const struct mr_tuning *tuning)
{
    const struct mr_trial *longest = &tuning->items[0].screening;

    for (size_t i = 1; i < tuning->count; i++)
        if (tuning->items[i].screening.count > longest->count)
            longest = &tuning->items[i].screening;
    return longest;
}

static void put_table(struct mr_document *doc, const struct mr_tuning *tuning)
{
    static const struct mr_column columns[] = {
        {MR_NAMES, NAME_WIDTH, {""}},
        {MR_FIGURES, RUNS_WIDTH, {"runs"}},
        {MR_FIGURES, MR_SIZE_WIDTH, {"memory"}},
        {MR_FIGURES, CHANGE_WIDTH, {"change"}},
        {MR_FIGURES, CHANGE_WIDTH, {"throughput"}},
        {MR_WORDS, 1, {""}},
    };
    const struct mr_trial *base = longest_screening(tuning);

    mr_buffer_puts(doc->out, "\n");
    for (size_t i = 0; i < tuning->count; i++) {
        const struct mr_candidate *candidate = &tuning->items[i];

        put_environment_line(doc, mr_phrase("%c  ", mr_tuning_letter(tuning, candidate)).text,
                             MR_INK_PLAIN, candidate);
        if (candidate->failure[0])
            mr_doc_indented(doc, MR_INK_WARNING,
                            mr_phrase(" It failed: %s", candidate->failure).text);
    }
    mr_buffer_puts(doc->out, "\n");
    MR_TABLE(doc, columns);
    mr_row(doc, MR_INK_PLAIN);
    MR_CELL(doc, "as it is");
    MR_CELL(doc, mr_phrase("%zu", base->count).text);
    mr_cell_amount(doc, MR_UNIT_BYTES, base->mean.base.memory);
    mr_row_end(doc);
    for (size_t i = 0; i < tuning->count; i++)
        put_candidate(doc, mr_tuning_letter(tuning, &tuning->items[i]), &tuning->items[i]);
}

/* The plot has memory downward, and the change in throughput across. */

struct point {
    char letter;
    double memory;
    struct mr_estimate speed;
};

struct plot {
    struct point points[MR_CANDIDATES_MAX + 1]; /* the largest first */
    size_t count;
    double left, right, limit;
    int width;
};

static void add_point(struct plot *plot, struct point point)
{
    size_t at = plot->count;

    if (!isfinite(point.memory + point.speed.change))
        return;
    for (plot->count++; at > 0 && plot->points[at - 1].memory < point.memory; at--)
        plot->points[at] = plot->points[at - 1];
    plot->points[at] = point;
    plot->left = fmin(plot->left, point.speed.change);
    plot->right = fmax(plot->right, point.speed.change);
    if (isfinite(point.speed.low)) {
        plot->left = fmin(plot->left, fmax(point.speed.low, -PLOT_REACH_MAX));
        plot->right = fmax(plot->right, fmin(point.speed.high, PLOT_REACH_MAX));
    }
}

static int column_of(const struct plot *plot, double change)
{
    const double share = (change - plot->left) / (plot->right - plot->left);

    return (int)lround(fmin(fmax(share, 0), 1) * (plot->width - 1));
}

/* `point` is NULL for an empty row. */
static void put_plot_row(struct mr_document *doc, const struct plot *plot,
                         const struct point *point)
{
    const bool unicode = doc->style.unicode, has_bar = point && isfinite(point->speed.low);

    mr_style_cell(doc->out, &doc->style, MR_INK_FAINT, MR_SIZE_WIDTH,
                  point ? mr_amount(MR_UNIT_BYTES, point->memory).text : "");
    mr_buffer_puts(doc->out, unicode ? " │" : " |");
    for (int x = 0; x < plot->width; x++) {
        if (point && x == column_of(plot, point->speed.change))
            mr_buffer_append(doc->out, &point->letter, 1);
        else if (has_bar && x >= column_of(plot, point->speed.low) &&
                 x <= column_of(plot, point->speed.high))
            mr_buffer_puts(doc->out, unicode ? "─" : "-");
        else
            mr_buffer_puts(doc->out, x == column_of(plot, plot->limit) ? ":" : " ");
    }
    mr_style_end_line(doc->out);
}

static void put_plot_axis(struct mr_document *doc, const struct plot *plot)
{
    const struct mr_phrase left = percent(plot->left), right = percent(plot->right);

    mr_buffer_printf(doc->out, "%*s %s", MR_SIZE_WIDTH, "", doc->style.unicode ? "└" : "+");
    for (int x = 0; x < plot->width; x++)
        mr_buffer_puts(doc->out, doc->style.unicode ? "─" : "-");
    mr_buffer_printf(doc->out, "\n%*s  %s%*s\n", MR_SIZE_WIDTH, "", left.text,
                     plot->width - (int)strlen(left.text), right.text);
    mr_doc_paragraph(doc, MR_INK_FAINT,
                     mr_phrase("Across: the change in throughput, with its interval. \"o\" is the "
                               "command as it is, and the dots are the limit of %s.",
                               percent(plot->limit).text)
                         .text);
}

static void put_plot(struct mr_document *doc, const struct mr_tuning *tuning)
{
    const double base = longest_screening(tuning)->mean.base.memory;
    const double reach = 1.5 * tuning->max_slowdown;
    struct plot plot = {
        .left = -fmin(fmax(reach, 0.01), 1),
        .right = 0.01,
        .limit = -tuning->max_slowdown,
        .width = MR_MAX(MR_MIN(doc->style.columns - MR_SIZE_WIDTH - 2, PLOT_WIDTH_MAX), 16),
    };

    add_point(&plot, (struct point){'o', base, {0, NAN, NAN}});
    for (const struct mr_candidate *at = tuning->items; at < tuning->items + tuning->count; at++) {
        const struct mr_trial *trial =
            at->confirmation.count > 1 ? &at->confirmation : &at->screening;

        if (at->state != MR_CANDIDATE_FAILED)
            add_point(&plot, (struct point){mr_tuning_letter(tuning, at), trial->mean.tuned.memory,
                                            trial->speed});
    }
    if (plot.count < 2)
        return;

    const double top = plot.points[0].memory;

    /* The axis ends at no memory, and a point whose row is taken gets the next. */
    mr_buffer_puts(doc->out, "\n");
    for (size_t i = 0, row = 0; i < plot.count; row++) {
        const bool is_due = (double)row + 0.5 >= (top - plot.points[i].memory) / top * PLOT_ROWS;

        put_plot_row(doc, &plot, is_due || row >= PLOT_ROWS ? &plot.points[i++] : NULL);
    }
    put_plot_axis(doc, &plot);
}

/* The advice */

void mr_tune_put_advice(struct mr_buffer *text, const struct mr_tuning *tuning,
                        const struct mr_candidate *candidate)
{
    const struct mr_trial *trial = &candidate->confirmation;

    mr_buffer_printf(text, "In %zu fresh pairs of runs, %s went from %s to %s, or by %s. ",
                     trial->count, mr_figure_name(&tuning->figure).text,
                     mr_amount(MR_UNIT_BYTES, trial->mean.base.memory).text,
                     mr_amount(MR_UNIT_BYTES, trial->mean.tuned.memory).text,
                     with_interval(trial->memory).text);
    if (tuning->speed == MR_SPEED_NONE)
        mr_buffer_puts(text, "Throughput was not measured.");
    else
        mr_buffer_printf(text, "Throughput changed by %s.", with_interval(trial->speed).text);
    if (candidate->heap_limit != 0)
        mr_buffer_printf(
            text,
            " The heap limit of %s leaves %s of headroom above the live heap. It holds "
            "for this load only: under one that keeps more, the program may run out "
            "of memory.",
            mr_units_size(candidate->heap_limit).text,
            mr_units_size(candidate->heap_limit - candidate->heap_live).text);
    else
        mr_buffer_puts(text, " That holds for this load only.");
}

static void explain_no_advice(struct mr_buffer *text, const struct mr_tuning *tuning)
{
    const struct mr_candidate *nearest = NULL;

    for (const struct mr_candidate *at = tuning->items; at < tuning->items + tuning->count; at++)
        if (at->state == MR_CANDIDATE_UNSETTLED &&
            (!nearest || at->confirmation.speed.low > nearest->confirmation.speed.low))
            nearest = at;
    if (!tuning->complete)
        mr_buffer_puts(text, "the runs ended early.");
    else if (tuning->findings.count == 0)
        mr_buffer_printf(text, "nothing stands out in its %s of memory.",
                         mr_amount(MR_UNIT_BYTES, tuning->first.memory).text);
    else if (tuning->count == 0)
        mr_buffer_puts(text, "no finding has a remedy that is an environment variable.");
    else if (!nearest)
        mr_buffer_puts(text, "no candidate saves memory within the limit on the slowdown.");
    else
        mr_buffer_printf(text,
                         "the runs vary too much to tell. With %c, memory changed by %s and "
                         "throughput by %s. More --max-runs or a longer load would narrow that.",
                         mr_tuning_letter(tuning, nearest),
                         with_interval(nearest->confirmation.memory).text,
                         with_interval(nearest->confirmation.speed).text);
}

void mr_output_tune_text(struct mr_buffer *out, const struct mr_style *style,
                         const struct mr_tuning *tuning)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};
    const struct mr_candidate *best = mr_tuning_recommended(tuning);
    struct mr_document doc = {.out = out, .style = *style};

    mr_style_put(out, style, MR_INK_BOLD, "Tuning: ");
    mr_style_put(out, style, MR_INK_PLAIN, tuning->command);
    mr_style_end_line(out);
    mr_section_findings(&doc, &tuning->findings);
    if (tuning->count > 0) {
        put_table(&doc, tuning);
        put_plot(&doc, tuning);
    }
    mr_doc_warnings(&doc, &tuning->warnings);
    mr_buffer_puts(out, "\n");
    if (best) {
        mr_buffer_printf(&text, "Recommended: %c. ", mr_tuning_letter(tuning, best));
        mr_tune_put_advice(&text, tuning, best);
    } else {
        mr_buffer_puts(&text, "No recommendation: ");
        explain_no_advice(&text, tuning);
    }
    mr_doc_sentences(&doc, MR_INK_PLAIN, &text);
    if (best)
        put_environment_line(&doc, "    ", MR_INK_BOLD, best);
}
