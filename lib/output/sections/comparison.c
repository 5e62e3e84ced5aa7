/*
 * The tables of a comparison. In text:
 *
 *                           base        new  change        interval  verdict
 * anon_swap.mean       180.1 MiB  190.6 MiB   +5.8%    +1.2% +10.4%  regressed
 */
#include "output/sections/sections.h"

#include <math.h>

#include "base/containers.h"
#include "output/web/web.h"

#define NAME_WIDTH_MIN 19
#define CHANGE_WIDTH 8
#define INTERVAL_WIDTH 16
#define VERDICT_WIDTH 14
#define LISTED_SHARE_MIN 0.01 /* of a tree's PSS, for a category to be listed below it */
#define DOTS_MAX 50           /* a side */
#define DOTTED_ROWS_MAX 40

const enum mr_ink mr_verdict_inks[MR_VERDICT_COUNT] = {
    [MR_UNCHANGED] = MR_INK_PLAIN,
    [MR_IMPROVED] = MR_INK_GOOD,
    [MR_INCONCLUSIVE] = MR_INK_WARNING,
    [MR_REGRESSED] = MR_INK_BAD,
};

/* A narrow terminal loses the interval, then the two sides. */
static void begin_changes(struct mr_document *doc, const struct mr_changes *changes)
{
    int room = doc->style.columns - NAME_WIDTH_MIN - CHANGE_WIDTH - VERDICT_WIDTH, widest = 0;
    bool has_interval = false;

    MR_FOR_EACH(change, changes) {
        has_interval |= !isnan(change->low);
        widest = MR_MAX(widest, mr_style_width(mr_figure_name(&change->figure).text));
    }

    const int side = mr_table_fit(&room, 2 * MR_SIZE_WIDTH) / 2;
    const int interval = has_interval ? mr_table_fit(&room, INTERVAL_WIDTH) : 0;
    const int name = MR_MAX(MR_MIN(widest, NAME_WIDTH_MIN + room), NAME_WIDTH_MIN);
    const struct mr_column columns[] = {
        {MR_NAMES, name, {"", "Figure", "figure"}},
        {MR_FIGURES, side, {"base", "Base", "base"}},
        {MR_FIGURES, side, {"new", "New", "new"}},
        {MR_FIGURES, CHANGE_WIDTH, {"change", "Change", "change"}},
        {MR_FIGURES, 0, {NULL, NULL, ""}},
        {MR_FIGURES, interval, {"interval", "Interval", "interval"}},
        {MR_PICTURE, 0, {NULL, NULL, ""}},
        {MR_WORDS, 0, {"verdict", "Verdict", "verdict"}},
    };

    MR_TABLE(doc, columns);
}

static void begin_figure_row(struct mr_document *doc, enum mr_ink ink,
                             const struct mr_figure *figure)
{
    const bool is_category = figure->subject == MR_SUBJECT_CATEGORY;

    mr_row(doc, ink);
    mr_cell_put(doc,
                (struct mr_cell){.text = mr_figure_name(figure).text,
                                 .is_name = true,
                                 .swatch = is_category ? &mr_categories[figure->index] : NULL});
}

/* Text */

static void put_sides_text(struct mr_document *doc, enum mr_unit unit, double base, double new,
                           double difference)
{
    mr_cell_amount(doc, unit, base);
    mr_cell_amount(doc, unit, new);
    mr_cell(doc, base == 0 && difference > 0 ? "new" : mr_percent_change(difference, base).text);
}

static void put_change_text(struct mr_document *doc, enum mr_ink ink,
                            const struct mr_change *change)
{
    const double base = change->base.mean;
    const char *verdict =
        isnan(change->difference) ? "unmeasured" : mr_verdict_names[change->verdict];

    begin_figure_row(doc, ink, &change->figure);
    put_sides_text(doc, mr_figure_unit(&change->figure), base, change->new.mean,
                   change->difference);
    mr_row_skip(doc, 1);
    if (isnan(change->low) || base == 0)
        mr_cell(doc, "-");
    else
        mr_cell(doc, mr_phrase("%s %s", mr_percent_change(change->low, base).text,
                               mr_percent_change(change->high, base).text)
                         .text);
    mr_row_skip(doc, 1);
    doc->ink = change->gates ? mr_verdict_inks[change->verdict] : MR_INK_FAINT;
    if (change->gates)
        mr_cell(doc, verdict);
    else if (change->verdict != MR_INCONCLUSIVE || isnan(change->difference))
        mr_cell(doc, mr_phrase("(%s)", verdict).text);
    mr_row_end(doc);
}

/* A tree's PSS has its categories below it. They are no gates, and get no verdict. */
static void put_tree_text(struct mr_document *doc, const struct mr_comparison *comparison,
                          const struct mr_change *pss)
{
    put_change_text(doc, MR_INK_BOLD, pss);
    MR_FOR_EACH(change, &comparison->changes) {
        if (change->figure.subject != MR_SUBJECT_CATEGORY || change->figure.phase[0] ||
            change->figure.statistic != MR_MEAN || isnan(change->difference))
            continue;

        const enum mr_category category = (enum mr_category)change->figure.index;
        const double base = mr_runs_category_pss(comparison->base, category).mean;
        const double new = mr_runs_category_pss(comparison->new, category).mean;

        if (fmax(base, new) >= LISTED_SHARE_MIN * pss->new.mean) {
            mr_row(doc, MR_INK_PLAIN);
            mr_cell_put(doc, (struct mr_cell){.text = mr_categories[category].name, .indent = 2});
            put_sides_text(doc, MR_UNIT_BYTES, base, new, new - base);
            mr_row_end(doc);
        }
    }
    mr_buffer_puts(doc->out, "\n");
    mr_doc_paragraph(doc, MR_INK_FAINT, NULL, MR_SUMMED_FIGURES_NOTE);
}

static void put_changes_text(struct mr_document *doc, const struct mr_comparison *comparison)
{
    const struct mr_change *pss = mr_comparison_tree_pss(comparison);

    begin_changes(doc, &comparison->changes);
    if (pss)
        put_tree_text(doc, comparison, pss);
    MR_FOR_EACH(change, &comparison->changes) {
        if (change > comparison->changes.items &&
            change->figure.subject != change[-1].figure.subject)
            mr_buffer_puts(doc->out, "\n");
        if (change != pss)
            put_change_text(doc, change->gates ? MR_INK_PLAIN : MR_INK_FAINT, change);
    }
}

/* Markdown */

static void put_verdict(struct mr_document *doc, const struct mr_change *change)
{
    mr_cell_put(doc, (struct mr_cell){
                         .text = isnan(change->difference) ? "unmeasured"
                                                           : mr_verdict_names[change->verdict],
                         .ink = change->gates ? mr_verdict_inks[change->verdict] : MR_INK_FAINT,
                         .is_bold = change->gates && change->verdict == MR_REGRESSED,
                         .is_badge = change->gates,
                         .note = change->gates || doc->markup == MR_HTML ? NULL : "no gate",
                     });
}

/* Two of the '*' in "GiB*s" would make emphasis. */
static void put_without_emphasis(struct mr_document *doc, struct mr_phrase amounts)
{
    char escaped[2 * sizeof(amounts.text)], *end = escaped;

    for (const char *at = amounts.text; *at; at++) {
        if (*at == '*')
            *end++ = '\\';
        *end++ = *at;
    }
    *end = '\0';
    mr_cell(doc, escaped);
}

/* The others are folded away, to keep a pull request's comment short. */
static bool is_in_sight(const struct mr_change *change)
{
    if (change->figure.subject != MR_SUBJECT_CATEGORY)
        return change->gates || change->figure.subject == MR_SUBJECT_SCORE;
    return change->verdict == MR_REGRESSED || change->verdict == MR_IMPROVED;
}

static void put_changes_markdown(struct mr_document *doc, const struct mr_changes *changes,
                                 bool in_sight)
{
    size_t rows = 0;

    MR_FOR_EACH(change, changes) {
        const enum mr_unit unit = mr_figure_unit(&change->figure);

        if (is_in_sight(change) != in_sight)
            continue;
        if (rows++ == 0) {
            mr_buffer_puts(doc->out,
                           in_sight ? "" : "\n<details><summary>Other figures</summary>\n");
            begin_changes(doc, changes);
        }
        begin_figure_row(doc, MR_INK_PLAIN, &change->figure);
        put_without_emphasis(doc, mr_spread_text(unit, change->base));
        put_without_emphasis(doc, mr_spread_text(unit, change->new));
        mr_cell(doc, mr_difference_text(change).text);
        mr_row_skip(doc, 1);
        put_without_emphasis(doc, mr_interval_text(change));
        mr_row_skip(doc, 1);
        put_verdict(doc, change);
        mr_row_end(doc);
    }
    if (rows > 0 && !in_sight)
        mr_buffer_puts(doc->out, "\n</details>\n");
}

/* HTML */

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

static void draw_interval(struct mr_buffer *out, const struct mr_change *change, double reach)
{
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

static void put_changes_html(struct mr_document *doc, const struct mr_changes *changes)
{
    double size_reach = 0;

    MR_FOR_EACH(change, changes)
        if (mr_figure_unit(&change->figure) == MR_UNIT_BYTES)
            size_reach = fmax(size_reach, reach_of(change));
    begin_changes(doc, changes);
    MR_FOR_EACH(change, changes) {
        const enum mr_unit unit = mr_figure_unit(&change->figure);
        const double reach = unit == MR_UNIT_BYTES ? size_reach : reach_of(change);
        const struct mr_phrase percent = mr_percent_change(change->difference, change->base.mean);

        begin_figure_row(doc, MR_INK_PLAIN, &change->figure);
        mr_cell_amount(doc, unit, change->base.mean);
        mr_cell_amount(doc, unit, change->new.mean);
        mr_cell(doc, mr_signed_amount(unit, change->difference).text);
        mr_cell_put(doc, (struct mr_cell){.text = percent.text, .ink = MR_INK_FAINT});
        mr_cell_put(doc,
                    (struct mr_cell){.text = mr_interval_text(change).text, .ink = MR_INK_FAINT});
        if (mr_cell(doc, "") && reach > 0 && !isnan(change->difference))
            draw_interval(doc->out, change, reach);
        put_verdict(doc, change);
        mr_row_end(doc);
    }
}

void mr_section_changes(struct mr_document *doc, const struct mr_comparison *comparison)
{
    const struct mr_changes *changes = &comparison->changes;

    if (changes->count > 0) {
        mr_doc_section(doc, "changes", "Changes");
        if (doc->markup == MR_TEXT)
            put_changes_text(doc, comparison);
        else if (doc->markup == MR_MARKDOWN)
            put_changes_markdown(doc, changes, true);
        else
            put_changes_html(doc, changes);
        mr_doc_end_section(doc, "The dot is the change, the line its confidence interval, and the "
                                "shaded band too little to matter. Only verdicts in a badge count "
                                "toward the whole.");
    }
    mr_section_library_changes(doc, &comparison->libraries);
    if (doc->markup == MR_MARKDOWN)
        put_changes_markdown(doc, changes, false);
}

static void draw_dots(struct mr_buffer *out, const char *side, const struct mr_runs *runs,
                      const struct mr_figure *figure, double low, double high)
{
    const size_t stride = (runs->count + DOTS_MAX - 1) / DOTS_MAX;

    mr_buffer_printf(out, "<div class='dots %s'><span>%s</span>", side, side);
    for (size_t i = 0; i < runs->count; i += stride) {
        const double value = mr_report_figure(&runs->items[i], figure);

        if (value >= low && value <= high)
            mr_buffer_printf(out, "<i style='left:%.1f%%' title='run %zu: %s'></i>",
                             high > low ? 100 * (value - low) / (high - low) : 50, i + 1,
                             mr_web_amount(mr_figure_unit(figure), value).text);
    }
    mr_buffer_puts(out, "</div>");
}

/* An interval hides an outlier, or runs that fall in two groups. */
void mr_section_runs(struct mr_document *doc, const struct mr_comparison *comparison)
{
    static const struct mr_column columns[] = {
        {MR_NAMES, 0, {NULL, NULL, "figure"}},
        {MR_FIGURES, 0, {NULL, NULL, "lowest"}},
        {MR_PICTURE, 0, {NULL, NULL, ""}},
        {MR_FIGURES, 0, {NULL, NULL, "highest"}},
    };
    int rows = 0;

    if (comparison->base->count + comparison->new->count <= 2)
        return;
    mr_doc_section(doc, "runs", "Run by run");
    MR_TABLE(doc, columns);
    MR_FOR_EACH(change, &comparison->changes) {
        const struct mr_figure *figure = &change->figure;
        const double low = fmin(change->base.min, change->new.min);
        const double high = fmax(change->base.max, change->new.max);
        const bool quiet =
            change->verdict == MR_UNCHANGED && figure->subject == MR_SUBJECT_CATEGORY;

        if (!change->gates || quiet || rows++ >= DOTTED_ROWS_MAX)
            continue;
        begin_figure_row(doc, MR_INK_PLAIN, figure);
        mr_cell_amount(doc, mr_figure_unit(figure), low);
        if (mr_cell_put(doc, (struct mr_cell){.text = "", .css_class = "widest"})) {
            draw_dots(doc->out, "base", comparison->base, figure, low, high);
            draw_dots(doc->out, "new", comparison->new, figure, low, high);
        }
        mr_cell_amount(doc, mr_figure_unit(figure), high);
        mr_row_end(doc);
    }
    mr_doc_end_section(doc, NULL);
}
