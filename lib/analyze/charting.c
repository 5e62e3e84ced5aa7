#include "analyze/chart.h"

#include <errno.h>
#include <math.h>

#include "analyze/tally.h"
#include "base/array.h"
#include "base/units.h"

struct mr_charting {
    struct mr_tally tally;
    struct mr_chart chart; /* its duration is the time of the latest event */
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

static int take_light(struct mr_chart *chart, uint64_t rss)
{
    struct mr_chart_sample sample = {.time = chart->duration, .total = NAN};

    if (rss != MR_ABSENT)
        sample.total = (double)rss;
    offer_peak(chart, rss);
    return mr_chart_add_sample(&chart->line, &sample);
}

static int take_heavy(struct mr_chart *chart, const struct mr_heavy *heavy)
{
    struct mr_chart_sample sample = {.time = chart->duration, .total = NAN};

    offer_peak(chart, heavy->metrics[MR_RSS]);
    if (heavy->classified) {
        sample.total = 0;
        for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
            if (heavy->categories[i].rss != MR_ABSENT)
                sample.categories[i] = (double)heavy->categories[i].rss;
            sample.total += sample.categories[i];
        }
    }
    return mr_chart_add_sample(&chart->stack, &sample);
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
        return charting->tally.counted ? take_light(chart, mr_tally_bytes(charting->tally.rss)) : 0;
    case MR_EVENT_HEAVY:
        return take_heavy(chart, event->heavy);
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
    mr_freep(charting);
}
