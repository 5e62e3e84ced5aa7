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
#define LISTED_SHARE_MIN 0.01   /* of a tree's PSS, for a category to be listed below it */
#define SMALL_FIGURE_SHARE 0.25 /* a figure is small if its threshold is more of it than this */
#define DOTS_MAX 50             /* for each side */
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
    MR_CELL(doc, mr_figure_name(figure).text, .is_name = true,
            .swatch = is_category ? &mr_categories[figure->index] : NULL);
}

/* Returns how far from zero a row's picture must reach to hold its interval and its threshold. */
static double scale_of(const struct mr_change *change)
{
    return fmax(fmax(fabs(change->low), fabs(change->high)),
                fmax(fabs(change->difference), change->threshold));
}

static double position_percent(double value, double scale)
{
    return 50 + 47 * value / scale;
}

static void draw_interval(struct mr_buffer *out, const struct mr_change *change, double scale)
{
    mr_buffer_printf(out, "<div class='interval %s'>", mr_verdict_names[change->verdict]);
    if (change->threshold > 0)
        mr_buffer_printf(out, "<s style='left:%.1f%%;right:%.1f%%'></s>",
                         position_percent(-change->threshold, scale),
                         position_percent(-change->threshold, scale));
    if (isfinite(change->high - change->low))
        mr_buffer_printf(out, "<u style='left:%.1f%%;right:%.1f%%'></u>",
                         position_percent(change->low, scale),
                         position_percent(-change->high, scale));
    mr_buffer_printf(out, "<i style='left:%.1f%%'></i></div>",
                     position_percent(change->difference, scale));
}

/* Percentages of a size near the threshold would make a narrow interval look wide. */
static struct mr_phrase short_interval(const struct mr_change *change)
{
    if (isnan(change->low) || change->base.mean == 0)
        return mr_phrase("-");
    if (mr_figure_unit(&change->figure) == MR_UNIT_BYTES &&
        change->threshold > SMALL_FIGURE_SHARE * change->base.mean)
        return mr_phrase("+/-%s", mr_amount(MR_UNIT_BYTES, change->high - change->difference).text);
    return mr_phrase("%s %s", mr_percent_change(change->low, change->base.mean).text,
                     mr_percent_change(change->high, change->base.mean).text);
}

/* For a figure that is no gate, text puts the verdict in brackets, or omits an inconclusive one. */
static void put_verdict(struct mr_document *doc, const struct mr_change *change)
{
    const bool measured = !isnan(change->difference);
    struct mr_phrase verdict =
        mr_phrase("%s", measured ? mr_verdict_names[change->verdict] : "unmeasured");

    if (doc->markup == MR_TEXT && !change->gates)
        verdict = measured && change->verdict == MR_INCONCLUSIVE ? (struct mr_phrase){""}
                                                                 : mr_phrase("(%s)", verdict.text);
    doc->ink = MR_INK_PLAIN;
    MR_CELL(doc, verdict.text,
            .ink = change->gates ? mr_verdict_inks[change->verdict] : MR_INK_FAINT,
            .is_bold = change->gates && change->verdict == MR_REGRESSED, .is_badge = change->gates,
            .note = change->gates || doc->markup == MR_HTML ? NULL : "no gate");
}

/* Only HTML draws the interval, on a scale from -`scale` to `scale`. */
static void put_change(struct mr_document *doc, enum mr_ink ink, const struct mr_change *change,
                       double scale)
{
    const enum mr_unit unit = mr_figure_unit(&change->figure);
    const struct mr_spread sides[] = {change->base, change->new};
    const struct mr_phrase interval =
        doc->markup == MR_TEXT ? short_interval(change) : mr_interval_text(change);

    begin_figure_row(doc, ink, &change->figure);
    for (size_t i = 0; i < MR_COUNT_OF(sides); i++)
        MR_CELL(doc, (doc->markup == MR_MARKDOWN ? mr_spread_text(unit, sides[i])
                                                 : mr_amount(unit, sides[i].mean))
                         .text);
    MR_CELL(doc, mr_doc_pick(doc, mr_percent_or_new(change->difference, change->base.mean).text,
                             mr_difference_text(change).text,
                             mr_signed_amount(unit, change->difference).text));
    MR_CELL(doc, mr_percent_change(change->difference, change->base.mean).text,
            .ink = MR_INK_FAINT);
    MR_CELL(doc, interval.text, .ink = doc->markup == MR_HTML ? MR_INK_FAINT : ink);
    if (MR_CELL(doc, "") && scale > 0 && !isnan(change->difference))
        draw_interval(doc->out, change, scale);
    put_verdict(doc, change);
    mr_row_end(doc);
}

/* A tree's PSS has its categories below it. They are no gates, and get no verdict. */
static void put_tree_text(struct mr_document *doc, const struct mr_comparison *comparison,
                          const struct mr_change *pss)
{
    put_change(doc, MR_INK_BOLD, pss, 0);
    MR_FOR_EACH(change, &comparison->changes) {
        if (change->figure.subject != MR_SUBJECT_CATEGORY || change->figure.phase[0] ||
            change->figure.statistic != MR_MEAN || isnan(change->difference))
            continue;

        const enum mr_category category = (enum mr_category)change->figure.index;
        const double base = mr_runs_category_pss(comparison->base, category).mean;
        const double new = mr_runs_category_pss(comparison->new, category).mean;

        if (fmax(base, new) >= LISTED_SHARE_MIN * pss->new.mean) {
            mr_row(doc, MR_INK_PLAIN);
            MR_CELL(doc, mr_categories[category].name, .indent = 2);
            mr_cell_amount(doc, MR_UNIT_BYTES, base);
            mr_cell_amount(doc, MR_UNIT_BYTES, new);
            MR_CELL(doc, mr_percent_or_new(new - base, base).text);
            mr_row_end(doc);
        }
    }
    mr_buffer_puts(doc->out, "\n");
    mr_doc_paragraph(doc, MR_INK_FAINT, MR_SUMMED_FIGURES_NOTE);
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
            put_change(doc, change->gates ? MR_INK_PLAIN : MR_INK_FAINT, change, 0);
    }
}

/* Markdown folds the other figures away, to keep a pull request's comment short. */
static bool is_main_figure(const struct mr_change *change)
{
    if (change->figure.subject != MR_SUBJECT_CATEGORY)
        return change->gates || change->figure.subject == MR_SUBJECT_SCORE;
    return change->verdict == MR_REGRESSED || change->verdict == MR_IMPROVED;
}

static void put_changes_markdown(struct mr_document *doc, const struct mr_changes *changes,
                                 bool main_figures)
{
    size_t rows = 0;

    MR_FOR_EACH(change, changes) {
        if (is_main_figure(change) != main_figures)
            continue;
        if (rows++ == 0) {
            mr_buffer_puts(doc->out,
                           main_figures ? "" : "\n<details><summary>Other figures</summary>\n");
            begin_changes(doc, changes);
        }
        put_change(doc, MR_INK_PLAIN, change, 0);
    }
    if (rows > 0 && !main_figures)
        mr_buffer_puts(doc->out, "\n</details>\n");
}

/* The pictures of all sizes share one scale, so that their rows can be compared by eye. */
static void put_changes_html(struct mr_document *doc, const struct mr_changes *changes)
{
    double size_scale = 0;

    MR_FOR_EACH(change, changes)
        if (mr_figure_unit(&change->figure) == MR_UNIT_BYTES)
            size_scale = fmax(size_scale, scale_of(change));
    begin_changes(doc, changes);
    MR_FOR_EACH(change, changes)
        put_change(doc, MR_INK_PLAIN, change,
                   mr_figure_unit(&change->figure) == MR_UNIT_BYTES ? size_scale
                                                                    : scale_of(change));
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
    mr_section_first_response(doc, comparison);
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

/* The dots show what an interval hides: an outlier, or runs that fall into two groups. */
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
        const bool is_unchanged_category =
            change->verdict == MR_UNCHANGED && figure->subject == MR_SUBJECT_CATEGORY;

        if (!change->gates || is_unchanged_category || rows++ >= DOTTED_ROWS_MAX)
            continue;
        begin_figure_row(doc, MR_INK_PLAIN, figure);
        mr_cell_amount(doc, mr_figure_unit(figure), low);
        if (MR_CELL(doc, "", .css_class = "widest")) {
            draw_dots(doc->out, "base", comparison->base, figure, low, high);
            draw_dots(doc->out, "new", comparison->new, figure, low, high);
        }
        mr_cell_amount(doc, mr_figure_unit(figure), high);
        mr_row_end(doc);
    }
    mr_doc_end_section(doc, NULL);
}
