/*
 * A report, a comparison and a difference as text. A report is one screen, and begins:
 *
 * java -jar api.jar  pid 42 · hotspot · 1m00s
 * Mean RSS 344.2 MiB · area 20.2 GiB·s · steady growth +1.2 MiB/s
 */
#include "output/format.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "analyze/compare/runs.h"
#include "base/containers.h"
#include "base/units.h"
#include "output/sections/sections.h"

#define SIDE_WIDTH 6 /* of "base" and "new" */

static void put_title(struct mr_document *doc, const struct mr_report *report)
{
    const struct mr_target *target = &report->target;
    const struct mr_units_text duration = mr_units_duration(report->duration);
    const bool has_no_process = target->pid == 0 && report->start.cgroup.is_target;

    mr_style_title(doc->out, &doc->style, target,
                   has_no_process ? mr_phrase("A cgroup, for %s", duration.text).text
                                  : duration.text);
    if (report->outcome != MR_OUTCOME_COMMAND_FAILED)
        return;

    const struct mr_phrase failure =
        target->signal > 0 ? mr_phrase("The command was killed by signal %d (%s).", target->signal,
                                       strsignal(target->signal))
                           : mr_phrase("The command failed with status %d.", target->exit_code);

    mr_doc_paragraph(doc, MR_INK_BAD, failure.text);
}

/* Formats an area or a rate as a size. Either may be too large for a uint64_t. */
static struct mr_units_text magnitude(double value)
{
    return mr_units_size((uint64_t)fmin(fabs(value), 0x1p63));
}

static void put_headline(struct mr_document *doc, const struct mr_report *report)
{
    const struct mr_footprint *footprint = &report->footprint;
    const struct mr_stats *headline = &footprint->metrics[mr_headline_metric(report)];
    const double growth = mr_headline_growth(report);

    mr_doc_fact(doc, mr_phrase("Mean %s", mr_headline_name(report)).text,
                mr_units_size(headline->mean).text);
    mr_doc_fact(
        doc, "area",
        mr_phrase("%s%ss", magnitude(headline->area).text, doc->style.unicode ? "·" : "*").text);
    if (!isnan(growth))
        mr_doc_fact(doc, "steady growth", mr_phrase("+%s/s", magnitude(growth).text).text);
    for (enum mr_metric i = 0; i < MR_METRIC_COUNT; i++)
        if (mr_metric_adds_to_headline(footprint, i))
            mr_doc_size_fact(doc, mr_phrase("plus %s", mr_metrics[i].name).text,
                             footprint->metrics[i].mean);
    mr_doc_end_facts(doc);
}

/* The first response and the score follow the phases directly. */
static void put_load_facts(struct mr_document *doc, const struct mr_report *report)
{
    const struct mr_first_response *response = &report->first_response;

    if (!response->seen && !report->has_score)
        return;
    if (report->phases.count == 0)
        mr_buffer_puts(doc->out, "\n");
    if (response->seen) {
        mr_doc_fact(doc, "First response", mr_units_duration(response->time).text);
        mr_doc_size_fact(doc, report->most_processes > 1 ? "summed RSS then" : "RSS then",
                         response->metrics[MR_RSS]);
        for (enum mr_metric i = 0; i < MR_METRIC_COUNT; i++)
            if (mr_metric_adds_to_headline(&report->footprint, i))
                mr_doc_size_fact(doc, mr_phrase("plus %s", mr_metrics[i].name).text,
                                 response->metrics[i]);
    }
    if (report->has_score)
        mr_doc_fact(doc, response->seen ? "score" : "Score",
                    mr_phrase("%.10g", report->score).text);
    mr_doc_end_facts(doc);
}

static void put_sample_counts(struct mr_document *doc, const struct mr_report *report)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};
    const struct mr_recorder_report *recorder = &report->recorder;

    mr_buffer_puts(doc->out, "\n");
    if (report->most_processes > 1)
        mr_doc_paragraph(doc, MR_INK_PLAIN, mr_tree_note(report).text);
    mr_buffer_printf(&text, "Samples: %" PRIu64 " light, %" PRIu64 " heavy",
                     recorder->light_samples, recorder->heavy_samples);
    if (recorder->reused_samples > 0)
        mr_buffer_printf(&text, ", %" PRIu64 " reused", recorder->reused_samples);
    if (recorder->missed_samples > 0)
        mr_buffer_printf(&text, ", %" PRIu64 " missed", recorder->missed_samples);
    if (recorder->cpu >= 0)
        mr_buffer_printf(&text, ", for %s of CPU", mr_units_duration(recorder->cpu).text);
    mr_buffer_puts(&text, ".");
    mr_doc_sentences(doc, MR_INK_FAINT, &text);
}

static struct mr_phrase describe_budget(const struct mr_report *report,
                                        const struct mr_budget *budget)
{
    const struct mr_runs run = mr_runs_of(report);
    const struct mr_figure_name name = mr_figure_name(&budget->figure);
    const enum mr_unit unit = mr_figure_unit(&budget->figure);
    const struct mr_phrase value = mr_amount(unit, budget->value),
                           limit = mr_amount(unit, budget->limit);

    if (!mr_run_is_sound(report))
        return mr_phrase("Budget not passed: %s, since the run %s.", name.text,
                         report->complete ? "failed" : "was cut off");
    if (isnan(budget->value))
        return mr_phrase("Budget not passed: %s was %s.", name.text,
                         mr_why_unmeasured(&run, &budget->figure).text);
    if (budget->passes)
        return mr_phrase("Within budget: %s is %s, of %s.", name.text, value.text, limit.text);
    /* The excess is named, as the value and the limit may look the same once they are rounded. */
    return mr_phrase("Over budget: %s is %s, %s above its limit of %s.", name.text, value.text,
                     mr_amount(unit, budget->value - budget->limit).text, limit.text);
}

void mr_output_report_text(struct mr_buffer *out, const struct mr_style *style,
                           const struct mr_report *report)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer below = {0};
    struct mr_document head = {.out = out, .style = *style},
                       foot = {.out = &below, .style = *style};
    const struct mr_runs run = mr_runs_of(report);
    int last_line = mr_style_count_lines(out) + MR_SCREEN_LINES;

    /* What follows the sizes is written first, to learn how many lines it leaves them. */
    mr_section_phases(&foot, &run);
    put_load_facts(&foot, report);

    /* These do not count toward the one screen, or they would leave the categories no room. */
    last_line -= mr_style_count_lines(&below);
    mr_section_processes(&foot, report);
    mr_section_details(&foot, report);
    if (mr_cgroup_has_table(report))
        mr_section_cgroup(&foot, report);
    last_line += mr_style_count_lines(&below);

    if (!mr_cgroup_has_table(report))
        mr_section_cgroup(&foot, report);
    put_sample_counts(&foot, report);
    mr_section_closing(&foot, &report->warnings, &report->findings);
    mr_buffer_puts(&below, report->budgets.count > 0 ? "\n" : "");
    MR_FOR_EACH(budget, &report->budgets)
        mr_doc_paragraph(&foot, budget->passes ? MR_INK_GOOD : MR_INK_BAD,
                         describe_budget(report, budget).text);

    put_title(&head, report);
    mr_doc_warnings_at(&head, &report->warnings, MR_ABOVE_FIGURES);
    if (report->footprint.metrics[MR_RSS].measured)
        put_headline(&head, report);
    else if (!mr_report_has_cgroup(report))
        mr_doc_paragraph(&head, MR_INK_PLAIN, "No sample was taken.");
    mr_section_sizes(&head, report,
                     last_line - mr_style_count_lines(out) - mr_style_count_lines(&below));
    mr_buffer_puts(out, mr_buffer_text(&below));
    out->failed |= below.failed;
}

/* A comparison */

static void put_side(struct mr_buffer *out, const struct mr_style *style, const char *side,
                     const struct mr_runs *runs)
{
    const struct mr_phrase count = mr_phrase("  %s", mr_count_of(runs->count, "run").text);
    const char *name = runs->name ?: "";
    const int room = MR_MAX(style->columns - SIDE_WIDTH - (int)strlen(count.text), 8);

    mr_style_cell(out, style, MR_INK_FAINT, -SIDE_WIDTH, side);
    mr_style_cell(out, style, MR_INK_PLAIN, -MR_MIN(mr_style_width(name), room), name);
    mr_style_put(out, style, MR_INK_FAINT, count.text);
    mr_style_end_line(out);
}

static void list_gates(struct mr_buffer *text, const struct mr_comparison *comparison)
{
    const char *separator = ": ";

    MR_FOR_EACH(change, &comparison->changes) {
        if (change->gates && change->verdict == comparison->verdict) {
            mr_buffer_printf(
                text, "%s%s %s", separator, mr_figure_name(&change->figure).text,
                mr_signed_amount(mr_figure_unit(&change->figure), change->difference).text);
            separator = ", ";
        }
    }
}

/* When the total has grown by many small parts, the largest still says where to look. */
static void name_grown_category(struct mr_buffer *text, const struct mr_comparison *comparison)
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

static void put_verdict(struct mr_document *doc, const struct mr_comparison *comparison)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};
    const enum mr_verdict verdict = comparison->verdict;

    mr_buffer_printf(&text, "Verdict: %s", mr_verdict_names[verdict]);
    if (verdict == MR_REGRESSED || verdict == MR_IMPROVED)
        list_gates(&text, comparison);
    mr_buffer_puts(&text, ".");
    if (comparison->cause != MR_CAUSE_UNKNOWN)
        mr_buffer_printf(&text, " %s", mr_cause_text(comparison));
    if (verdict == MR_REGRESSED && comparison->cause != MR_CAUSE_KEEPS_MORE)
        name_grown_category(&text, comparison);
    if (comparison->more_runs > 0)
        mr_buffer_printf(&text,
                         " The noise is too great to tell: about %s per side would settle it.",
                         mr_count_of(comparison->more_runs, "more run").text);
    if (comparison->unmeasured)
        mr_buffer_puts(&text, " A gate was not measured, so the comparison does not pass.");
    else if (!comparison->passes && verdict != MR_REGRESSED)
        mr_buffer_puts(&text, " The comparison does not pass.");
    mr_buffer_puts(doc->out, "\n");
    mr_doc_sentences(doc, verdict == MR_UNCHANGED ? MR_INK_BOLD : mr_verdict_inks[verdict], &text);
}

void mr_output_comparison_text(struct mr_buffer *out, const struct mr_style *style,
                               const struct mr_comparison *comparison)
{
    struct mr_document doc = {.out = out, .style = *style};

    put_side(out, style, "base", comparison->base);
    put_side(out, style, "new", comparison->new);
    mr_section_changes(&doc, comparison);
    mr_section_sequence(&doc, comparison->sequence);
    put_verdict(&doc, comparison);
    mr_doc_warnings(&doc, &comparison->warnings);
}

/* A difference in tracked allocations */

static void put_moment(struct mr_buffer *out, const struct mr_style *style, const char *side,
                       const struct mr_moment *moment)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};

    mr_buffer_printf(&text, "%s, the end of %s, at %s", moment->name,
                     moment->phase == MR_RUN_END ? "the run"
                                                 : moment->report->phases.items[moment->phase].name,
                     mr_units_duration(mr_moment_time(moment)).text);
    mr_style_cell(out, style, MR_INK_BOLD, -SIDE_WIDTH, side);
    mr_style_wrap(out, style, MR_INK_PLAIN, SIDE_WIDTH, mr_buffer_text(&text));
    out->failed |= text.failed;
}

void mr_output_difference_text(struct mr_buffer *out, const struct mr_style *style,
                               const struct mr_difference *difference,
                               const struct mr_warnings *warnings)
{
    struct mr_document doc = {.out = out, .style = *style};

    put_moment(out, style, "base", &difference->moments[MR_BASE]);
    put_moment(out, style, "new", &difference->moments[MR_NEW]);
    mr_section_difference(&doc, difference);
    mr_doc_warnings(&doc, warnings);
}
