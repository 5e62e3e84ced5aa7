#include "analyze/report.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/units.h"

/* The heavy samples follow RSS to within this share of it, and no closer. */
#define MARGIN_IGNORED 0.02

static double statistic_of(const struct mr_stats *stats, enum mr_statistic statistic)
{
    const double values[MR_STATISTIC_COUNT] = {
        [MR_MEAN] = (double)stats->mean, [MR_PEAK] = (double)stats->peak,
        [MR_P50] = (double)stats->p50,   [MR_P95] = (double)stats->p95,
        [MR_LAST] = (double)stats->last, [MR_AUC] = stats->area,
        [MR_GROWTH] = stats->growth,
    };

    return stats->measured && values[statistic] != (double)MR_ABSENT ? values[statistic] : NAN;
}

static const struct mr_footprint *footprint_of(const struct mr_report *report,
                                               const char *phase_name)
{
    if (phase_name[0] == '\0')
        return &report->footprint;
    MR_FOR_EACH(phase, &report->phases) {
        if (strcmp(phase->name, phase_name) == 0)
            return &phase->footprint;
    }
    return NULL;
}

/* Not of the score. A category that had no memory was watched for as long as the others were. */
static struct mr_stats stats_of(const struct mr_report *report, const struct mr_figure *figure)
{
    const struct mr_footprint *footprint = footprint_of(report, figure->phase);

    if (footprint && figure->subject == MR_SUBJECT_METRIC)
        return footprint->metrics[figure->index];
    if (!footprint || !footprint->classified)
        return (struct mr_stats){0};
    if (footprint->categories[figure->index].present)
        return footprint->categories[figure->index].rss;

    struct mr_stats empty = {.measured = true};
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++)
        empty.coverage = fmax(empty.coverage, footprint->categories[i].rss.coverage);
    return empty;
}

double mr_report_coverage(const struct mr_report *report, const struct mr_figure *figure)
{
    if (figure->subject == MR_SUBJECT_SCORE)
        return report->has_score;

    /* How much memory the processes that were never seen had is not known. */
    if (mr_warnings_find(&report->warnings, "incomplete_tree"))
        return 0;
    return stats_of(report, figure).coverage;
}

double mr_report_figure(const struct mr_report *report, const struct mr_figure *figure)
{
    if (mr_report_coverage(report, figure) < MR_COVERAGE_MIN)
        return NAN;
    if (figure->subject == MR_SUBJECT_SCORE)
        return report->score;

    const struct mr_stats stats = stats_of(report, figure);
    return statistic_of(&stats, figure->statistic);
}

double mr_report_bounds(const struct mr_report *report, const struct mr_figure *figure,
                        double *margin)
{
    const struct mr_footprint *footprint = footprint_of(report, figure->phase);
    const double coverage = mr_report_coverage(report, figure);

    *margin = 0;
    if (figure->subject == MR_SUBJECT_SCORE || !footprint || coverage == 0)
        return mr_report_figure(report, figure);

    const struct mr_stats stats = stats_of(report, figure), *rss = &footprint->metrics[MR_RSS];
    const bool is_category = figure->subject == MR_SUBJECT_CATEGORY;
    const bool follows_rss = is_category || mr_metrics[figure->index].relation == MR_FOLLOWS_RSS;
    const bool adds_unwalked =
        is_category && footprint->unwalked.area > 0 && figure->statistic != MR_GROWTH;

    if (coverage + (adds_unwalked ? footprint->unwalked.area / rss->area : 0) < MR_COVERAGE_MIN)
        return NAN;
    if (adds_unwalked && figure->index != MR_UNKNOWN)
        *margin = statistic_of(&footprint->unwalked, figure->statistic);
    if (follows_rss && figure->statistic == MR_PEAK)
        *margin += (double)mr_bytes_or_zero(footprint->missed_peak);
    if (!(*margin > MARGIN_IGNORED * statistic_of(rss, figure->statistic)) ||
        (figure->statistic != MR_AUC && *margin <= MR_MIB))
        *margin = 0;
    return statistic_of(&stats, figure->statistic);
}

void mr_report_free(struct mr_report *report)
{
    mr_target_free(&report->target);
    free(report->phases.items);
    free(report->budgets.items);
    free(report->gauges.items);
    free(report->growing.items);
    free(report->processes.items);
    mr_allocation_report_free(&report->allocations);
    mr_warnings_free(&report->warnings);
    memset(report, 0, sizeof(*report));
}
