#include "analyze/analysis.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "analyze/allocations/accounts.h"
#include "analyze/curve/curves.h"
#include "analyze/curve/processes.h"
#include "analyze/findings/findings.h"
#include "analyze/growth/growth.h"
#include "analyze/last_minute.h"
#include "base/containers.h"
#include "base/text.h"
#include "base/units.h"

struct mr_analysis {
    /* The fields of the report that events set directly. */
    struct mr_report report;
    int64_t now;
    struct mr_warnings warnings;

    struct mr_process_table processes;
    struct mr_curves curves;
    struct mr_counter_curves counters;
    struct mr_growth growth;
    struct mr_reclaim reclaim;
    struct mr_accounts accounts;
    struct mr_cgroup_history cgroup;

    /* The last phase is under way and has the curves below. The others have their final figures. */
    struct mr_phases phases;
    struct mr_curves phase_curves; /* timed from its start; the first phase uses the run's */
    struct mr_counter_curves phase_counters; /* likewise */
    struct mr_reclaim phase_reclaim;

    /* The latest samples, with which the next phase begins. */
    uint64_t rss, swap;
    bool has_heavy;
    struct mr_heavy heavy; /* without its lists */
};

int mr_analysis_new(struct mr_analysis **analysis)
{
    struct mr_analysis *made = calloc(1, sizeof(*made));
    if (!made)
        return -ENOMEM;

    made->report.target.exit_code = -1;
    made->report.recorder.cpu = -1;
    made->rss = MR_ABSENT;
    made->heavy = mr_heavy_absent();
    *analysis = made;
    return 0;
}

static int add_start(struct mr_analysis *analysis, const struct mr_start *start)
{
    analysis->report.start = *start;
    analysis->report.start.command = NULL;
    analysis->report.target.pid = start->pid;
    return mr_target_set_command(&analysis->report.target, start->command);
}

static struct mr_phase *last_phase(const struct mr_phases *phases)
{
    return &phases->items[phases->count - 1];
}

static int64_t time_in_phase(const struct mr_analysis *analysis)
{
    return analysis->now - last_phase(&analysis->phases)->start;
}

static int add_light(struct mr_analysis *analysis)
{
    const struct mr_tree_sum *sum = &analysis->processes.sum;

    if (sum->counted == 0)
        return 0;
    analysis->report.recorder.light_samples++;
    analysis->rss = mr_running_sum_bytes(sum->rss);
    analysis->swap = mr_running_sum_bytes(sum->swap);
    if (analysis->phases.count > 1 &&
        mr_curves_add_light(&analysis->phase_curves, time_in_phase(analysis), analysis->rss,
                            analysis->swap) < 0)
        return -ENOMEM;
    return mr_curves_add_light(&analysis->curves, analysis->now, analysis->rss, analysis->swap);
}

/* A program that is exiting has already ended its threads, and a tree its main process. */
static void keep_traits(struct mr_analysis *analysis, const struct mr_heavy *heavy)
{
    const uint64_t peak = analysis->curves.heavy[MR_RSS].series.peak;

    if (heavy->classified && heavy->metrics[MR_RSS] >= peak - peak / 10)
        analysis->report.traits = heavy->traits;
}

static int add_heavy(struct mr_analysis *analysis, const struct mr_heavy *heavy)
{
    analysis->has_heavy = true;
    analysis->heavy = *heavy;
    mr_heavy_drop_lists(&analysis->heavy);
    if (mr_curves_add_heavy(&analysis->curves, analysis->now, heavy) < 0 ||
        (analysis->phases.count > 1 &&
         mr_curves_add_heavy(&analysis->phase_curves, time_in_phase(analysis), heavy) < 0))
        return -ENOMEM;
    if (heavy->estimated)
        return 0;

    if (heavy->reused)
        analysis->report.recorder.reused_samples++;
    else if (heavy->metrics[MR_RSS] != MR_ABSENT)
        analysis->report.recorder.heavy_samples++;

    /* A JVM outranks the shell that started it, and the one that cleans up after it. */
    analysis->report.target.runtime = MR_MAX(analysis->report.target.runtime, heavy->runtime);
    keep_traits(analysis, heavy);
    mr_growth_add_heavy(&analysis->growth, analysis->now, heavy);
    mr_cgroup_history_add_walk(&analysis->cgroup, analysis->now, heavy);

    if (analysis->phases.count > 1 &&
        mr_counter_curves_add(&analysis->phase_counters, time_in_phase(analysis), heavy,
                              &analysis->phase_curves) < 0)
        return -ENOMEM;
    return mr_counter_curves_add(&analysis->counters, analysis->now, heavy, &analysis->curves);
}

static int add_cgroup(struct mr_analysis *analysis, const struct mr_cgroup_sample *sample)
{
    mr_cgroup_history_add(&analysis->cgroup, analysis->now, sample);
    if (analysis->phases.count > 1 &&
        mr_curves_add_cgroup(&analysis->phase_curves, time_in_phase(analysis), sample) < 0)
        return -ENOMEM;
    return mr_curves_add_cgroup(&analysis->curves, analysis->now, sample);
}

static void add_exit(struct mr_analysis *analysis, uint32_t slot)
{
    if (!analysis->cgroup.has_sample)
        return;

    const struct mr_process_report process =
        mr_process_table_peek(&analysis->processes, slot, analysis->now);

    mr_cgroup_history_add_exit(&analysis->cgroup, analysis->now, &process);
}

static int add_collection(struct mr_analysis *analysis, uint64_t heap_live)
{
    if (analysis->phases.count > 1 &&
        mr_counter_curves_add_collection(&analysis->phase_counters, time_in_phase(analysis),
                                         heap_live) < 0)
        return -ENOMEM;
    return mr_counter_curves_add_collection(&analysis->counters, analysis->now, heap_live);
}

static void add_peak(struct mr_analysis *analysis, const struct mr_peak *peak)
{
    if (!mr_tree_sum_has(&analysis->processes.sum, peak->slot))
        return;
    analysis->curves.peak = MR_MAX(analysis->curves.peak, peak->rss);
    analysis->phase_curves.peak = MR_MAX(analysis->phase_curves.peak, peak->rss);
}

/* Makes "STEM", "STEM-2" and so on. `stem` is valid UTF-8, and is cut between characters to fit. */
static void make_numbered_name(char name[MR_PHASE_NAME_BYTES], const char *stem, int number)
{
    char suffix[16] = "";

    if (number > 1)
        (void)snprintf(suffix, sizeof(suffix), "-%d", number);

    size_t length = strnlen(stem, MR_PHASE_NAME_BYTES - 1 - strlen(suffix));

    while (length > 0 && ((unsigned char)stem[length] & 0xc0) == 0x80)
        length--;
    memcpy(name, stem, length);
    memcpy(name + length, suffix, strlen(suffix) + 1);
}

static int push_phase(struct mr_phases *phases, int64_t start, const char *name)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer stem = {0};
    struct mr_phase phase = {.start = start};
    int number = 1;

    /* The name is repaired as in a recording, so that a replay finds the same duplicates. */
    mr_text_repair(&stem, name);
    do
        make_numbered_name(phase.name, mr_buffer_text(&stem), number++);
    while (mr_phases_find(phases, phase.name));

    if (stem.failed || !MR_RESERVE(phases, phases->count + 1))
        return -ENOMEM;
    phases->items[phases->count++] = phase;
    return 0;
}

static void close_phase(const struct mr_analysis *analysis, struct mr_phase *phase)
{
    const bool is_first = analysis->phases.count == 1;

    phase->duration = analysis->now - phase->start;
    mr_curves_report(is_first ? &analysis->curves : &analysis->phase_curves, phase->duration,
                     &phase->footprint);
    mr_counter_curves_report_common(is_first ? &analysis->counters : &analysis->phase_counters,
                                    phase->duration, &phase->footprint);
    mr_reclaim_report(&analysis->phase_reclaim, analysis->now, &phase->disclaim, &phase->trim);
}

static int repeat_samples(const struct mr_analysis *analysis, struct mr_curves *curves,
                          int64_t time)
{
    if (analysis->report.recorder.light_samples > 0 &&
        mr_curves_add_light(curves, time, analysis->rss, analysis->swap) < 0)
        return -ENOMEM;
    if (analysis->cgroup.has_sample &&
        mr_curves_add_cgroup(curves, time, &analysis->cgroup.sample) < 0)
        return -ENOMEM;
    return analysis->has_heavy ? mr_curves_add_heavy(curves, time, &analysis->heavy) : 0;
}

static int begin_phase(struct mr_analysis *analysis, const char *name)
{
    struct mr_phases *phases = &analysis->phases;
    struct mr_heavy border = analysis->heavy;

    border.counters = analysis->counters.latest;
    if (phases->count == MR_PHASES_MAX) {
        mr_warnings_add(&analysis->warnings, "too_many_phases",
                        "A run has at most %d phases. The last of them goes on to the end.",
                        MR_PHASES_MAX);
        return 0;
    }
    if (phases->count == 0 && (analysis->now == 0 || strcmp(name, MR_PHASE_STARTUP) == 0))
        return push_phase(phases, 0, name);
    if (phases->count == 0 && push_phase(phases, 0, MR_PHASE_STARTUP) < 0)
        return -ENOMEM;

    close_phase(analysis, last_phase(phases));
    mr_reclaim_begin_phase(&analysis->phase_reclaim, analysis->now);
    mr_curves_free(&analysis->phase_curves);
    mr_counter_curves_free(&analysis->phase_counters);

    /*
     * Repeating the samples at the border keeps any line from crossing it, so the phases' areas add
     * up to the run's.
     */
    if (repeat_samples(analysis, &analysis->curves, analysis->now) < 0 ||
        repeat_samples(analysis, &analysis->phase_curves, 0) < 0 ||
        mr_counter_curves_add(&analysis->phase_counters, 0, &border, &analysis->phase_curves) < 0)
        return -ENOMEM;
    return push_phase(phases, analysis->now, name);
}

static void add_first_response(struct mr_analysis *analysis)
{
    struct mr_first_response *response = &analysis->report.first_response;
    const struct mr_heavy *heavy = &analysis->heavy;

    if (response->seen)
        return;
    response->seen = true;
    response->time = analysis->now;

    /* The walk's RSS is preferred, because the categories add up to it. */
    memcpy(response->metrics, heavy->metrics, sizeof(response->metrics));
    if (heavy->metrics[MR_RSS] == MR_ABSENT)
        response->metrics[MR_RSS] = analysis->rss;
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++)
        response->categories[i] = heavy->classified ? heavy->categories[i].rss : MR_ABSENT;
}

static void add_end(struct mr_analysis *analysis, const struct mr_end *end)
{
    analysis->report.complete = true;
    analysis->report.outcome = end->outcome;
    analysis->report.target.exit_code = end->exit_code;
    analysis->report.target.signal = end->signal;
    analysis->report.recorder.cpu = end->cpu;
}

static int dispatch(struct mr_analysis *analysis, const struct mr_event *event)
{
    switch (event->kind) {
    case MR_EVENT_START:
        return add_start(analysis, event->start);
    case MR_EVENT_JOIN:
        break;
    case MR_EVENT_LEAVE:
        add_exit(analysis, event->leave);
        break;
    case MR_EVENT_CGROUP:
        return add_cgroup(analysis, event->cgroup);
    case MR_EVENT_LIGHT:
        return add_light(analysis);
    case MR_EVENT_HEAVY:
        return add_heavy(analysis, event->heavy);
    case MR_EVENT_SHIFTS:
        return mr_growth_add_shifts(&analysis->growth, analysis->now, event->shifts);
    case MR_EVENT_PEAK:
        add_peak(analysis, &event->peak);
        break;
    case MR_EVENT_MISSED:
        analysis->report.recorder.missed_samples += event->missed;
        break;
    case MR_EVENT_WARNING:
        mr_warnings_add(&analysis->warnings, event->warning->code, "%s", event->warning->message);
        break;
    case MR_EVENT_PHASE:
        return begin_phase(analysis, event->phase);
    case MR_EVENT_READY:
        add_first_response(analysis);
        break;
    case MR_EVENT_SCORE:
        analysis->report.has_score = true;
        analysis->report.score = event->score;
        break;
    case MR_EVENT_COLLECTION:
        return add_collection(analysis, event->heap_live);
    case MR_EVENT_ROUND:
        mr_reclaim_add_round(&analysis->reclaim, analysis->now, event->round);
        mr_reclaim_add_round(&analysis->phase_reclaim, analysis->now, event->round);
        break;
    case MR_EVENT_TRIM:
        mr_trim_report_add(&analysis->reclaim.trim, &event->trim);
        mr_trim_report_add(&analysis->phase_reclaim.trim, &event->trim);
        break;
    case MR_EVENT_ORIGIN:
        return mr_accounts_add_origin(&analysis->accounts, event->origin);
    case MR_EVENT_ALLOCATIONS:
        return mr_accounts_add(&analysis->accounts, analysis->now,
                               MR_MAX(analysis->phases.count, 1) - 1, event->allocations);
    case MR_EVENT_END:
        add_end(analysis, &event->end);
        break;
    }
    return 0;
}

static int handle_event(void *context, const struct mr_event *event)
{
    struct mr_analysis *analysis = context;
    struct mr_process_table *processes = &analysis->processes;

    analysis->now = MR_MAX(analysis->now, event->time);
    mr_accounts_observe(&analysis->accounts, event);
    if (event->kind == MR_EVENT_LEAVE && mr_tree_sum_has(&processes->sum, event->leave))
        mr_accounts_note_exit(&analysis->accounts, processes->sum.items[event->leave].join_time,
                              analysis->now);
    if (mr_tree_sum_take(&processes->sum, event) < 0 || dispatch(analysis, event) < 0)
        return -ENOMEM;
    return mr_process_table_take(processes, analysis->now, event, analysis->curves.progress);
}

struct mr_sink mr_analysis_sink(struct mr_analysis *analysis)
{
    return (struct mr_sink){handle_event, analysis};
}

/* A warning that nothing could be trimmed is dropped if something was trimmed after all. */
static void report_warnings(const struct mr_analysis *analysis, struct mr_report *report)
{
    MR_FOR_EACH(warning, &analysis->warnings) {
        if (analysis->reclaim.trim.count == 0 ||
            (strcmp(warning->code, "no_way_in") != 0 && strcmp(warning->code, "trim_idle") != 0))
            mr_warnings_add(&report->warnings, warning->code, "%s", warning->message);
    }
}

static void report_footprint(const struct mr_analysis *analysis, struct mr_report *report)
{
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
}

static int report_phases(const struct mr_analysis *analysis, struct mr_report *report)
{
    const struct mr_phases *phases = &analysis->phases;

    if (phases->count == 0)
        return 0;
    if (!MR_RESERVE(&report->phases, phases->count))
        return -ENOMEM;
    memcpy(report->phases.items, phases->items, phases->count * sizeof(*phases->items));
    report->phases.count = phases->count;
    close_phase(analysis, last_phase(&report->phases));
    return 0;
}

static void warn_of_unknown(struct mr_report *report)
{
    const enum mr_metric metric = mr_headline_metric(report);
    const struct mr_category_report *categories = report->footprint.categories;
    uint64_t whole = 0;

    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        whole += mr_category_mean(&categories[i], metric);
    mr_unknown_warn(&report->warnings, mr_category_mean(&categories[MR_UNKNOWN], metric), whole,
                    metric == MR_PSS ? "mean PSS" : "mean RSS", false);
}

int mr_analysis_progress(const struct mr_analysis *analysis, struct mr_report *report)
{
    mr_report_free(report);
    *report = analysis->report;
    report->target.command = NULL;
    if (mr_target_set_command(&report->target, analysis->report.target.command) < 0)
        return -ENOMEM;

    report->start.command = report->target.command;
    report->duration = analysis->now;
    mr_reclaim_report(&analysis->reclaim, analysis->now, &report->disclaim, &report->trim);
    report_warnings(analysis, report);
    report_footprint(analysis, report);
    mr_cgroup_history_report(&analysis->cgroup, report);
    mr_counter_curves_report_common(&analysis->counters, analysis->now, &report->footprint);
    if (mr_counter_curves_report(&analysis->counters, report) < 0 ||
        report_phases(analysis, report) < 0 ||
        mr_process_table_report(&analysis->processes, report) < 0 ||
        mr_growth_report(&analysis->growth, &analysis->counters, report) < 0)
        return -ENOMEM;
    warn_of_unknown(report);
    return 0;
}

int mr_analysis_report(const struct mr_analysis *analysis, struct mr_report *report)
{
    int result = mr_analysis_progress(analysis, report);

    if (result == 0)
        result = mr_accounts_report(&analysis->accounts, &report->allocations);
    if (result == 0)
        result = mr_report_add_findings(report);
    if (result == 0 && !analysis->report.complete) {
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
    mr_target_free(&(*analysis)->report.target);
    mr_warnings_free(&(*analysis)->warnings);
    mr_process_table_free(&(*analysis)->processes);
    mr_curves_free(&(*analysis)->curves);
    mr_curves_free(&(*analysis)->phase_curves);
    free((*analysis)->phases.items);
    mr_counter_curves_free(&(*analysis)->counters);
    mr_counter_curves_free(&(*analysis)->phase_counters);
    free((*analysis)->growth.regions.items);
    mr_accounts_free(&(*analysis)->accounts);
    free(*analysis);
    *analysis = NULL;
}
