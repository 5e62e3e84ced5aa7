#include "analyze/report.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/units.h"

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
