/*
 *                           base        new  change        interval  verdict
 * anon_swap.mean       180.1 MiB  190.6 MiB   +5.8%    +1.2% +10.4%  regressed
 *
 * Verdict: regressed: anon_swap.mean +10.5 MiB, malloc_arenas.mean +10.2 MiB.
 */
#include <math.h>
#include <stdio.h>

#include "base/array.h"
#include "output/amount.h"
#include "output/cells.h"
#include "output/comparison.h"
#include "output/difference.h"

#define LISTED_SHARE_MIN 0.01 /* of a tree's PSS, for a category to be listed below it */

enum {
    NAME_COLUMNS = 19,
    CHANGE_COLUMNS = 8,
    INTERVAL_COLUMNS = 16,
    VERDICT_COLUMNS = 14
};

struct table {
    struct mr_buffer *out;
    const struct mr_style *style;
    int name_columns;
    bool sides, interval;
};

static const enum mr_ink inks[MR_VERDICT_COUNT] = {
    [MR_UNCHANGED] = MR_INK_PLAIN,
    [MR_IMPROVED] = MR_INK_GOOD,
    [MR_INCONCLUSIVE] = MR_INK_WARNING,
    [MR_REGRESSED] = MR_INK_BAD,
};

static void put_side(struct mr_buffer *out, const struct mr_style *style, const char *title,
                     const struct mr_runs *runs)
{
    char count[32];
    const char *name = runs->name ? runs->name : "";
    const int length =
        snprintf(count, sizeof(count), "  %zu run%s", runs->count, runs->count == 1 ? "" : "s");
    const int room = MR_MAX(style->columns - 6 - length, 8);

    mr_style_cell(out, style, MR_INK_FAINT, -6, title);
    mr_style_cell(out, style, MR_INK_PLAIN, -MR_MIN(mr_style_width(name), room), name);
    mr_style_put(out, style, MR_INK_FAINT, count);
    mr_style_end_line(out);
}

static void list_gates(struct mr_buffer *text, const struct mr_comparison *comparison)
{
    const char *separator = ": ";

    MR_FOR_EACH(change, &comparison->changes) {
        if (change->gates && change->verdict == comparison->verdict) {
            mr_buffer_printf(
                text, "%s%s %s", separator, mr_figure_name(&change->figure).text,
                mr_amount(mr_figure_unit(&change->figure), change->difference, true).text);
            separator = ", ";
        }
    }
}

/* When the total has grown by many small parts, the largest still says where to look. */
static void name_category(struct mr_buffer *text, const struct mr_comparison *comparison)
{
    const struct mr_change *largest = NULL;

    MR_FOR_EACH(change, &comparison->changes) {
        if (change->figure.subject != MR_SUBJECT_CATEGORY || !(change->difference > 0))
            continue;
        if (change->gates && change->verdict == MR_REGRESSED)
            return;
        largest = largest ? largest : change;
    }
    if (largest)
        mr_buffer_printf(text, " The category that grew most is %s.",
                         mr_categories[largest->figure.index].name);
}

static void put_verdict(struct mr_buffer *out, const struct mr_style *style,
                        const struct mr_comparison *comparison)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};

    mr_buffer_printf(&text, "Verdict: %s", mr_verdict_names[comparison->verdict]);
    if (comparison->verdict == MR_REGRESSED || comparison->verdict == MR_IMPROVED)
        list_gates(&text, comparison);
    mr_buffer_puts(&text, ".");
    if (comparison->verdict == MR_REGRESSED)
        name_category(&text, comparison);
    if (comparison->more_runs > 0)
        mr_buffer_printf(
            &text,
            " The noise is too great to tell: about %zu more run%s per side would settle it.",
            comparison->more_runs, comparison->more_runs == 1 ? "" : "s");
    if (comparison->unmeasured)
        mr_buffer_puts(&text, " A gate was not measured, so the comparison does not pass.");
    else if (!comparison->passes && comparison->verdict != MR_REGRESSED)
        mr_buffer_puts(&text, " The comparison does not pass.");
    mr_buffer_puts(out, "\n");
    mr_style_wrap(out, style,
                  comparison->verdict == MR_UNCHANGED ? MR_INK_BOLD : inks[comparison->verdict], 0,
                  mr_buffer_text(&text));
    out->failed |= text.failed;
}

static struct table plan_table(struct mr_buffer *out, const struct mr_style *style,
                               const struct mr_comparison *comparison)
{
    struct table table = {.out = out, .style = style, .name_columns = NAME_COLUMNS};
    int room = style->columns - NAME_COLUMNS - CHANGE_COLUMNS - VERDICT_COLUMNS;
    bool has_interval = false;
    int widest = 0;

    MR_FOR_EACH(change, &comparison->changes) {
        has_interval |= !isnan(change->low);
        widest = MR_MAX(widest, mr_style_width(mr_figure_name(&change->figure).text));
    }
    table.sides = room >= 2 * MR_SIZE_COLUMNS;
    room -= table.sides ? 2 * MR_SIZE_COLUMNS : 0;
    table.interval = has_interval && room >= INTERVAL_COLUMNS;
    room -= table.interval ? INTERVAL_COLUMNS : 0;
    table.name_columns += MR_MAX(MR_MIN(widest - NAME_COLUMNS, room), 0);
    return table;
}

static void put_row(const struct table *table, enum mr_ink ink, const char *const cells[5],
                    enum mr_ink verdict_ink, const char *verdict)
{
    const int widths[] = {-table->name_columns, table->sides ? MR_SIZE_COLUMNS : 0,
                          table->sides ? MR_SIZE_COLUMNS : 0, CHANGE_COLUMNS,
                          table->interval ? INTERVAL_COLUMNS : 0};

    for (size_t i = 0; i < MR_COUNT_OF(widths); i++) {
        /* A number is never cut: it pushes the row along. */
        if (widths[i] != 0)
            mr_style_cell(table->out, table->style, ink,
                          i == 0 ? widths[i] : MR_MAX(widths[i], mr_style_width(cells[i]) + 1),
                          cells[i]);
    }
    mr_buffer_puts(table->out, "  ");
    mr_style_put(table->out, table->style, verdict_ink, verdict);
    mr_style_end_line(table->out);
}

static void put_change(const struct table *table, const struct mr_change *change, enum mr_ink ink)
{
    const enum mr_unit unit = mr_figure_unit(&change->figure);
    const struct mr_figure_name name = mr_figure_name(&change->figure);
    const struct mr_amount base = mr_amount(unit, change->base.mean, false),
                           new = mr_amount(unit, change->new.mean, false);
    const struct mr_amount share = mr_amount_share(change->difference, change->base.mean);
    char interval[2 * sizeof(share.text) + 4] = "-", verdict[32];

    if (!isnan(change->low) && change->base.mean != 0)
        snprintf(interval, sizeof(interval), "%s %s",
                 mr_amount_share(change->low, change->base.mean).text,
                 mr_amount_share(change->high, change->base.mean).text);
    snprintf(verdict, sizeof(verdict), change->gates ? "%s" : "(%s)",
             isnan(change->difference) ? "unmeasured" : mr_verdict_names[change->verdict]);

    const char *const cells[] = {
        name.text, base.text, new.text,
        change->base.mean == 0 && change->difference > 0 ? "new" : share.text, interval};
    put_row(table, ink, cells, change->gates ? inks[change->verdict] : MR_INK_FAINT,
            change->gates || change->verdict != MR_INCONCLUSIVE || isnan(change->difference)
                ? verdict
                : "");
}

/* A tree's PSS, with its categories below it. They are no gates, and get no verdict. */
static void put_tree(const struct table *table, const struct mr_comparison *comparison,
                     const struct mr_change *pss)
{
    put_change(table, pss, MR_INK_BOLD);
    MR_FOR_EACH(change, &comparison->changes) {
        if (change->figure.subject != MR_SUBJECT_CATEGORY || change->figure.phase[0] ||
            change->figure.statistic != MR_MEAN || isnan(change->difference))
            continue;

        const enum mr_category category = (enum mr_category)change->figure.index;
        const double before = mr_runs_category_pss(comparison->base, category).mean;
        const double after = mr_runs_category_pss(comparison->new, category).mean;
        const struct mr_amount base = mr_amount(MR_UNIT_BYTES, before, false),
                               new = mr_amount(MR_UNIT_BYTES, after, false),
                               share = mr_amount_share(after - before, before);
        char name[48];

        (void)snprintf(name, sizeof(name), "  %s", mr_categories[change->figure.index].name);
        if (fmax(before, after) >= LISTED_SHARE_MIN * pss->new.mean)
            put_row(table, MR_INK_PLAIN,
                    (const char *const[]){name, base.text, new.text,
                                          before == 0 && after > 0 ? "new" : share.text, ""},
                    MR_INK_PLAIN, "");
    }
    mr_buffer_puts(table->out, "\n");
    mr_style_wrap(table->out, table->style, MR_INK_FAINT, 0, MR_SUMMED_FIGURES_NOTE);
}

void mr_output_comparison_text(struct mr_buffer *out, const struct mr_style *style,
                               const struct mr_comparison *comparison)
{
    static const char *const heading[] = {"", "base", "new", "change", "interval"};
    const struct table table = plan_table(out, style, comparison);
    const struct mr_change *pss = mr_comparison_tree_pss(comparison);

    put_side(out, style, "base", comparison->base);
    put_side(out, style, "new", comparison->new);
    if (comparison->changes.count > 0) {
        mr_buffer_puts(out, "\n");
        put_row(&table, MR_INK_FAINT, heading, MR_INK_FAINT, "verdict");
    }
    if (pss)
        put_tree(&table, comparison, pss);
    MR_FOR_EACH(change, &comparison->changes) {
        if (change > comparison->changes.items &&
            change->figure.subject != change[-1].figure.subject)
            mr_buffer_puts(out, "\n");
        if (change != pss)
            put_change(&table, change, change->gates ? MR_INK_PLAIN : MR_INK_FAINT);
    }
    mr_output_library_changes_text(out, style, &comparison->libraries);
    put_verdict(out, style, comparison);
    mr_style_warnings(out, style, &comparison->warnings);
}
