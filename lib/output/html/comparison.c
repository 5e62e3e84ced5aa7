#include "output/html.h"

#include <math.h>
#include <stdio.h>

#include "analyze/headline.h"
#include "base/array.h"
#include "output/difference.h"
#include "output/digest.h"
#include "output/html/page.h"

#define TILES_MAX 5
#define DOTS_MAX 50 /* a side */
#define DOTTED_ROWS_MAX 40

static void put_side(struct mr_buffer *out, const char *side, const struct mr_runs *runs)
{
    mr_buffer_printf(out, "<p class='facts'><b>%s</b> <code>", side);
    if (runs->name)
        mr_web_text(out, runs->name, MR_PAGE_TEXT_MAX);
    mr_buffer_printf(out, "</code> · %s</p>\n", mr_digest_count(runs->count).text);
}

static void put_heading(struct mr_buffer *out, const struct mr_comparison *comparison)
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
    put_side(out, "base", comparison->base);
    put_side(out, "new", comparison->new);
    if (comparison->verdict == MR_INCONCLUSIVE && comparison->more_runs > 0)
        mr_buffer_printf(out, "<p class='facts'>About %s more on each side would.</p>\n",
                         mr_digest_count(comparison->more_runs).text);
}

static void put_tile(struct mr_buffer *out, const struct mr_change *change)
{
    const enum mr_unit unit = mr_figure_unit(&change->figure);

    mr_buffer_printf(out, "<div class='tile %s'><span>", mr_verdict_names[change->verdict]);
    mr_web_text(out, mr_figure_name(&change->figure).text, MR_PAGE_TEXT_MAX);
    mr_buffer_printf(out, "</span><b>%s</b><span>%s · %s</span></div>\n",
                     mr_web_change(change->difference, unit).text,
                     mr_web_percent(change->difference, change->base.mean).text,
                     change->gates ? mr_verdict_names[change->verdict] : "no gate");
}

/* A tree's PSS, then the gates that decided, worst first. A quiet category is not worth a tile. */
static void put_tiles(struct mr_buffer *out, const struct mr_comparison *comparison)
{
    const struct mr_changes *changes = &comparison->changes;
    const struct mr_change *pss = mr_comparison_tree_pss(comparison);
    int count = pss ? 1 : 0;

    mr_buffer_puts(out, "<div class='tiles'>\n");
    if (pss)
        put_tile(out, pss);
    for (int verdict = MR_VERDICT_COUNT - 1; verdict >= 0; verdict--) {
        MR_FOR_EACH(change, changes) {
            if (change != pss && change->gates && (int)change->verdict == verdict &&
                (verdict != MR_UNCHANGED || change->figure.subject != MR_SUBJECT_CATEGORY) &&
                count++ < TILES_MAX)
                put_tile(out, change);
        }
    }
    mr_buffer_puts(out, "</div>\n");
}

static void put_mixes(struct mr_buffer *out, const struct mr_comparison *comparison)
{
    static const char *const names[] = {"base", "new", "grew", "shrank"};
    const enum mr_metric lead = mr_headline_metric_of_sides(comparison->base, comparison->new);
    struct mr_chart_sample mixes[] = {mr_web_mix_of_side(comparison, comparison->base),
                                      mr_web_mix_of_side(comparison, comparison->new),
                                      {0},
                                      {0}};

    if (isnan(mixes[0].total + mixes[1].total))
        return;
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        const double difference = mixes[1].categories[i] - mixes[0].categories[i];
        struct mr_chart_sample *mix = &mixes[difference > 0 ? 2 : 3];

        mix->categories[i] = fabs(difference);
        mix->total += fabs(difference);
    }
    mr_buffer_printf(out, "<section id='mixes'><h2>Mean %s by category</h2><div class='mixes'>\n",
                     mr_web_metric_name(lead));
    for (size_t i = 0; i < MR_COUNT_OF(mixes); i++) {
        mr_buffer_printf(out, "<b>%s</b>", names[i]);
        mr_page_bar(out, &mixes[i], fmax(mixes[0].total, mixes[1].total));
        mr_buffer_printf(out, "<span>%s</span>\n",
                         mr_web_amount(mixes[i].total, MR_UNIT_BYTES).text);
    }
    mr_buffer_puts(out, "</div><p class='keys'>");
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        if (mixes[0].categories[i] + mixes[1].categories[i] > 0) {
            mr_buffer_puts(out, "<span>");
            mr_page_swatch(out, i);
            mr_buffer_printf(out, "%s</span>", mr_categories[i].name);
        }
    }
    mr_buffer_puts(out, "</p></section>\n");
}

static void put_charts(struct mr_buffer *out, const struct mr_comparison *comparison)
{
    MR_CLEANUP(mr_chart_sides_free) struct mr_chart_sides sides = {0};
    const struct mr_page_panel panels[] = {
        {"base", &sides.base, false},
        {"new", &sides.new, false},
        {"difference", &sides.difference, true},
    };
    char note[3 * sizeof(struct mr_phrase)];

    out->failed |= mr_chart_sides_make(&sides, comparison->base, comparison->new) < 0;
    if (!sides.drawn) {
        mr_buffer_puts(out, "<p class='note'>To see both sides over time, compare recordings: "
                            "reports and bench files hold no samples.</p>\n");
        return;
    }
    (void)snprintf(note, sizeof(note),
                   "Base is the mean of %s and new of %s, smoothed, so short peaks are only in "
                   "the table.",
                   mr_digest_count(sides.base.runs).text, mr_digest_count(sides.new.runs).text);
    mr_page_charts(out, panels, MR_COUNT_OF(panels), note);
}

/* How far from zero a row's picture reaches. Sizes share one scale, so that rows compare by eye. */
static double reach_of(const struct mr_change *change)
{
    return fmax(fmax(fabs(change->low), fabs(change->high)),
                fmax(fabs(change->difference), change->threshold));
}

static double percent_of(double value, double reach)
{
    return 50 + 47 * value / reach;
}

static void put_interval(struct mr_buffer *out, const struct mr_change *change, double reach)
{
    mr_buffer_puts(out, "<td class='wide'>");
    if (!(reach > 0) || isnan(change->difference))
        return;
    mr_buffer_printf(out, "<div class='interval %s'>", mr_verdict_names[change->verdict]);
    if (change->threshold > 0)
        mr_buffer_printf(out, "<s style='left:%.1f%%;right:%.1f%%'></s>",
                         percent_of(-change->threshold, reach),
                         percent_of(-change->threshold, reach));
    if (isfinite(change->high - change->low))
        mr_buffer_printf(out, "<u style='left:%.1f%%;right:%.1f%%'></u>",
                         percent_of(change->low, reach), percent_of(-change->high, reach));
    mr_buffer_printf(out, "<i style='left:%.1f%%'></i></div>",
                     percent_of(change->difference, reach));
}

static void put_figure(struct mr_buffer *out, const struct mr_figure *figure)
{
    mr_buffer_puts(out, "\n<tr><th>");
    if (figure->subject == MR_SUBJECT_CATEGORY)
        mr_page_swatch(out, figure->index);
    mr_web_text(out, mr_figure_name(figure).text, MR_PAGE_TEXT_MAX);
}

static void put_changes(struct mr_buffer *out, const struct mr_changes *changes)
{
    double size_reach = 0;

    MR_FOR_EACH(change, changes) {
        if (mr_figure_unit(&change->figure) == MR_UNIT_BYTES)
            size_reach = fmax(size_reach, reach_of(change));
    }
    mr_page_begin_table(out, "changes", "Changes", "figure|base|new|change||interval||verdict");
    MR_FOR_EACH(change, changes) {
        const enum mr_unit unit = mr_figure_unit(&change->figure);
        const char *verdict = mr_verdict_names[change->verdict];

        put_figure(out, &change->figure);
        mr_page_cell(out, change->base.mean, unit);
        mr_page_cell(out, change->new.mean, unit);
        mr_buffer_printf(out, "<td>%s<td class='faint'>%s<td class='faint'>",
                         mr_web_change(change->difference, unit).text,
                         mr_web_percent(change->difference, change->base.mean).text);
        if (isfinite(change->high - change->low))
            mr_buffer_printf(out, "%s to %s", mr_web_change(change->low, unit).text,
                             mr_web_change(change->high, unit).text);
        else
            mr_buffer_puts(out, "–");
        put_interval(out, change, unit == MR_UNIT_BYTES ? size_reach : reach_of(change));
        mr_buffer_printf(out, "<td><span class='%s %s'>%s</span>",
                         change->gates ? "badge" : "aside", verdict, verdict);
    }
    mr_page_end_table(out, "The dot is the change, the line its confidence interval, and the "
                           "shaded band too little to matter. Only verdicts in a badge count "
                           "toward the whole.");
}

static void put_dots(struct mr_buffer *out, const char *side, const struct mr_runs *runs,
                     const struct mr_change *change, double low, double high)
{
    const size_t stride = (runs->count + DOTS_MAX - 1) / DOTS_MAX;

    mr_buffer_printf(out, "<div class='dots %s'><span>%s</span>", side, side);
    for (size_t i = 0; i < runs->count; i += stride) {
        const double value = mr_report_figure(&runs->items[i], &change->figure);

        if (value >= low && value <= high)
            mr_buffer_printf(out, "<i style='left:%.1f%%' title='run %zu: %s'></i>",
                             high > low ? 100 * (value - low) / (high - low) : 50, i + 1,
                             mr_web_amount(value, mr_figure_unit(&change->figure)).text);
    }
    mr_buffer_puts(out, "</div>");
}

/* An interval hides an outlier, or runs that fall in two groups. */
static void put_runs(struct mr_buffer *out, const struct mr_comparison *comparison)
{
    int rows = 0;

    if (comparison->base->count + comparison->new->count <= 2)
        return;
    mr_page_begin_table(out, "runs", "Run by run", "figure|lowest||highest");
    MR_FOR_EACH(change, &comparison->changes) {
        const double low = fmin(change->base.min, change->new.min);
        const double high = fmax(change->base.max, change->new.max);
        const bool quiet =
            change->verdict == MR_UNCHANGED && change->figure.subject == MR_SUBJECT_CATEGORY;

        if (!change->gates || quiet || rows++ >= DOTTED_ROWS_MAX)
            continue;
        put_figure(out, &change->figure);
        mr_page_cell(out, low, mr_figure_unit(&change->figure));
        mr_buffer_puts(out, "<td class='widest'>");
        put_dots(out, "base", comparison->base, change, low, high);
        put_dots(out, "new", comparison->new, change, low, high);
        mr_page_cell(out, high, mr_figure_unit(&change->figure));
    }
    mr_page_end_table(out, NULL);
}

void mr_output_comparison_html(struct mr_buffer *out, const struct mr_style *style,
                               const struct mr_comparison *comparison)
{
    (void)style;
    mr_page_begin_head(out);
    mr_buffer_printf(out, "Comparison: %s", mr_verdict_names[comparison->verdict]);
    mr_page_begin_body(out);
    put_heading(out, comparison);
    put_tiles(out, comparison);
    mr_page_warnings(out, &comparison->warnings);
    put_mixes(out, comparison);
    put_charts(out, comparison);
    put_changes(out, &comparison->changes);
    mr_output_library_changes_html(out, &comparison->libraries);
    put_runs(out, comparison);
    mr_page_end(out);
}
