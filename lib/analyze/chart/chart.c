#include "analyze/chart/chart.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/containers.h"

/* A step keeps up to three samples, so thinning frees nearly a quarter of a full list. */
#define SAMPLE_STEPS (MR_CHART_SAMPLES_MAX / 4)

/* Returns a power of two, so that a later, longer step is made of whole earlier ones. */
static int64_t step_for(int64_t end)
{
    int64_t step = 1;

    while (end / step >= SAMPLE_STEPS)
        step *= 2;
    return step;
}

static void keep_extremes_of_step(const struct mr_chart_sample *items, size_t count, bool *keep)
{
    size_t low = count, high = count, gap = count;

    for (size_t i = 0; i < count; i++) {
        if (isnan(items[i].total)) {
            gap = MR_MIN(gap, i);
            continue;
        }
        if (low == count || items[i].total < items[low].total)
            low = i;
        if (high == count || items[i].total >= items[high].total)
            high = i;
    }
    if (low < count)
        keep[low] = keep[high] = true;
    if (gap < count)
        keep[gap] = true;
}

/* A category may peak while another shrinks, so that the total does not show it. */
static void keep_category_peaks(const struct mr_chart_samples *samples, bool *keep)
{
    for (int category = 0; category < MR_CATEGORY_COUNT; category++) {
        size_t high = 0;

        for (size_t i = 1; i < samples->count; i++)
            if (samples->items[i].categories[category] > samples->items[high].categories[category])
                high = i;
        keep[high] = true;
    }
}

/* Samples are kept or dropped and never averaged, so every size that is drawn was measured. */
static void thin_samples(struct mr_chart_samples *samples)
{
    struct mr_chart_sample *items = samples->items;
    const size_t count = samples->count;
    const int64_t step = step_for(items[count - 1].time);
    bool keep[MR_CHART_SAMPLES_MAX] = {true};

    keep[count - 1] = true;
    keep_category_peaks(samples, keep);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && items[end].time / step == items[first].time / step)
            end++;
        keep_extremes_of_step(items + first, end - first, keep + first);
    }

    samples->step = step;
    samples->count = 0;
    for (size_t i = 0; i < count; i++)
        if (keep[i])
            items[samples->count++] = items[i];
}

int mr_chart_add_sample(struct mr_chart_samples *samples, const struct mr_chart_sample *sample)
{
    if (isnan(sample->total) &&
        (samples->count == 0 || isnan(samples->items[samples->count - 1].total)))
        return 0;
    if (samples->count == MR_CHART_SAMPLES_MAX)
        thin_samples(samples);

    return MR_APPEND(samples, *sample);
}

/* Adds `next` to `bar` and returns true, if both lie in the same step. */
static bool merge_bars(struct mr_chart_bar *bar, const struct mr_chart_bar *next, int64_t step)
{
    if (step == 0 || bar->time / step != next->time / step)
        return false;
    bar->end = next->end;
    bar->count += next->count;
    bar->idle += next->idle;
    mr_traffic_add(&bar->traffic, &next->traffic);
    return true;
}

/* The step is a power of two, so that a longer one is made of whole earlier ones. */
static void double_step(struct mr_chart_lane *lane)
{
    struct mr_chart_bar *last = lane->items;

    lane->step = MR_MAX(2 * lane->step, 1);
    for (size_t i = 1; i < lane->count; i++) {
        if (!merge_bars(last, &lane->items[i], lane->step))
            *++last = lane->items[i];
    }
    lane->count = (size_t)(last - lane->items) + 1;
}

int mr_chart_add_bar(struct mr_chart_lane *lane, int64_t time, bool idle, struct mr_traffic traffic)
{
    const struct mr_chart_bar bar = {time, time, 1, idle, traffic};

    while (lane->count == MR_CHART_BARS_MAX)
        double_step(lane);
    if (lane->count > 0 && merge_bars(&lane->items[lane->count - 1], &bar, lane->step))
        return 0;

    return MR_APPEND(lane, bar);
}

int mr_chart_add_mark(struct mr_chart_marks *marks, int64_t time, const char *label)
{
    struct mr_chart_mark *mark = MR_PUSH(marks);
    if (!mark)
        return -ENOMEM;

    for (; mark > marks->items && mark[-1].time > time; mark--)
        *mark = mark[-1];
    *mark = (struct mr_chart_mark){.time = time};
    (void)snprintf(mark->label, sizeof(mark->label), "%s", label);
    return 0;
}

static int close_samples(struct mr_chart_samples *samples, int64_t end)
{
    /* Without this, the latest part would be drawn finer than the rest. */
    if (samples->step > 0)
        thin_samples(samples);
    return mr_chart_add_sample(samples, &(struct mr_chart_sample){.time = end, .total = NAN});
}

int mr_chart_close(struct mr_chart *chart)
{
    int result = close_samples(&chart->line, chart->duration);

    return result < 0 ? result : close_samples(&chart->stack, chart->duration);
}

bool mr_chart_has_layer(const struct mr_chart *chart, int layer)
{
    MR_FOR_EACH(sample, &chart->stack) {
        if (fabs(sample->categories[layer]) > 0)
            return true;
    }
    return false;
}

void mr_chart_free(struct mr_chart *chart)
{
    free(chart->line.items);
    free(chart->stack.items);
    free(chart->phases.items);
    free(chart->marks.items);
    free(chart->rounds.items);
    free(chart->trims.items);
    memset(chart, 0, sizeof(*chart));
}
