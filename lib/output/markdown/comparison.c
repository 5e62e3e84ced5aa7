#include <math.h>

#include "base/array.h"
#include "output/comparison.h"
#include "output/difference.h"
#include "output/digest.h"
#include "output/markdown.h"
#include "output/markdown/markup.h"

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
        mr_markdown_begin_row(out, mr_figure_name(&change->figure).text);
        mr_markdown_spread_cell(out, &change->figure, &change->base);
        mr_markdown_spread_cell(out, &change->figure, &change->new);
        mr_buffer_printf(out, " %s | ", mr_digest_difference(change).text);
        mr_markdown_amounts(out, mr_digest_interval(change).text);
        mr_buffer_printf(out, " | %s%s%s%s |\n", stress,
                         isnan(change->difference) ? "unmeasured"
                                                   : mr_verdict_names[change->verdict],
                         stress, change->gates ? "" : " (no gate)");
    }
}

static void put_side(struct mr_buffer *out, const char *side, const struct mr_runs *runs)
{
    mr_buffer_printf(out, "%s: ", side);
    mr_markdown_name(out, mr_digest_name(runs).text);
    mr_buffer_printf(out, ", %s.", mr_digest_count(runs->count).text);
}

void mr_output_comparison_markdown(struct mr_buffer *out, const struct mr_style *style,
                                   const struct mr_comparison *comparison)
{
    const struct mr_change *pss = mr_comparison_tree_pss(comparison);
    size_t folded = 0;

    (void)style;
    mr_buffer_puts(out, "### Memory ");
    mr_markdown_prose(out, mr_digest_verdict(comparison).text);
    mr_buffer_puts(out, comparison->passes ? "\n\nPassed. " : "\n\n**Failed.** ");
    put_side(out, "Base", comparison->base);
    put_side(out, " New", comparison->new);
    if (comparison->base->count > 1 || comparison->new->count > 1)
        mr_buffer_puts(out, " ± is the standard deviation between runs.");
    mr_buffer_puts(out, "\n");
    if (pss)
        mr_buffer_printf(out, "\n**Mean PSS** went from %s to %s: %s. " MR_SUMMED_FIGURES_NOTE "\n",
                         mr_digest_value(&pss->figure, pss->base.mean).text,
                         mr_digest_value(&pss->figure, pss->new.mean).text,
                         mr_digest_difference(pss).text);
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
    mr_markdown_warnings(out, &comparison->warnings);
    mr_buffer_puts(out, "\n");
}
