/* Runs and comparisons in Markdown, for a pull request or a job's summary. */
#include "output/format.h"

#include <string.h>

#include "analyze/compare/runs.h"
#include "base/containers.h"
#include "base/units.h"
#include "output/sections/sections.h"

#define DEVIATION_NOTE " ± is the standard deviation between runs."

static void put_facts(struct mr_buffer *out, const struct mr_runs *runs)
{
    const struct mr_phrase score =
        mr_runs_figure_text(runs, &(struct mr_figure){.subject = MR_SUBJECT_SCORE});
    const struct mr_phrase failure = mr_runs_failure(runs);
    int64_t duration = 0, response = 0;
    bool all_responded = true, is_sum = false;

    MR_FOR_EACH(report, runs) {
        duration += report->duration / (int64_t)runs->count;
        response += report->first_response.time / (int64_t)runs->count;
        all_responded &= report->first_response.seen;
        is_sum |= report->most_processes > 1;
    }
    if (failure.text[0])
        mr_buffer_printf(out, "\n**Failed:** %s.\n", failure.text);
    mr_buffer_printf(out, "\n%s of %s.", mr_count_of(runs->count, "run").text,
                     mr_units_duration(duration).text);
    if (all_responded)
        mr_buffer_printf(out, " First response after %s.", mr_units_duration(response).text);
    if (strcmp(score.text, "-") != 0)
        mr_buffer_printf(out, " Score %s.", score.text);
    if (runs->count > 1)
        mr_buffer_puts(out, DEVIATION_NOTE);
    if (is_sum)
        mr_buffer_puts(out, " `rss` is a sum over processes, and counts shared pages in each.");
    mr_buffer_puts(out, "\n");
}

/* Several runs have this table in place of the sections that only one run can have. */
static void put_extras(struct mr_document *doc, const struct mr_runs *runs)
{
    static const struct mr_column columns[] = {
        {MR_NAMES, 0, {NULL, "Figure"}},
        {MR_FIGURES, 0, {NULL, "Mean of the runs"}},
    };
    int rows = 0;

    for (enum mr_extra i = 0; i < MR_EXTRA_COUNT; i++) {
        const struct mr_spread spread = mr_extra_spread(runs, i);

        if (spread.count == 0)
            continue;
        if (rows++ == 0)
            MR_TABLE(doc, columns);
        mr_row(doc, MR_INK_PLAIN);
        MR_CELL(doc, mr_extra_names[i], .is_name = true);
        MR_CELL(doc, mr_spread_text(MR_UNIT_BYTES, spread).text);
        mr_row_end(doc);
    }
}

static void put_runs(struct mr_document *doc, const struct mr_runs *runs)
{
    MR_CLEANUP(mr_warnings_free) struct mr_warnings warnings = {0};

    mr_runs_merge_warnings(&warnings, runs);
    mr_buffer_puts(doc->out, "### Memory of ");
    mr_markdown_name(doc->out, mr_runs_title(runs).text);
    mr_buffer_puts(doc->out, "\n");
    mr_doc_warnings_at(doc, &warnings, MR_ABOVE_FIGURES);
    put_facts(doc->out, runs);
    mr_section_budgets(doc, runs);
    mr_section_metrics(doc, runs);
    mr_section_categories(doc, runs);
    mr_section_phases(doc, runs);
    if (runs->count == 1) {
        mr_section_processes(doc, runs->items);
        mr_section_details(doc, runs->items);
        mr_section_cgroup(doc, runs->items);
    } else {
        put_extras(doc, runs);
    }
    mr_section_closing(doc, &warnings, mr_runs_findings(runs));
    mr_buffer_puts(doc->out, "\n"); /* What a job appends next must not join our last table. */
}

void mr_output_runs_markdown(struct mr_buffer *out, const struct mr_style *style,
                             const struct mr_runs *runs)
{
    struct mr_document doc = {.out = out, .markup = MR_MARKDOWN};

    (void)style;
    for (struct mr_runs group = {0}; mr_runs_next_group(runs, &group);)
        put_runs(&doc, &group);
}

static void put_side(struct mr_buffer *out, const char *side, const struct mr_runs *runs)
{
    mr_buffer_printf(out, "%s: ", side);
    mr_markdown_name(out, mr_runs_title(runs).text);
    mr_buffer_printf(out, ", %s.", mr_count_of(runs->count, "run").text);
}

void mr_output_comparison_markdown(struct mr_buffer *out, const struct mr_style *style,
                                   const struct mr_comparison *comparison)
{
    struct mr_document doc = {.out = out, .markup = MR_MARKDOWN};
    const struct mr_change *pss = mr_comparison_tree_pss(comparison);

    (void)style;
    mr_buffer_puts(out, "### Memory ");
    mr_markdown_prose(out, mr_verdict_text(comparison).text);
    mr_buffer_puts(out, comparison->passes ? "\n\nPassed. " : "\n\n**Failed.** ");
    if (comparison->cause != MR_CAUSE_UNKNOWN)
        mr_buffer_printf(out, "%s ", mr_cause_text(comparison));
    put_side(out, "Base", comparison->base);
    put_side(out, " New", comparison->new);
    if (comparison->base->count > 1 || comparison->new->count > 1)
        mr_buffer_puts(out, DEVIATION_NOTE);
    mr_buffer_puts(out, "\n");
    if (pss)
        mr_buffer_printf(out, "\n**Mean PSS** went from %s to %s: %s. " MR_SUMMED_FIGURES_NOTE "\n",
                         mr_amount(MR_UNIT_BYTES, pss->base.mean).text,
                         mr_amount(MR_UNIT_BYTES, pss->new.mean).text,
                         mr_difference_text(pss).text);
    mr_section_sequence(&doc, comparison->sequence);
    mr_section_changes(&doc, comparison);
    mr_doc_warnings(&doc, &comparison->warnings);
    mr_buffer_puts(out, "\n");
}
