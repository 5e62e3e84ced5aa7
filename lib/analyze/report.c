#include "analyze/report.h"

#include <math.h>
#include <string.h>

#include "analyze/growth/floor.h"
#include "base/containers.h"
#include "base/units.h"
#include "model/warning.h"

/* A margin below this share of RSS is ignored, as heavy samples follow RSS no more closely. */
#define MARGIN_IGNORED 0.02

/*
 * A counter's gaps come with the load, so they bias its mean. What they leave out must be less than
 * the default threshold of a gate.
 */
#define COUNTER_COVERAGE_MIN 0.95

double mr_stats_value(const struct mr_stats *stats, enum mr_statistic statistic)
{
    const double values[MR_STATISTIC_COUNT] = {
        [MR_MEAN] = (double)stats->mean, [MR_PEAK] = (double)stats->peak,
        [MR_P50] = (double)stats->p50,   [MR_P95] = (double)stats->p95,
        [MR_LAST] = (double)stats->last, [MR_AUC] = stats->area,
        [MR_GROWTH] = stats->growth,
    };

    return stats->measured && values[statistic] != (double)MR_ABSENT ? values[statistic] : NAN;
}

const struct mr_phase *mr_phases_find(const struct mr_phases *phases, const char *name)
{
    MR_FOR_EACH(phase, phases) {
        if (strcmp(phase->name, name) == 0)
            return phase;
    }
    return NULL;
}

static const struct mr_footprint *footprint_of(const struct mr_report *report,
                                               const char *phase_name)
{
    const struct mr_phase *phase = mr_phases_find(&report->phases, phase_name);

    if (phase_name[0] == '\0')
        return &report->footprint;
    return phase ? &phase->footprint : NULL;
}

enum mr_basis mr_report_basis(const struct mr_report *report, const char *phase_name)
{
    const struct mr_footprint *footprint = footprint_of(report, phase_name);

    return footprint ? footprint->basis : MR_BASIS_NONE;
}

/*
 * Returns the statistics of any subject but the score. A category that had no memory is all zeros,
 * with the coverage of the other categories.
 */
static struct mr_stats stats_of(const struct mr_report *report, const struct mr_figure *figure)
{
    const struct mr_footprint *footprint = footprint_of(report, figure->phase);

    if (footprint && figure->subject == MR_SUBJECT_METRIC)
        return footprint->metrics[figure->index];
    if (footprint && figure->subject == MR_SUBJECT_COUNTER)
        return footprint->counters[figure->index];
    /* The cgroup around a process has other processes too, so it says nothing of this one. */
    if (figure->subject == MR_SUBJECT_WORKING_SET)
        return footprint && report->start.cgroup.is_target
                   ? footprint->cgroup[MR_CGROUP_WORKING_SET]
                   : (struct mr_stats){0};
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

    /* The processes that were never seen may have had any amount of memory. */
    if (figure->subject != MR_SUBJECT_WORKING_SET &&
        mr_warnings_find(&report->warnings, "incomplete_tree"))
        return 0;

    /* A counter's last value does not depend on when it was first read. */
    const struct mr_stats stats = stats_of(report, figure);
    if (figure->subject == MR_SUBJECT_COUNTER && figure->statistic == MR_LAST)
        return stats.measured && stats.last != MR_ABSENT;
    return stats.coverage;
}

double mr_coverage_needed(const struct mr_figure *figure)
{
    return figure->subject == MR_SUBJECT_COUNTER ? COUNTER_COVERAGE_MIN : MR_COVERAGE_MIN;
}

double mr_report_figure(const struct mr_report *report, const struct mr_figure *figure)
{
    if (mr_report_coverage(report, figure) < mr_coverage_needed(figure))
        return NAN;
    if (figure->subject == MR_SUBJECT_SCORE)
        return report->score;

    const struct mr_stats stats = stats_of(report, figure);
    return mr_stats_value(&stats, figure->statistic);
}

double mr_report_bounds(const struct mr_report *report, const struct mr_figure *figure,
                        double *margin)
{
    const struct mr_footprint *footprint = footprint_of(report, figure->phase);
    const double coverage = mr_report_coverage(report, figure);

    *margin = 0;
    if (figure->subject == MR_SUBJECT_COUNTER || figure->subject == MR_SUBJECT_WORKING_SET)
        return mr_report_figure(report, figure);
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
        *margin = mr_stats_value(&footprint->unwalked, figure->statistic);
    if (follows_rss && figure->statistic == MR_PEAK)
        *margin += (double)mr_bytes_or_zero(footprint->missed_peak);
    if (!(*margin > MARGIN_IGNORED * mr_stats_value(rss, figure->statistic)) ||
        (figure->statistic != MR_AUC && *margin <= MR_MIB))
        *margin = 0;
    return mr_stats_value(&stats, figure->statistic);
}

/* A timeline joins its samples with straight lines, so a few of them look like a steady rise. */
#define GROWTH_SAMPLES_MIN 12

/* A gap in the whole recording is no reason to prefer RSS, which has it too. */
bool mr_report_has_pss(const struct mr_report *report)
{
    const struct mr_stats *metrics = report->footprint.metrics;

    return metrics[MR_PSS].measured &&
           metrics[MR_PSS].coverage >= MR_COVERAGE_MIN * metrics[MR_RSS].coverage;
}

enum mr_metric mr_headline_metric(const struct mr_report *report)
{
    return report->most_processes > 1 && mr_report_has_pss(report) ? MR_PSS : MR_RSS;
}

const char *mr_headline_name(const struct mr_report *report)
{
    if (mr_headline_metric(report) == MR_PSS)
        return "PSS";
    return report->most_processes > 1 ? "summed RSS" : "RSS";
}

const struct mr_stats *mr_category_stats(const struct mr_category_report *category,
                                         enum mr_metric metric)
{
    return metric == MR_PSS ? &category->pss : &category->rss;
}

const struct mr_timeline *mr_category_timeline(const struct mr_category_report *category,
                                               enum mr_metric metric)
{
    return metric == MR_PSS ? &category->pss_timeline : &category->timeline;
}

uint64_t mr_category_mean(const struct mr_category_report *category, enum mr_metric metric)
{
    const struct mr_stats *stats = mr_category_stats(category, metric);

    return category->present && stats->measured ? stats->mean : 0;
}

bool mr_category_is_null(const struct mr_category_report *category)
{
    return category->present && !category->rss.measured;
}

double mr_headline_growth(const struct mr_report *report)
{
    const enum mr_metric metric = mr_headline_metric(report);
    const struct mr_timeline *timeline = &report->footprint.timelines[metric];
    const struct mr_recorder_report *recorder = &report->recorder;
    const uint64_t samples = metric == MR_RSS ? recorder->light_samples
                                              : recorder->heavy_samples + recorder->reused_samples;
    struct mr_floor floor = {0};
    struct mr_rise rise;

    if (report->duration < MR_GROWTH_DURATION_MIN || samples < GROWTH_SAMPLES_MIN)
        return NAN;
    for (size_t i = 0; i < timeline->count; i++)
        if (timeline->bytes[i] != MR_ABSENT)
            mr_floor_add(&floor, (int64_t)i * timeline->step, (int64_t)timeline->bytes[i]);
    return mr_floor_find_growth(&floor, &report->target, &rise) ? rise.rate : NAN;
}

bool mr_report_has_cgroup(const struct mr_report *report)
{
    return report->footprint.cgroup[MR_CGROUP_CURRENT].measured;
}

struct mr_cgroup_sample mr_report_last_charges(const struct mr_report *report)
{
    struct mr_cgroup_sample sample = {.oom_kills = report->cgroup.oom_kills};
    const struct mr_stats *sizes = report->footprint.cgroup;

    for (int i = 0; i < MR_CGROUP_SIZE_COUNT; i++)
        sample.bytes[i] = sizes[i].measured ? sizes[i].last : MR_ABSENT;
    return sample;
}

const char *const mr_page_location_keys[MR_PAGE_LOCATION_COUNT] = {
    [MR_OUT] = "out_bytes",
    [MR_REALLY_FREE] = "really_free_bytes",
    [MR_IN_PAGE_CACHE] = "in_page_cache_bytes",
    [MR_IN_SWAP_CACHE] = "in_swap_cache_bytes",
    [MR_IN_ZRAM] = "in_zram_bytes",
    [MR_IN_SWAP] = "in_swap_bytes",
};

#define SUM_MAX ((uint64_t)INT64_MAX)

/* A sum stays absent until something has been measured for it. */
static void add_measured(uint64_t *sum, uint64_t more)
{
    if (more == MR_ABSENT)
        return;
    *sum = mr_bytes_or_zero(*sum);
    *sum += MR_MIN(more, SUM_MAX - *sum);
}

void mr_traffic_add(struct mr_traffic *sum, const struct mr_traffic *more)
{
    add_measured(&sum->paged_out, more->paged_out);
    add_measured(&sum->marked, more->marked);
    add_measured(&sum->refaulted, more->refaulted);
}

static struct mr_traffic traffic_in(const struct mr_round *round, int category)
{
    struct mr_traffic traffic = {.refaulted = round->refaulted[category]};

    if (!round->last)
        *(round->gentle ? &traffic.marked : &traffic.paged_out) = round->paged_out[category];
    return traffic;
}

struct mr_traffic mr_traffic_of(const struct mr_round *round)
{
    struct mr_traffic sum = {0};

    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        const struct mr_traffic traffic = traffic_in(round, i);

        mr_traffic_add(&sum, &traffic);
    }
    return sum;
}

uint64_t mr_skipped_total(const uint64_t skipped[MR_SKIP_COUNT])
{
    uint64_t total = 0;

    for (int i = 0; i < MR_SKIP_COUNT; i++)
        add_measured(&total, skipped[i]);
    return total;
}

void mr_disclaim_report_add(struct mr_disclaim_report *sums, const struct mr_round *round)
{
    if (!sums->seen)
        sums->major_faults = sums->stall = MR_ABSENT;
    sums->seen = true;
    if (!round->last) {
        sums->rounds++;
        sums->held += round->held;
        sums->gentle += round->gentle && !round->held;
        if (round->owner.owned > 0)
            sums->owner = round->owner;
    }
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        const struct mr_traffic traffic = traffic_in(round, i);

        mr_traffic_add(&sums->categories[i], &traffic);
        mr_traffic_add(&sums->total, &traffic);
    }
    add_measured(&sums->major_faults, round->major_faults);
    add_measured(&sums->stall, round->stall);
    if (mr_skipped_total(round->skipped) > 0)
        memcpy(sums->skipped, round->skipped, sizeof(sums->skipped));
}

void mr_trim_report_add(struct mr_trim_report *sums, const struct mr_trim *trim)
{
    if (sums->count++ == 0)
        sums->released = MR_ABSENT;
    add_measured(&sums->released, trim->released);
}

void mr_report_free(struct mr_report *report)
{
    mr_target_free(&report->target);
    free(report->phases.items);
    free(report->budgets.items);
    free(report->counters.items);
    free(report->growing.items);
    free(report->processes.items);
    mr_allocation_report_free(&report->allocations);
    mr_findings_free(&report->findings);
    mr_warnings_free(&report->warnings);
    memset(report, 0, sizeof(*report));
}
