/* A run reduced to its figures: plain data, for the outputs. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "analyze/allocations/allocation_report.h"
#include "model/event.h"
#include "model/figure.h"
#include "model/finding.h"

/* One size over a run, weighted by time. Unless `measured`, the rest means nothing. */
struct mr_stats {
    bool measured;
    double coverage; /* the share of the run that it covers, by time and by RSS: 0 to 1 */
    double area;     /* byte-seconds */
    double growth;   /* bytes a second; NaN if there was only one sample */
    uint64_t mean, peak, p50, p95, first, last;
};

/* Returns NaN if it was not measured. */
double mr_stats_value(const struct mr_stats *stats, enum mr_statistic statistic);

/*
 * The shape of a size: its mean over each of `count` equal steps, which span the run (the last
 * may be cut short). A step in which nothing was measured is MR_ABSENT. There are at least half
 * of MR_TIMELINE_MAX steps unless the run lasted only microseconds; none if it was not measured.
 */
#define MR_TIMELINE_MAX 128
struct mr_timeline {
    int64_t step;
    size_t count;
    uint64_t bytes[MR_TIMELINE_MAX];
};

/*
 * A category that never had a byte, resident or swapped, is not `present`. One whose runtime was
 * not recognised is, and its figures are not `measured`.
 */
struct mr_category_report {
    bool present;
    struct mr_stats rss, pss, swap;
    struct mr_timeline timeline, pss_timeline; /* of its RSS, and of its PSS */
};

struct mr_footprint {
    struct mr_stats metrics[MR_METRIC_COUNT];
    struct mr_timeline timelines[MR_METRIC_COUNT];
    bool classified; /* if not, no category is present */
    struct mr_category_report categories[MR_CATEGORY_COUNT];
    struct mr_stats unwalked; /* the RSS that is unknown because no walk saw it */
    uint64_t missed_peak;     /* the peak of RSS less the heavy samples' peak; or MR_ABSENT */
    struct mr_stats counters[MR_COMMON_COUNTER_COUNT];
    enum mr_basis basis; /* of the last value of `heap_live` */
    struct mr_stats cgroup[MR_CGROUP_SIZE_COUNT];
};

/* A counter's figures begin with the first sample that named it. */
struct mr_counter_report {
    char name[MR_COUNTER_NAME_BYTES];
    enum mr_category category;
    struct mr_stats stats;
    struct mr_timeline timeline;
};

struct mr_counter_reports {
    struct mr_counter_report *items;
    size_t count, capacity;
};

struct mr_growing_range {
    struct mr_shift_region region;
    double rate;
};

/* A category (its RSS and swap together) or a counter whose floor is rising steadily. */
#define MR_GROWING_RANGES_MAX 8
struct mr_growing {
    enum mr_category category;
    char counter[MR_COUNTER_NAME_BYTES]; /* "" for the category itself */
    double rate;                         /* bytes a second */
    int64_t since;
    size_t range_count;
    struct mr_growing_range ranges[MR_GROWING_RANGES_MAX]; /* of the category; the fastest first */
};

struct mr_growing_list {
    struct mr_growing *items; /* categories, then counters; of each, the fastest first */
    size_t count, capacity;
};

/* The places where memory is after rounds of disclaim have paged it out. */
enum mr_page_location {
    MR_REALLY_FREE, /* the machine has this RAM back */
    MR_IN_PAGE_CACHE,
    MR_IN_SWAP_CACHE,
    MR_IN_ZRAM,
    MR_OUT,     /* all of it: the sum of those four */
    MR_IN_SWAP, /* the anonymous part of it, cached or not */
    MR_PAGE_LOCATION_COUNT,
};

extern const char *const mr_page_location_keys[MR_PAGE_LOCATION_COUNT]; /* in JSON */

struct mr_traffic {
    uint64_t paged_out, refaulted;
    uint64_t marked; /* by gentle rounds; no part of `paged_out` */
};

struct mr_disclaim_report {
    bool seen;                     /* a round, or the measurement at the end */
    uint64_t rounds, held, gentle; /* the first includes the others */
    struct mr_traffic total, categories[MR_CATEGORY_COUNT];
    uint64_t skipped[MR_SKIP_COUNT]; /* by the last round that knew; all 0 if none did */
    uint64_t major_faults, stall;    /* they and the two below may be MR_ABSENT */
    uint64_t mean[MR_PAGE_LOCATION_COUNT], last[MR_PAGE_LOCATION_COUNT];
    struct mr_owner_reach owner; /* by the last round that had one */
};

struct mr_trim_report {
    uint64_t count;
    uint64_t released; /* MR_ABSENT if no trim measured it */
};

/* Returns what a round paged out, marked and saw come back, summed over the categories. */
struct mr_traffic mr_traffic_of(const struct mr_round *round);

/* Sums stop at the largest number that JSON's integers hold. */
void mr_traffic_add(struct mr_traffic *sum, const struct mr_traffic *more);

/* Returns the sum over all reasons. */
uint64_t mr_skipped_total(const uint64_t skipped[MR_SKIP_COUNT]);

/* These add to the sums of a report that starts zeroed. They leave `mean` and `last` alone. */
void mr_disclaim_report_add(struct mr_disclaim_report *sums, const struct mr_round *round);
void mr_trim_report_add(struct mr_trim_report *sums, const struct mr_trim *trim);

struct mr_process_report {
    pid_t pid;
    char name[64];            /* raw bytes */
    struct mr_stats rss, pss; /* over its own life in the run, not over the whole run */
};

/* Of the processes that have left, only this many are kept: the largest by area. */
#define MR_DEPARTED_MAX 1000
struct mr_process_reports {
    struct mr_process_report *items;
    size_t count, capacity;
};

struct mr_recorder_report {
    uint64_t light_samples, heavy_samples, reused_samples, missed_samples;
    int64_t cpu; /* -1 unless the run is complete */
};

/* A named stretch of the run, which lasts until the next one starts. */
struct mr_phase {
    char name[MR_PHASE_NAME_BYTES]; /* raw bytes; no two of a run have the same */
    int64_t start, duration;
    struct mr_footprint footprint;
    struct mr_disclaim_report disclaim;
    struct mr_trim_report trim;
};

#define MR_PHASES_MAX 256
struct mr_phases {
    struct mr_phase *items;
    size_t count, capacity;
};

/* Returns the phase of that name, or NULL. */
const struct mr_phase *mr_phases_find(const struct mr_phases *phases, const char *name);

/* The moment at which --ready first succeeded. Sizes may be MR_ABSENT. */
struct mr_first_response {
    bool seen;
    int64_t time;
    uint64_t metrics[MR_METRIC_COUNT];
    uint64_t categories[MR_CATEGORY_COUNT];
};

/* A cgroup's breakdown at the last sample before an OOM kill or else of the run, and earlier. */
struct mr_last_minute {
    bool seen, killed;
    int64_t from, to; /* a minute apart, unless the run is shorter */
    struct mr_breakdown before, after;
    pid_t victim;         /* the largest process that ended with the kill, or 0 */
    char victim_name[64]; /* raw bytes */

    /* What grew most and cannot be reclaimed: a row, MR_BUFFERS_COUNTER, or "" for nothing. */
    char grew[32];
    uint64_t grew_by;
};

/* The cgroup's name is in the start, and its sizes are in the footprint. */
struct mr_cgroup_report {
    uint64_t oom_kills; /* during the run; or MR_ABSENT */
    double growth;      /* the steady rise of what cannot be reclaimed, in bytes a second; or NaN */
    struct mr_breakdown mean;
    struct mr_last_minute last_minute;
};

/* A limit that the user set with --max, and how the run did. */
struct mr_budget {
    struct mr_figure figure;
    double limit, value; /* the value is NaN if it was not measured, which does not pass */
    bool passes;
};

struct mr_budgets {
    struct mr_budget *items;
    size_t count, capacity;
};

/* Zero it to start. */
struct mr_report {
    struct mr_target target;
    struct mr_start start; /* its `command` is the target's */
    int64_t duration;
    enum mr_outcome outcome; /* MR_OUTCOME_ERROR for a recording that was cut off */
    bool complete;           /* the end was seen */
    struct mr_footprint footprint;
    struct mr_cgroup_report cgroup;
    struct mr_phases phases;
    struct mr_first_response first_response;
    bool has_score;
    double score;
    struct mr_disclaim_report disclaim;
    struct mr_trim_report trim;
    struct mr_allocation_report allocations; /* not in a report of progress */
    struct mr_budgets budgets;
    struct mr_counter_reports counters; /* in the order in which they came */
    struct mr_growing_list growing;
    struct mr_process_reports processes; /* the largest area first */
    uint64_t processes_seen;             /* with those that were not kept */
    uint32_t most_processes;             /* at one time: above 1, `rss` is a sum */
    struct mr_traits traits;             /* the latest from while RSS was near its peak */
    struct mr_findings findings;         /* not in a report of progress */
    struct mr_recorder_report recorder;
    struct mr_warnings warnings;
};

/* Returns the share of the run that a figure must cover to be a budget or a gate. */
double mr_coverage_needed(const struct mr_figure *figure);

/*
 * Returns the figure, or NaN if it was not measured or covers less of the run than it needs.
 * A category that had no memory in a classified run is 0.
 */
double mr_report_figure(const struct mr_report *report, const struct mr_figure *figure);

/*
 * Returns the figure as the walks saw it, or NaN, and sets `margin` to how much higher it may have
 * been. This is for budgets: memory that no walk saw adds to the margin and not to the lack of
 * coverage.
 */
double mr_report_bounds(const struct mr_report *report, const struct mr_figure *figure,
                        double *margin);

/* Returns the share of the run that the figure covers, or 0 if it was not measured. */
double mr_report_coverage(const struct mr_report *report, const struct mr_figure *figure);

/* Returns the basis of the last live heap of a phase, or for "" of the run. */
enum mr_basis mr_report_basis(const struct mr_report *report, const char *phase_name);

bool mr_report_has_pss(const struct mr_report *report); /* for nearly as much of the run as RSS */

/*
 * Returns the metric that leads text for people; JSON, budgets and gates do not depend on it. It is
 * MR_PSS for a tree that has PSS, as a tree's RSS counts a shared page in each process, and
 * otherwise MR_RSS.
 */
enum mr_metric mr_headline_metric(const struct mr_report *report);

/* Returns "PSS", "RSS", or for a tree's RSS "summed RSS". */
const char *mr_headline_name(const struct mr_report *report);

/* These return a category's figures in `metric`, which is MR_RSS or MR_PSS. */
const struct mr_stats *mr_category_stats(const struct mr_category_report *category,
                                         enum mr_metric metric);
const struct mr_timeline *mr_category_timeline(const struct mr_category_report *category,
                                               enum mr_metric metric);

/* Returns the category's mean, or 0 if it had no memory or was not measured. */
uint64_t mr_category_mean(const struct mr_category_report *category, enum mr_metric metric);

/* Returns true if the category's size is unknown because its runtime was not recognised. */
bool mr_category_is_null(const struct mr_category_report *category);

/* Returns the steady rise of the headline metric at the end, in bytes a second, or NaN. */
double mr_headline_growth(const struct mr_report *report);

bool mr_report_has_cgroup(const struct mr_report *report);

/* Returns the last value of each size of the cgroup, and its kills during the run. */
struct mr_cgroup_sample mr_report_last_charges(const struct mr_report *report);

/* Leaves it zeroed. */
void mr_report_free(struct mr_report *report);
