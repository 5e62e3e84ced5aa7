#include "analyze/headline.h"

#include <math.h>

#include "analyze/growth/growth.h"
#include "base/array.h"
#include "base/units.h"
#include "model/warning.h"

/* A timeline joins its samples with straight lines, so a few of them look like a steady rise. */
#define GROWTH_SAMPLES_MIN 12

/* A gap in the whole recording is no reason to prefer RSS, which has it too. */
static bool has_pss(const struct mr_report *report)
{
    const struct mr_stats *metrics = report->footprint.metrics;

    return metrics[MR_PSS].measured &&
           metrics[MR_PSS].coverage >= MR_COVERAGE_MIN * metrics[MR_RSS].coverage;
}

enum mr_metric mr_headline_metric(const struct mr_report *report)
{
    return report->most_processes > 1 && has_pss(report) ? MR_PSS : MR_RSS;
}

enum mr_metric mr_headline_metric_of_sides(const struct mr_runs *base, const struct mr_runs *new)
{
    const struct mr_runs *const sides[] = {base, new};
    bool any_tree = false;

    for (size_t i = 0; i < MR_COUNT_OF(sides); i++) {
        MR_FOR_EACH(report, sides[i]) {
            if (!has_pss(report))
                return MR_RSS;
            any_tree |= report->most_processes > 1;
        }
    }
    return any_tree ? MR_PSS : MR_RSS;
}

enum mr_metric mr_headline_metric_of_runs(const struct mr_runs *runs)
{
    return mr_headline_metric_of_sides(runs, runs);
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
    return mr_growth_find_rise(&floor, report, &rise) ? rise.rate : NAN;
}

void mr_headline_warn_of_unknown(struct mr_report *report)
{
    const enum mr_metric metric = mr_headline_metric(report);
    const struct mr_category_report *categories = report->footprint.categories;
    uint64_t whole = 0;

    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        whole += mr_category_mean(&categories[i], metric);
    mr_unknown_warn(&report->warnings, mr_category_mean(&categories[MR_UNKNOWN], metric), whole,
                    metric == MR_PSS ? "mean PSS" : "mean RSS", false);
}
