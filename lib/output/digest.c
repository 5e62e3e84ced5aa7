#include "output/digest.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "analyze/headline.h"
#include "base/array.h"

#define NAME_BYTES_MAX 200

static struct mr_phrase phrase(const char *format, ...) MR_PRINTF(1, 2);
static struct mr_phrase phrase(const char *format, ...)
{
    struct mr_phrase result;
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(result.text, sizeof(result.text), format, arguments);
    va_end(arguments);
    return result;
}

struct mr_phrase mr_digest_name(const struct mr_runs *runs)
{
    char *const *word = runs->count > 0 && !runs->name ? runs->items->target.command : NULL;
    struct mr_phrase name = phrase("%s", runs->name ? runs->name : "");
    int length = NAME_BYTES_MAX;

    for (; word && *word; word++)
        name = phrase("%s%s%s", name.text, name.text[0] ? " " : "", *word);
    if (strlen(name.text) <= NAME_BYTES_MAX)
        return name.text[0] ? name : phrase("unnamed");
    while (length > 0 && (name.text[length] & 0xc0) == 0x80) /* within a UTF-8 character */
        length--;
    return phrase("%.*s...", length, name.text);
}

struct mr_phrase mr_digest_count(size_t runs)
{
    return phrase("%zu run%s", runs, runs == 1 ? "" : "s");
}

static struct mr_phrase cause(const struct mr_report *report)
{
    if (!report->complete)
        return phrase("the recording was cut off");
    if (report->outcome != MR_OUTCOME_COMMAND_FAILED)
        return phrase("the run ended in an error");
    if (report->target.signal)
        return phrase("the command was killed by signal %d", report->target.signal);
    return phrase("the command exited with %d", report->target.exit_code);
}

struct mr_phrase mr_digest_trouble(const struct mr_runs *runs)
{
    struct mr_phrase first = {""};
    size_t count = 0;

    MR_FOR_EACH(report, runs) {
        if (!mr_run_is_sound(report) && count++ == 0)
            first = cause(report);
    }
    if (count == 0 || runs->count == 1)
        return first;
    return phrase("%zu of %zu runs: %s", count, runs->count, first.text);
}

struct mr_amount mr_digest_value(const struct mr_figure *figure, double value)
{
    return mr_amount(mr_figure_unit(figure), value, false);
}

struct mr_phrase mr_digest_difference(const struct mr_change *change)
{
    const struct mr_amount amount =
        mr_amount(mr_figure_unit(&change->figure), change->difference, true);

    if (!isfinite(change->difference / change->base.mean))
        return phrase("%s", amount.text);
    return phrase("%s (%s)", amount.text,
                  mr_amount_share(change->difference, change->base.mean).text);
}

struct mr_phrase mr_digest_interval(const struct mr_change *change)
{
    const enum mr_unit unit = mr_figure_unit(&change->figure);

    if (isnan(change->low))
        return phrase("-");
    return phrase("%s to %s", mr_amount(unit, change->low, true).text,
                  mr_amount(unit, change->high, true).text);
}

struct mr_phrase mr_digest_verdict(const struct mr_comparison *comparison)
{
    const char *verdict = mr_verdict_names[comparison->verdict];
    const struct mr_change *decisive = NULL;

    if (comparison->more_runs > 0)
        return phrase("%s: about %zu more runs per side would settle it", verdict,
                      comparison->more_runs);
    if (comparison->verdict != MR_REGRESSED && comparison->verdict != MR_IMPROVED)
        return phrase("%s", verdict);

    /* A category says more than a total does, and the first of them moved most. */
    MR_FOR_EACH(change, &comparison->changes) {
        if (change->gates && change->verdict == comparison->verdict &&
            (!decisive || (decisive->figure.subject == MR_SUBJECT_METRIC &&
                           change->figure.subject == MR_SUBJECT_CATEGORY)))
            decisive = change;
    }
    if (!decisive)
        return phrase("%s", verdict);
    return phrase("%s: %s %s", verdict, mr_figure_name(&decisive->figure).text,
                  mr_digest_difference(decisive).text);
}

/* Runs of one benchmark have the same budgets in the same order. Any others are listed apart. */
bool mr_digest_budgets(struct mr_budgets *budgets, const struct mr_runs *runs)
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

void mr_digest_warnings(struct mr_warnings *warnings, const struct mr_runs *runs)
{
    MR_FOR_EACH(report, runs)
        mr_warnings_merge(warnings, &report->warnings);
}

struct mr_figure mr_digest_figure(const char *phase, enum mr_subject subject, int index,
                                  enum mr_statistic statistic)
{
    struct mr_figure figure = {.subject = subject, .index = index, .statistic = statistic};

    (void)snprintf(figure.phase, sizeof(figure.phase), "%s", phase);
    return figure;
}

bool mr_digest_shows(const struct mr_footprint *footprint, enum mr_metric metric)
{
    const struct mr_stats *stats = &footprint->metrics[metric];

    return !mr_metrics[metric].hidden_if_zero || (stats->measured && stats->peak > 0);
}

bool mr_digest_adds_to_headline(const struct mr_footprint *footprint, enum mr_metric metric)
{
    const struct mr_stats *pss = &footprint->metrics[MR_PSS];
    const uint64_t whole = pss->measured ? pss->mean : footprint->metrics[MR_RSS].mean;

    return (metric == MR_HUGETLB || metric == MR_UNMAPPED_SHMEM) &&
           mr_digest_shows(footprint, metric) && footprint->metrics[metric].mean >= whole / 100;
}

enum mr_metric mr_digest_metric_at(enum mr_metric lead, int row)
{
    return row == 0 ? lead : (enum mr_metric)(row <= (int)lead ? row - 1 : row);
}

int mr_digest_partial_percent(const struct mr_stats *stats)
{
    return stats->measured && stats->coverage < MR_COVERAGE_MIN ? (int)(100 * stats->coverage) : -1;
}

struct mr_phrase mr_digest_coverage(const struct mr_stats *stats)
{
    const int percent = mr_digest_partial_percent(stats);

    return percent < 0 ? (struct mr_phrase){""} : phrase("only %d%% measured", percent);
}

struct mr_phrase mr_digest_unmeasured(const struct mr_report *reports, size_t count,
                                      const struct mr_figure *figure)
{
    double least = 1;

    for (size_t i = 0; i < count; i++)
        least = fmin(least, mr_report_coverage(&reports[i], figure));
    if (least <= 0 || least >= MR_COVERAGE_MIN)
        return (struct mr_phrase){"not measured"};
    return phrase("measured for only %d%% of the run, and %.0f%% is needed", (int)(100 * least),
                  100 * MR_COVERAGE_MIN);
}

struct mr_phrase mr_digest_tree(const struct mr_report *report)
{
    if (report->most_processes <= 1)
        return (struct mr_phrase){""};
    return phrase("RSS is a sum over up to %" PRIu32
                  " processes, and counts shared pages in each. %s",
                  report->most_processes,
                  mr_headline_metric(report) == MR_PSS ? "PSS divides them among their users."
                  : report->footprint.metrics[MR_PSS].measured
                      ? "PSS, which does not, is missing for too much of the run."
                      : "PSS, which does not, was not measured.");
}

const struct mr_stats *mr_digest_process_stats(const struct mr_process_report *process,
                                               enum mr_metric metric)
{
    return metric == MR_PSS ? &process->pss : &process->rss;
}

static double area_of(const struct mr_process_report *process, enum mr_metric metric)
{
    const struct mr_stats *stats = mr_digest_process_stats(process, metric);

    return stats->measured ? stats->area : 0;
}

struct mr_digest_processes mr_digest_processes(const struct mr_report *report, size_t most)
{
    struct mr_digest_processes list = {.metric = MR_RSS};

    MR_FOR_EACH(process, &report->processes)
        if (process->pss.measured)
            list.metric = mr_headline_metric(report);
    MR_FOR_EACH(process, &report->processes) {
        const double area = area_of(process, list.metric);
        size_t at = list.count;

        list.area += area;
        list.count = MR_MIN(list.count + 1, most);
        for (; at > 0 && area_of(list.items[at - 1], list.metric) < area; at--)
            if (at < most)
                list.items[at] = list.items[at - 1];
        if (at < most)
            list.items[at] = process;
    }
    list.others = MR_MAX(report->processes_seen, (uint64_t)report->processes.count) - list.count;
    return list;
}
