/* What the formats for CI say about runs, before any markup. All text is raw. */
#pragma once

#include "analyze/compare/comparison.h"
#include "output/amount.h"

/* Returned by value, for use within one expression. */
struct mr_phrase {
    char text[256];
};

/* Their name, or else the first one's command; cut if it is long. */
struct mr_phrase mr_digest_name(const struct mr_runs *runs);

struct mr_phrase mr_digest_count(size_t runs); /* "1 run" */

/* Why runs give no figures, as in "2 of 5 runs: the command exited with 7"; "" if all are sound. */
struct mr_phrase mr_digest_trouble(const struct mr_runs *runs);

/* In the figure's unit; "-" for NaN. */
struct mr_amount mr_digest_value(const struct mr_figure *figure, double value);

/* "+10.0 MiB (+8.1%)", and "+9.2 MiB to +10.8 MiB"; "-" for what is not known. */
struct mr_phrase mr_digest_difference(const struct mr_change *change);
struct mr_phrase mr_digest_interval(const struct mr_change *change);

/* The verdict, with the gate that decided it or the runs that would. */
struct mr_phrase mr_digest_verdict(const struct mr_comparison *comparison);

/* Each budget once, with its worst value. Free `items`. False when memory is out. */
bool mr_digest_budgets(struct mr_budgets *budgets, const struct mr_runs *runs);

/* Adds those of every run. */
void mr_digest_warnings(struct mr_warnings *warnings, const struct mr_runs *runs);

/* `phase` is "" for the whole run. */
struct mr_figure mr_digest_figure(const char *phase, enum mr_subject subject, int index,
                                  enum mr_statistic statistic);

/* Whether a metric gets a row. Those that most programs never use get none while they are 0. */
bool mr_digest_shows(const struct mr_footprint *footprint, enum mr_metric metric);

/* Whether it is memory that RSS and PSS leave out, and would add 1% or more to a headline. */
bool mr_digest_adds_to_headline(const struct mr_footprint *footprint, enum mr_metric metric);

/* The metrics in the order of their rows: `lead` first. */
enum mr_metric mr_digest_metric_at(enum mr_metric lead, int row);

/* How much of the run a figure covers, in percent; -1 if that is nearly all of it, or none. */
int mr_digest_partial_percent(const struct mr_stats *stats);

/* "only 40% measured", or "" where that gives -1. */
struct mr_phrase mr_digest_coverage(const struct mr_stats *stats);

/* Why a budget's figure has no value: "not measured", or how little of a run it covers. */
struct mr_phrase mr_digest_unmeasured(const struct mr_report *reports, size_t count,
                                      const struct mr_figure *figure);

/* What a tree's figures count; "" for one process. */
struct mr_phrase mr_digest_tree(const struct mr_report *report);

/* A process's figures in `metric`, which is MR_RSS or MR_PSS. */
const struct mr_stats *mr_digest_process_stats(const struct mr_process_report *process,
                                               enum mr_metric metric);

/* The largest processes of a run, by area. */
#define MR_DIGEST_PROCESSES_MAX 200
struct mr_digest_processes {
    enum mr_metric metric; /* the run's leading one, if its processes have it; else MR_RSS */
    double area;           /* of all processes */
    size_t count;
    const struct mr_process_report *items[MR_DIGEST_PROCESSES_MAX];
    uint64_t others; /* how many are not listed */
};

/* Lists at most `most`. They point into the report. */
struct mr_digest_processes mr_digest_processes(const struct mr_report *report, size_t most);
