#include "analyze/analysis.h"

#include <errno.h>

#include "analyze/allocations/accounts.h"
#include "analyze/curve/curves.h"
#include "analyze/curve/gauges.h"
#include "analyze/curve/members.h"
#include "analyze/curve/phases.h"
#include "analyze/curve/tally.h"
#include "analyze/growth/growth.h"
#include "analyze/headline.h"
#include "base/units.h"

struct mr_analysis {
    struct mr_start start;
    struct mr_target target;
    int64_t now;
    bool ended;
    enum mr_outcome outcome;
    struct mr_recorder_report recorder;
    struct mr_warnings warnings;
    struct mr_tally tally;
    struct mr_member_table members;
    struct mr_curves curves;
    struct mr_phasing phasing;
    struct mr_first_response first_response;
    bool has_score;
    double score;
    struct mr_gauge_curves gauges;
    struct mr_growth growth;
    struct mr_reclaim reclaim;
    struct mr_accounts accounts;
};

int mr_analysis_new(struct mr_analysis **analysis)
{
    struct mr_analysis *made = calloc(1, sizeof(*made));
    if (!made)
        return -ENOMEM;

    made->target.exit_code = -1;
    made->recorder.cpu = -1;
    mr_curves_init(&made->curves);
    *analysis = made;
    return 0;
}

static int take_start(struct mr_analysis *analysis, const struct mr_start *start)
{
    analysis->start = *start;
    analysis->start.command = NULL;
    analysis->target.pid = start->pid;
    return mr_target_set_command(&analysis->target, start->command);
}

static int take_light(struct mr_analysis *analysis, const struct mr_light *light)
{
    int result = mr_member_table_add_light(&analysis->members, analysis->now, light);

    if (result < 0 || analysis->tally.counted == 0)
        return result;
    analysis->recorder.light_samples++;

    uint64_t rss = mr_tally_bytes(analysis->tally.rss);
    uint64_t swap = mr_tally_bytes(analysis->tally.swap);

    result = mr_phasing_add_light(&analysis->phasing, analysis->now, rss, swap);
    return result < 0 ? result : mr_curves_add_light(&analysis->curves, analysis->now, rss, swap);
}

/* What only a real sample tells. */
static int take_walk(struct mr_analysis *analysis, const struct mr_heavy *heavy)
{
    if (heavy->reused)
        analysis->recorder.reused_samples++;
    else if (heavy->metrics[MR_RSS] != MR_ABSENT)
        analysis->recorder.heavy_samples++;

    /* A JVM outranks the shell that started it, and the one that cleans up after it. */
    analysis->target.runtime = MR_MAX(analysis->target.runtime, heavy->runtime);
    if (analysis->members.seen == 1 && heavy->metrics[MR_RSS] != MR_ABSENT)
        mr_member_table_add_peak(&analysis->members,
                                 &(struct mr_peak){.rss = heavy->metrics[MR_RSS]});
    mr_growth_add_heavy(&analysis->growth, analysis->now, heavy);

    /* A runtime's counters also move while RSS does not. They follow it only across a step. */
    return mr_gauge_curves_add(&analysis->gauges, analysis->now, &heavy->gauges,
                               heavy->extra ? analysis->curves.progress : 0.5);
}

static int take_heavy(struct mr_analysis *analysis, const struct mr_heavy *heavy)
{
    int result = mr_curves_add_heavy(&analysis->curves, analysis->now, heavy);

    if (result == 0)
        result = mr_phasing_add_heavy(&analysis->phasing, analysis->now, heavy);
    if (result == 0 && !heavy->estimated)
        result = take_walk(analysis, heavy);
    return result < 0 ? result
                      : mr_member_table_add_heavy(&analysis->members, analysis->now, heavy,
                                                  analysis->curves.progress);
}

static void take_peak(struct mr_analysis *analysis, const struct mr_peak *peak)
{
    if (!mr_member_table_add_peak(&analysis->members, peak))
        return;
    mr_curves_add_peak(&analysis->curves, peak->rss);
    mr_phasing_add_peak(&analysis->phasing, peak->rss);
}

static int take_phase(struct mr_analysis *analysis, const char *name)
{
    int result = mr_phasing_begin(&analysis->phasing, &analysis->curves, analysis->now, name);

    if (result != -E2BIG)
        return result;
    mr_warnings_add(&analysis->warnings, "too_many_phases",
                    "A run has at most %d phases. The last of them goes on to the end.",
                    MR_PHASES_MAX);
    return 0;
}

static void take_end(struct mr_analysis *analysis, const struct mr_end *end)
{
    analysis->ended = true;
    analysis->outcome = end->outcome;
    analysis->target.exit_code = end->exit_code;
    analysis->target.signal = end->signal;
    analysis->recorder.cpu = end->cpu;
}

static int take(void *context, const struct mr_event *event)
{
    struct mr_analysis *analysis = context;

    analysis->now = MR_MAX(analysis->now, event->time);
    if (mr_tally_take(&analysis->tally, event) < 0 ||
        mr_accounts_observe(&analysis->accounts, analysis->now, event) < 0)
        return -ENOMEM;
    switch (event->kind) {
    case MR_EVENT_START:
        return take_start(analysis, event->start);
    case MR_EVENT_JOIN:
        return mr_member_table_join(&analysis->members, &event->join);
    case MR_EVENT_LEAVE:
        return mr_member_table_leave(&analysis->members, analysis->now, event->leave);
    case MR_EVENT_LIGHT:
        return take_light(analysis, &event->light);
    case MR_EVENT_HEAVY:
        return take_heavy(analysis, event->heavy);
    case MR_EVENT_SHIFTS:
        return mr_growth_add_shifts(&analysis->growth, analysis->now, event->shifts);
    case MR_EVENT_PEAK:
        take_peak(analysis, &event->peak);
        break;
    case MR_EVENT_MISSED:
        analysis->recorder.missed_samples += event->missed;
        break;
    case MR_EVENT_WARNING:
        mr_warnings_add(&analysis->warnings, event->warning->code, "%s", event->warning->message);
        break;
    case MR_EVENT_PHASE:
        return take_phase(analysis, event->phase);
    case MR_EVENT_READY:
        if (!analysis->first_response.seen)
            analysis->first_response = mr_phasing_response(&analysis->phasing, analysis->now);
        break;
    case MR_EVENT_SCORE:
        analysis->has_score = true;
        analysis->score = event->score;
        break;
    case MR_EVENT_ROUND:
        mr_reclaim_add_round(&analysis->reclaim, analysis->now, event->round);
        mr_reclaim_add_round(&analysis->phasing.reclaim, analysis->now, event->round);
        break;
    case MR_EVENT_TRIM:
        mr_reclaim_add_trim(&analysis->reclaim, &event->trim);
        mr_reclaim_add_trim(&analysis->phasing.reclaim, &event->trim);
        break;
    case MR_EVENT_ORIGIN:
        return mr_accounts_add_origin(&analysis->accounts, event->origin);
    case MR_EVENT_ALLOCATIONS:
        return mr_accounts_add(&analysis->accounts, analysis->now,
                               MR_MAX(analysis->phasing.phases.count, 1) - 1, event->allocations);
    case MR_EVENT_END:
        take_end(analysis, &event->end);
        break;
    }
    return 0;
}

struct mr_sink mr_analysis_sink(struct mr_analysis *analysis)
{
    return (struct mr_sink){take, analysis};
}

int mr_analysis_progress(const struct mr_analysis *analysis, struct mr_report *report)
{
    mr_report_free(report);
    report->target = analysis->target;
    report->target.command = NULL;
    int result = mr_target_set_command(&report->target, analysis->target.command);
    if (result < 0)
        return result;

    report->start = analysis->start;
    report->start.command = report->target.command;
    report->duration = analysis->now;
    report->outcome = analysis->outcome;
    report->complete = analysis->ended;
    report->recorder = analysis->recorder;
    report->first_response = analysis->first_response;
    report->has_score = analysis->has_score;
    report->score = analysis->score;
    mr_reclaim_report(&analysis->reclaim, analysis->now, &report->disclaim, &report->trim);
    mr_warnings_merge(&report->warnings, &analysis->warnings);
    mr_reclaim_drop_outdated_warnings(&analysis->reclaim, &report->warnings);

    int64_t gap = mr_curves_report(&analysis->curves, analysis->now, &report->footprint);
    if (gap > 0)
        mr_warnings_add(&report->warnings, "gaps",
                        "Some figures could not be measured for %s of %s. Their areas and means "
                        "leave that time out.",
                        mr_units_duration(gap).text, mr_units_duration(analysis->now).text);

    const double unwalked =
        report->footprint.unwalked.area / report->footprint.metrics[MR_RSS].area;
    if (unwalked > 1 - MR_COVERAGE_MIN && report->footprint.classified &&
        report->footprint.unwalked.mean > MR_MIB)
        mr_warnings_add(&report->warnings, "unwalked",
                        "%.0f%% of the mean RSS came and went between page walks, and counts as "
                        "unknown. A higher --cpu-budget allows more walks.",
                        unwalked * 100);
    result = mr_gauge_curves_report(&analysis->gauges, report);
    if (result == 0)
        result = mr_phasing_report(&analysis->phasing, &analysis->curves, report);
    if (result == 0)
        result = mr_member_table_report(&analysis->members, report);
    if (result == 0)
        result = mr_growth_report(&analysis->growth, &analysis->gauges, report);
    mr_headline_warn_of_unknown(report);
    return result;
}

int mr_analysis_report(const struct mr_analysis *analysis, struct mr_report *report)
{
    int result = mr_analysis_progress(analysis, report);

    if (result == 0)
        result = mr_accounts_report(&analysis->accounts, &report->allocations);
    if (result == 0 && !analysis->ended) {
        report->outcome = MR_OUTCOME_ERROR;
        mr_warnings_add(&report->warnings, "cut_off",
                        "The recording has no end: its recorder was killed, or is still running. "
                        "The figures cover the first %s.",
                        mr_units_duration(analysis->now).text);
    }
    return result;
}

void mr_analysis_freep(struct mr_analysis **analysis)
{
    if (!*analysis)
        return;
    mr_target_free(&(*analysis)->target);
    mr_warnings_free(&(*analysis)->warnings);
    mr_tally_free(&(*analysis)->tally);
    mr_member_table_free(&(*analysis)->members);
    mr_curves_free(&(*analysis)->curves);
    mr_phasing_free(&(*analysis)->phasing);
    mr_gauge_curves_free(&(*analysis)->gauges);
    mr_growth_free(&(*analysis)->growth);
    mr_accounts_free(&(*analysis)->accounts);
    free(*analysis);
    *analysis = NULL;
}
