#include "analyze/chart/chart.h"

#include <math.h>
#include <string.h>

#include "analyze/compare/compare.h"
#include "analyze/compare/runs.h"
#include "base/containers.h"
#include "base/units.h"

#define STEPS (INT64_C(2) * MR_TIMELINE_MAX)

static bool has_timeline(const struct mr_report *run)
{
    return run->footprint.timelines[MR_RSS].count > 0;
}

/* A step's mean is taken to be the size at its middle. */
static double size_at(const struct mr_timeline *timeline, int64_t time)
{
    if (timeline->count == 0)
        return NAN;

    double place = fmax((double)time / (double)timeline->step - 0.5, 0);
    size_t index = MR_MIN((size_t)place, timeline->count - 1);
    uint64_t from = timeline->bytes[index];
    uint64_t to = timeline->bytes[MR_MIN(index + 1, timeline->count - 1)];

    if (from == MR_ABSENT || to == MR_ABSENT)
        return NAN;
    return (double)from + ((double)to - (double)from) * (place - (double)index);
}

static struct mr_chart_sample sample_run(const struct mr_footprint *footprint,
                                         enum mr_metric metric, int64_t time, bool stacked)
{
    struct mr_chart_sample sample = {.time = time, .total = NAN};

    if (!stacked) {
        sample.total = size_at(&footprint->timelines[metric], time);
    } else if (footprint->classified) {
        sample.total = 0;
        for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
            const struct mr_category_report *category = &footprint->categories[i];

            /* While a category is null, its memory is in `unknown`. */
            if (category->present || i == MR_UNKNOWN)
                sample.categories[i] = size_at(mr_category_timeline(category, metric), time);
            if (isnan(sample.categories[i]) && i != MR_UNKNOWN)
                sample.categories[i] = 0;
            sample.total += sample.categories[i];
        }
    }
    return sample;
}

static void add_scaled(struct mr_chart_sample *sum, const struct mr_chart_sample *part,
                       double factor)
{
    sum->total += factor * part->total;
    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        sum->categories[i] += factor * part->categories[i];
}

/* Returns the mean of the runs, or a gap once most have ended: the few slow ones are untypical. */
static struct mr_chart_sample sample_side(const struct mr_runs *runs, const struct mr_chart *chart,
                                          int64_t time, bool stacked)
{
    struct mr_chart_sample sum = {0}, mean = {.time = time};
    size_t count = 0;

    MR_FOR_EACH(run, runs) {
        if (!has_timeline(run) || time > run->duration)
            continue;

        struct mr_chart_sample sample = sample_run(&run->footprint, chart->metric, time, stacked);
        if (!isnan(sample.total)) {
            add_scaled(&sum, &sample, 1);
            count++;
        }
    }
    if (2 * count < chart->runs)
        mean.total = NAN;
    else
        add_scaled(&mean, &sum, 1 / (double)count);
    return mean;
}

static int sample_sides(struct mr_chart_sides *sides, const struct mr_runs *base,
                        const struct mr_runs *new, int64_t time, bool stacked)
{
    struct mr_chart *const charts[] = {&sides->base, &sides->new, &sides->difference};
    struct mr_chart_sample samples[] = {
        sample_side(base, &sides->base, time, stacked),
        sample_side(new, &sides->new, time, stacked),
        {.time = time, .total = NAN},
    };
    int result = 0;

    for (size_t i = 0; stacked && i < 2; i++)
        mr_sides_fold_null_categories(base, new, samples[i].categories);
    if (!isnan(samples[0].total + samples[1].total)) {
        samples[2] = samples[1];
        add_scaled(&samples[2], &samples[0], -1);
    }
    for (size_t i = 0; i < MR_COUNT_OF(charts) && result == 0; i++)
        result = mr_chart_add_sample(stacked ? &charts[i]->stack : &charts[i]->line, &samples[i]);
    return result;
}

/* Adds the first run's phases, each at its mean start in the runs that have it at that index. */
static int add_phases(struct mr_chart *chart, const struct mr_runs *runs)
{
    const struct mr_phases *first = &runs->items[0].phases;
    int result = 0;

    for (size_t i = 0; i < first->count && result == 0; i++) {
        const char *name = first->items[i].name;
        double sum = 0, count = 0;

        MR_FOR_EACH(run, runs) {
            if (i < run->phases.count && strcmp(run->phases.items[i].name, name) == 0) {
                sum += (double)run->phases.items[i].start;
                count++;
            }
        }
        result = mr_chart_add_mark(&chart->phases, (int64_t)(sum / count), name);
    }
    return result;
}

static void count_runs(struct mr_chart *chart, const struct mr_runs *runs)
{
    MR_FOR_EACH(run, runs) {
        if (has_timeline(run)) {
            chart->runs++;
            chart->duration = MR_MAX(chart->duration, run->duration);
        }
    }
}

/* Returns the time at which the line ends, so that one slow run does not stretch the axis. */
static int64_t end_of(const struct mr_chart_samples *line, int64_t longest)
{
    const struct mr_chart_sample *last = line->count ? &line->items[line->count - 1] : NULL;

    return last && isnan(last->total) ? last->time : longest;
}

int mr_chart_sides_make(struct mr_chart_sides *sides, const struct mr_runs *base,
                        const struct mr_runs *new)
{
    struct mr_chart *const charts[] = {&sides->base, &sides->new, &sides->difference};

    for (size_t i = 0; i < MR_COUNT_OF(charts); i++)
        charts[i]->metric = mr_headline_metric_of_sides(base, new);
    count_runs(&sides->base, base);
    count_runs(&sides->new, new);
    sides->drawn = sides->base.runs > 0 && sides->new.runs > 0;
    if (!sides->drawn)
        return 0;

    const int64_t end = MR_MAX(sides->base.duration, sides->new.duration);
    int result = add_phases(&sides->base, base);

    if (result == 0)
        result = add_phases(&sides->new, new);
    for (int64_t time = 0; time < end && result == 0; time += end / STEPS + 1) {
        result = sample_sides(sides, base, new, time, false);
        if (result == 0)
            result = sample_sides(sides, base, new, time, true);
    }

    const int64_t shown = MR_MAX(end_of(&sides->base.line, end), end_of(&sides->new.line, end));
    for (size_t i = 0; i < MR_COUNT_OF(charts) && result == 0; i++) {
        charts[i]->duration = shown;
        result = mr_chart_close(charts[i]);
    }
    return result;
}

void mr_chart_sides_free(struct mr_chart_sides *sides)
{
    mr_chart_free(&sides->base);
    mr_chart_free(&sides->new);
    mr_chart_free(&sides->difference);
}
