#include "analyze/chart/chart.h"

#include <errno.h>
#include <math.h>

#include "analyze/curve/area.h"
#include "analyze/curve/tally.h"
#include "analyze/headline.h"
#include "base/array.h"
#include "base/units.h"

/* Of the time between two heavy samples. A shorter level stretch would not be seen. */
#define LEVEL_SHARE_MIN 0.05

struct mr_charting {
    struct mr_tally tally;
    struct mr_chart chart; /* its duration is the time of the latest event */

    /* Only the end shows whether the run leads with PSS. These then replace the chart's. */
    struct mr_chart_samples pss_line, pss_stack;

    struct mr_area light_rss;
    struct mr_last_heavy last_heavy;
};

int mr_charting_new(struct mr_charting **charting)
{
    *charting = calloc(1, sizeof(**charting));
    return *charting ? 0 : -ENOMEM;
}

static void offer_peak(struct mr_chart *chart, uint64_t rss)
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

/* As mr_area_add() does for the figures: the old or the new sample holds for a while. */
static int add_bent(struct mr_chart_samples *samples, struct mr_chart_sample sample,
                    double progress)
{
    const struct mr_chart_sample *before =
        samples->count ? &samples->items[samples->count - 1] : NULL;
    const double level = fabs(1 - 2 * progress);

    if (before && !isnan(before->total + sample.total) && level >= LEVEL_SHARE_MIN) {
        const int64_t span = sample.time - before->time;
        const int64_t held = MR_MIN((int64_t)(level * (double)span), span);
        struct mr_chart_sample knee = progress < 0.5 ? *before : sample;

        knee.time += progress < 0.5 ? held : -held;
        if (mr_chart_add_sample(samples, &knee) < 0)
            return -ENOMEM;
    }
    return mr_chart_add_sample(samples, &sample);
}

static int take_light(struct mr_charting *charting, uint64_t rss)
{
    struct mr_chart *chart = &charting->chart;
    const struct mr_chart_sample sample = sample_of_total(chart->duration, rss);

    mr_area_add(&charting->light_rss, chart->duration, rss, MR_PROGRESS_LINEAR);
    offer_peak(chart, rss);
    return mr_chart_add_sample(&chart->line, &sample);
}

static int take_heavy(struct mr_charting *charting, const struct mr_heavy *heavy)
{
    struct mr_chart *chart = &charting->chart;
    const int64_t time = chart->duration;
    const double progress = mr_heavy_progress(&charting->last_heavy, &charting->light_rss, time,
                                              heavy->metrics[MR_RSS]);
    int result = add_bent(&chart->stack, sample_of_categories(time, heavy, MR_RSS), progress);

    offer_peak(chart, heavy->metrics[MR_RSS]);
    if (result == 0)
        result =
            add_bent(&charting->pss_stack, sample_of_categories(time, heavy, MR_PSS), progress);
    if (result == 0)
        result =
            add_bent(&charting->pss_line, sample_of_total(time, heavy->metrics[MR_PSS]), progress);
    return result;
}

static void switch_to_pss(struct mr_charting *charting)
{
    struct mr_chart *chart = &charting->chart;

    free(chart->line.items);
    free(chart->stack.items);
    chart->metric = MR_PSS;
    chart->line = charting->pss_line;
    chart->stack = charting->pss_stack;
    charting->pss_line = charting->pss_stack = (struct mr_chart_samples){0};

    chart->peak = 0;
    MR_FOR_EACH(sample, &chart->line) {
        if (sample->total > chart->peak) {
            chart->peak = sample->total;
            chart->peak_time = sample->time;
        }
    }
}

/* To show another kind of event on every chart, call mr_chart_add_mark() for it here. */
int mr_charting_take(struct mr_charting *charting, const struct mr_event *event)
{
    struct mr_chart *chart = &charting->chart;

    chart->duration = MR_MAX(chart->duration, event->time);
    if (mr_tally_take(&charting->tally, event) < 0)
        return -ENOMEM;
    switch (event->kind) {
    case MR_EVENT_LIGHT:
        return charting->tally.counted ? take_light(charting, mr_tally_bytes(charting->tally.rss))
                                       : 0;
    case MR_EVENT_HEAVY:
        return take_heavy(charting, event->heavy);
    case MR_EVENT_PEAK:
        if (mr_tally_has(&charting->tally, event->peak.slot))
            offer_peak(chart, event->peak.rss);
        return 0;
    case MR_EVENT_ROUND:
        return mr_chart_lane_add_round(&chart->rounds, chart->duration, event->round);
    case MR_EVENT_TRIM:
        return mr_chart_lane_add_trim(&chart->trims, chart->duration, &event->trim);
    default:
        return 0;
    }
}

int mr_charting_finish(struct mr_charting *charting, const struct mr_report *report,
                       const struct mr_chart **chart)
{
    struct mr_chart *made = &charting->chart;

    if (mr_headline_metric(report) == MR_PSS)
        switch_to_pss(charting);

    int result = mr_chart_close(made);

    for (size_t i = 0; i < report->phases.count && result == 0; i++)
        result = mr_chart_add_mark(&made->phases, report->phases.items[i].start,
                                   report->phases.items[i].name);
    if (result == 0 && report->first_response.seen)
        result = mr_chart_add_mark(&made->marks, report->first_response.time, "first response");
    made->runs = 1;
    *chart = made;
    return result;
}

void mr_charting_freep(struct mr_charting **charting)
{
    if (!*charting)
        return;
    mr_tally_free(&(*charting)->tally);
    mr_chart_free(&(*charting)->chart);
    free((*charting)->pss_line.items);
    free((*charting)->pss_stack.items);
    mr_freep(charting);
}
