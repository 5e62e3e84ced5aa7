#include "output/summary.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "analyze/compare/runs.h"
#include "base/containers.h"
#include "base/text.h"
#include "base/units.h"

#define NAME_BYTES_MAX 200

struct mr_phrase mr_phrase(const char *format, ...)
{
    struct mr_phrase result;
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(result.text, sizeof(result.text), format, arguments);
    va_end(arguments);
    return result;
}

struct mr_phrase mr_count_of(uint64_t count, const char *noun)
{
    return mr_phrase("%" PRIu64 " %s%s", count, noun, count == 1 ? "" : "s");
}

struct mr_phrase mr_amount(enum mr_unit unit, double value)
{
    static const char *const suffixes[] = {
        [MR_UNIT_BYTES] = "", [MR_UNIT_BYTE_SECONDS] = "*s", [MR_UNIT_BYTES_A_SECOND] = "/s"};

    if (unit == MR_UNIT_SCORE)
        return isfinite(value) ? mr_phrase("%.6g", value) : mr_phrase("-");
    if (!(fabs(value) < 0x1p63))
        return mr_phrase("-");
    return mr_phrase("%s%s%s", value <= -0.5 ? "-" : "",
                     mr_units_size((uint64_t)round(fabs(value))).text, suffixes[unit]);
}

struct mr_phrase mr_signed_amount(enum mr_unit unit, double value)
{
    const struct mr_phrase amount = mr_amount(unit, value);

    return value > 0 && amount.text[0] != '-' ? mr_phrase("+%s", amount.text) : amount;
}

struct mr_phrase mr_percent_change(double difference, double base)
{
    const double percent = 100 * difference / fabs(base);

    if (!(fabs(percent) < 1e9))
        return mr_phrase("-");
    return mr_phrase("%+.*f%%", fabs(percent) < 99.95 ? 1 : 0, percent);
}

struct mr_phrase mr_percent_or_new(double difference, double base)
{
    return base == 0 && difference > 0 ? mr_phrase("new") : mr_percent_change(difference, base);
}

struct mr_phrase mr_share(double part, double whole)
{
    const double percent = 100 * (part < whole ? part / whole : whole > 0);

    return part > 0 && percent < 0.05 ? mr_phrase("<0.1%%") : mr_phrase("%.1f%%", percent);
}

struct mr_phrase mr_spread_text(enum mr_unit unit, struct mr_spread spread)
{
    if (spread.count <= 1)
        return mr_amount(unit, spread.mean);
    return mr_phrase("%s ± %s", mr_amount(unit, spread.mean).text,
                     mr_amount(unit, spread.deviation).text);
}

/* Runs */

struct mr_runs mr_runs_of(const struct mr_report *report)
{
    return (struct mr_runs){.items = (struct mr_report *)report, .count = 1};
}

struct mr_phrase mr_runs_title(const struct mr_runs *runs)
{
    char *const *word = runs->count > 0 && !runs->name ? runs->items->target.command : NULL;
    struct mr_phrase name = mr_phrase("%s", runs->name ? runs->name : "");
    int length = NAME_BYTES_MAX;

    if (!runs->name && runs->count > 0 && runs->items->start.cgroup.is_target) {
        name = mr_phrase("%.255s", mr_cgroup_title(&runs->items->start.cgroup).text);
        word = NULL;
    }
    for (; word && *word; word++)
        name = mr_phrase("%s%s%s", name.text, name.text[0] ? " " : "", *word);
    if (strlen(name.text) <= NAME_BYTES_MAX)
        return name.text[0] ? name : mr_phrase("unnamed");
    while (length > 0 && (name.text[length] & 0xc0) == 0x80) /* within a UTF-8 character */
        length--;
    return mr_phrase("%.*s...", length, name.text);
}

static struct mr_phrase failure_cause(const struct mr_report *report)
{
    if (!report->complete)
        return mr_phrase("the recording was cut off");
    if (report->outcome != MR_OUTCOME_COMMAND_FAILED)
        return mr_phrase("the run ended in an error");
    if (report->target.signal)
        return mr_phrase("the command was killed by signal %d", report->target.signal);
    return mr_phrase("the command exited with %d", report->target.exit_code);
}

struct mr_phrase mr_runs_failure(const struct mr_runs *runs)
{
    struct mr_phrase first = {""};
    size_t count = 0;

    MR_FOR_EACH(report, runs) {
        if (!mr_run_is_sound(report) && count++ == 0)
            first = failure_cause(report);
    }
    if (count == 0 || runs->count == 1)
        return first;
    return mr_phrase("%zu of %zu runs: %s", count, runs->count, first.text);
}

struct mr_phrase mr_runs_figure_text(const struct mr_runs *runs, const struct mr_figure *figure)
{
    if (runs->count == 1)
        return mr_amount(mr_figure_unit(figure), mr_report_figure(runs->items, figure));
    return mr_spread_text(mr_figure_unit(figure), mr_runs_spread(runs, figure));
}

void mr_runs_merge_warnings(struct mr_warnings *warnings, const struct mr_runs *runs)
{
    MR_FOR_EACH(report, runs)
        mr_warnings_merge(warnings, &report->warnings);
}

const struct mr_findings *mr_runs_findings(const struct mr_runs *runs)
{
    static const struct mr_findings none;
    const struct mr_findings *findings = runs->count == 1 ? &runs->items->findings : &none;

    MR_FOR_EACH(report, runs)
        if (mr_run_is_sound(report))
            findings = &report->findings;
    return findings;
}

/* Runs of one benchmark have the same budgets in the same order. Any others are listed apart. */
bool mr_runs_worst_budgets(struct mr_budgets *budgets, const struct mr_runs *runs)
{
    MR_FOR_EACH(report, runs) {
        for (size_t i = 0; i < report->budgets.count; i++) {
            const struct mr_budget *budget = &report->budgets.items[i];
            struct mr_budget *worst = i < budgets->count ? &budgets->items[i] : NULL;

            if (!worst || worst->limit != budget->limit ||
                !mr_figure_equals(&worst->figure, &budget->figure)) {
                worst = MR_PUSH(budgets);
                if (!worst)
                    return false;
                *worst = *budget;
            }
            if (isnan(budget->value) || budget->value > worst->value)
                worst->value = budget->value;
            worst->passes &= budget->passes;
        }
    }
    return true;
}

struct mr_phrase mr_why_unmeasured(const struct mr_runs *runs, const struct mr_figure *figure)
{
    double least = 1;

    MR_FOR_EACH(report, runs)
        least = fmin(least, mr_report_coverage(report, figure));
    if (least <= 0 || least >= mr_coverage_needed(figure))
        return mr_phrase("not measured");
    return mr_phrase("measured for only %d%% of the run, and %.0f%% is needed", (int)(100 * least),
                     100 * mr_coverage_needed(figure));
}

struct mr_figure mr_figure_of(const char *phase, enum mr_subject subject, int index,
                              enum mr_statistic statistic)
{
    struct mr_figure figure = {.subject = subject, .index = index, .statistic = statistic};

    (void)snprintf(figure.phase, sizeof(figure.phase), "%s", phase);
    return figure;
}

/* One run */

const char *mr_metric_title(enum mr_metric headline)
{
    return headline == MR_PSS ? "PSS" : "RSS";
}

enum mr_metric mr_metric_in_row(enum mr_metric headline, int row)
{
    return row == 0 ? headline : (enum mr_metric)(row <= (int)headline ? row - 1 : row);
}

bool mr_metric_has_row(const struct mr_footprint *footprint, enum mr_metric metric)
{
    const struct mr_stats *stats = &footprint->metrics[metric];

    return !mr_metrics[metric].hidden_if_zero || (stats->measured && stats->peak > 0);
}

bool mr_metric_adds_to_headline(const struct mr_footprint *footprint, enum mr_metric metric)
{
    const struct mr_stats *pss = &footprint->metrics[MR_PSS], *stats = &footprint->metrics[metric];
    const uint64_t whole = pss->measured ? pss->mean : footprint->metrics[MR_RSS].mean;

    return mr_metrics[metric].relation == MR_OUTSIDE_RSS && stats->measured && stats->peak > 0 &&
           stats->mean >= whole / 100;
}

int mr_partial_percent(const struct mr_stats *stats)
{
    return stats->measured && stats->coverage < MR_COVERAGE_MIN ? (int)(100 * stats->coverage) : -1;
}

struct mr_phrase mr_coverage_note(const struct mr_stats *stats)
{
    const int percent = mr_partial_percent(stats);

    return percent < 0 ? (struct mr_phrase){""} : mr_phrase("only %d%% measured", percent);
}

struct mr_phrase mr_tree_note(const struct mr_report *report)
{
    if (report->most_processes <= 1)
        return (struct mr_phrase){""};
    return mr_phrase("RSS is a sum over up to %" PRIu32
                     " processes, and counts shared pages in each. %s",
                     report->most_processes,
                     mr_headline_metric(report) == MR_PSS ? "PSS divides them among their users."
                     : report->footprint.metrics[MR_PSS].measured
                         ? "PSS, which does not, is missing for too much of the run."
                         : "PSS, which does not, was not measured.");
}

struct mr_top_processes mr_top_processes(const struct mr_report *report, size_t most)
{
    struct mr_top_processes top = {.metric = MR_RSS};

    MR_FOR_EACH(process, &report->processes)
        if (process->pss.measured)
            top.metric = mr_headline_metric(report);
    MR_FOR_EACH(process, &report->processes) {
        const struct mr_stats *stats = top.metric == MR_PSS ? &process->pss : &process->rss;
        const struct mr_top_process item = {process, stats, stats->measured ? stats->area : 0};
        size_t at = top.count;

        top.area += item.area;
        top.count = MR_MIN(top.count + 1, most);
        for (; at > 0 && top.items[at - 1].area < item.area; at--)
            if (at < most)
                top.items[at] = top.items[at - 1];
        if (at < most)
            top.items[at] = item;
    }
    top.others = MR_MAX(report->processes_seen, (uint64_t)report->processes.count) - top.count;
    return top;
}

struct mr_phrase mr_basis_note(enum mr_basis basis)
{
    return mr_phrase("heap_live is measured after %s.", mr_basis_text(basis));
}

void mr_describe_finding(struct mr_buffer *text, const struct mr_finding *finding)
{
    mr_buffer_printf(text, "%s %s", finding->message, finding->advice);
}

struct mr_phrase mr_finding_title(const struct mr_finding *finding)
{
    const struct mr_phrase saving =
        mr_phrase(" The remedy saves about %s.", mr_units_size(finding->saves).text);

    return mr_phrase("%s, %s.%s", finding->cause, mr_units_size(finding->bytes).text,
                     finding->saves == MR_ABSENT ? "" : saving.text);
}

/* Comparisons */

struct mr_phrase mr_difference_text(const struct mr_change *change)
{
    const struct mr_phrase amount =
        mr_signed_amount(mr_figure_unit(&change->figure), change->difference);

    if (!isfinite(change->difference / change->base.mean))
        return mr_phrase("%s", amount.text);
    return mr_phrase("%s (%s)", amount.text,
                     mr_percent_change(change->difference, change->base.mean).text);
}

struct mr_phrase mr_interval_text(const struct mr_change *change)
{
    const enum mr_unit unit = mr_figure_unit(&change->figure);

    if (isnan(change->low))
        return mr_phrase("-");
    return mr_phrase("%s to %s", mr_signed_amount(unit, change->low).text,
                     mr_signed_amount(unit, change->high).text);
}

const char *mr_cause_text(const struct mr_comparison *comparison)
{
    static const char *const texts[MR_CAUSE_COUNT] = {
        [MR_CAUSE_UNKNOWN] = "",
        [MR_CAUSE_KEEPS_MORE] = "The program keeps more.",
        [MR_CAUSE_KEEPS_LESS] = "The program keeps less.",
        [MR_CAUSE_RUNTIME_SIZING] = ("The runtime sized itself differently: what the program keeps "
                                     "does not account for the change."),
    };

    return texts[comparison->cause];
}

/* The live heap says the most, and a category more than a total. */
static int specificity(const struct mr_change *change)
{
    if (mr_figure_is_live_heap(&change->figure))
        return 2;
    return change->figure.subject == MR_SUBJECT_CATEGORY;
}

struct mr_phrase mr_verdict_text(const struct mr_comparison *comparison)
{
    const char *verdict = mr_verdict_names[comparison->verdict];
    const struct mr_change *decisive = NULL;

    if (comparison->more_runs > 0)
        return mr_phrase("%s: about %zu more runs per side would settle it", verdict,
                         comparison->more_runs);
    if (comparison->verdict != MR_REGRESSED && comparison->verdict != MR_IMPROVED)
        return mr_phrase("%s", verdict);

    /* The categories are sorted by their change. */
    MR_FOR_EACH(change, &comparison->changes) {
        if (change->gates && change->verdict == comparison->verdict &&
            (!decisive || specificity(change) > specificity(decisive)))
            decisive = change;
    }
    if (!decisive)
        return mr_phrase("%s", verdict);
    return mr_phrase("%s: %s %s", verdict, mr_figure_name(&decisive->figure).text,
                     mr_difference_text(decisive).text);
}

void mr_describe_moves(struct mr_buffer *text, const struct mr_sequence *sequence,
                       const struct mr_sequence_series *series, size_t most)
{
    const struct mr_moves *moves = &series->moves;
    struct mr_change part = *series->change;

    if (moves->count == 0)
        mr_buffer_puts(text, "No step stands out from the noise.");
    for (size_t i = 0; i < MR_MIN(moves->count, most); i++) {
        const struct mr_move *move = &moves->items[i];

        part.difference = move->difference;
        mr_buffer_printf(text, "%s%s began at step %zu, %s", i > 0 ? " " : "",
                         mr_difference_text(&part).text, move->first + 1,
                         sequence->steps[move->first].name);
        if (move->last > move->first)
            mr_buffer_printf(text, ", and went on until step %zu, %s", move->last + 1,
                             sequence->steps[move->last].name);
        mr_buffer_puts(text, ".");
    }
    if (moves->count > most)
        mr_buffer_printf(text, " JSON has %zu more.", moves->count - most);
}
