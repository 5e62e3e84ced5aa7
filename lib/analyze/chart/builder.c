#include "analyze/chart/chart.h"

#include <errno.h>
#include <math.h>

#include "analyze/compare/runs.h"
#include "base/containers.h"
#include "base/macros.h"
#include "base/units.h"

/* A level stretch is drawn if it takes this share of the time between two heavy samples. */
#define LEVEL_SHARE_MIN 0.05

static void update_peak(struct mr_chart *chart, uint64_t rss)
{
    if (rss != MR_ABSENT && (double)rss > chart->peak) {
        chart->peak = (double)rss;
        chart->peak_time = chart->duration;
    }
}

static struct mr_chart_sample sample_of_total(int64_t time, uint64_t bytes)
{
    return (struct mr_chart_sample){.time = time,
                                    .total = bytes == MR_ABSENT ? NAN : (double)bytes};
}

static struct mr_chart_sample sample_of_categories(int64_t time, const struct mr_heavy *heavy,
                                                   enum mr_metric metric)
{
    struct mr_chart_sample sample = {.time = time, .total = heavy->classified ? 0 : NAN};

    for (int i = 0; heavy->classified && i < MR_CATEGORY_COUNT; i++) {
        const struct mr_usage *usage = &heavy->categories[i];
        const uint64_t bytes = metric == MR_PSS ? usage->pss : usage->rss;

        sample.categories[i] = bytes == MR_ABSENT ? 0 : (double)bytes;
        sample.total += sample.categories[i];
    }
    return sample;
}

/*
 * Adds a sample, and before it a point up to which the old size holds or from which the new one
 * does. The area under the curve is then the one that mr_area_add() gives for `progress`.
 */
static int add_with_progress(struct mr_chart_samples *samples, struct mr_chart_sample sample,
                             double progress)
{
    const struct mr_chart_sample *before =
        samples->count ? &samples->items[samples->count - 1] : NULL;
    const double level = fabs(1 - 2 * progress);

    if (before && !isnan(before->total + sample.total) && level >= LEVEL_SHARE_MIN) {
        const int64_t span = sample.time - before->time;
        const int64_t held = MR_MIN((int64_t)(level * (double)span), span);
        struct mr_chart_sample corner = progress < 0.5 ? *before : sample;

        corner.time += progress < 0.5 ? held : -held;
        if (mr_chart_add_sample(samples, &corner) < 0)
            return -ENOMEM;
    }
    return mr_chart_add_sample(samples, &sample);
}

static int add_light_sample(struct mr_chart_builder *builder, uint64_t rss)
{
    struct mr_chart *chart = &builder->chart;
    const struct mr_chart_sample sample = sample_of_total(chart->duration, rss);

    mr_area_add(&builder->light_rss, chart->duration, rss, MR_PROGRESS_LINEAR);
    update_peak(chart, rss);
    return mr_chart_add_sample(&chart->line, &sample);
}

static int add_heavy_sample(struct mr_chart_builder *builder, const struct mr_heavy *heavy)
{
    struct mr_chart *chart = &builder->chart;
    const int64_t time = chart->duration;
    const double progress =
        mr_heavy_progress(&builder->last_heavy, &builder->light_rss, time, heavy->metrics[MR_RSS]);
    int result =
        add_with_progress(&chart->stack, sample_of_categories(time, heavy, MR_RSS), progress);

    update_peak(chart, heavy->metrics[MR_RSS]);
    if (result == 0)
        result = add_with_progress(&builder->pss_stack, sample_of_categories(time, heavy, MR_PSS),
                                   progress);
    if (result == 0)
        result = add_with_progress(&builder->pss_line,
                                   sample_of_total(time, heavy->metrics[MR_PSS]), progress);
    return result;
}

static void switch_to_pss(struct mr_chart_builder *builder)
{
    struct mr_chart *chart = &builder->chart;

    free(chart->line.items);
    free(chart->stack.items);
    chart->metric = MR_PSS;
    chart->line = builder->pss_line;
    chart->stack = builder->pss_stack;
    builder->pss_line = builder->pss_stack = (struct mr_chart_samples){0};

    chart->peak = 0;
    MR_FOR_EACH(sample, &chart->line) {
        if (sample->total > chart->peak) {
            chart->peak = sample->total;
            chart->peak_time = sample->time;
        }
    }
}

static int add_trim(struct mr_chart *chart, const struct mr_trim *trim)
{
    return mr_chart_add_bar(&chart->trims, chart->duration, trim->released == MR_ABSENT,
                            (struct mr_traffic){.paged_out = mr_bytes_or_zero(trim->released)});
}

int mr_chart_builder_add_event(struct mr_chart_builder *builder, const struct mr_event *event)
{
    struct mr_chart *chart = &builder->chart;

    chart->duration = MR_MAX(chart->duration, event->time);
    if (mr_tree_sum_take(&builder->tree, event) < 0)
        return -ENOMEM;
    switch (event->kind) {
    case MR_EVENT_LIGHT:
        return builder->tree.counted
                   ? add_light_sample(builder, mr_running_sum_bytes(builder->tree.rss))
                   : 0;
    case MR_EVENT_HEAVY:
        return add_heavy_sample(builder, event->heavy);
    case MR_EVENT_PEAK:
        if (mr_tree_sum_has(&builder->tree, event->peak.slot))
            update_peak(chart, event->peak.rss);
        return 0;
    case MR_EVENT_ROUND:
        if (event->round->last) /* This event only closes the account of the rounds. */
            return 0;
        return mr_chart_add_bar(&chart->rounds, chart->duration, event->round->held,
                                mr_traffic_of(event->round));
    case MR_EVENT_TRIM:
        return add_trim(chart, &event->trim);
    default:
        return 0;
    }
}

int mr_chart_builder_finish(struct mr_chart_builder *builder, const struct mr_report *report)
{
    struct mr_chart *chart = &builder->chart;

    if (mr_headline_metric(report) == MR_PSS)
        switch_to_pss(builder);

    int result = mr_chart_close(chart);

    MR_FOR_EACH(phase, &report->phases)
        result = result ?: mr_chart_add_mark(&chart->phases, phase->start, phase->name);
    if (result == 0 && report->first_response.seen)
        result = mr_chart_add_mark(&chart->marks, report->first_response.time, "first response");
    return result;
}

void mr_chart_builder_free(struct mr_chart_builder *builder)
{
    mr_tree_sum_free(&builder->tree);
    mr_chart_free(&builder->chart);
    free(builder->pss_line.items);
    free(builder->pss_stack.items);
}
