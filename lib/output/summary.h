/*
 * The words and the selections that several formats share, before any markup. All text is raw, so
 * a format escapes it.
 */
#pragma once

#include "analyze/compare/sequence.h"
#include "base/buffer.h"

/* A short text that is returned by value, for use within one expression. */
struct mr_phrase {
    char text[256];
};

struct mr_phrase mr_phrase(const char *format, ...) MR_PRINTF(1, 2);
struct mr_phrase mr_count_of(uint64_t count, const char *noun); /* "1 run", "2 runs" */

/* Figures. They are ASCII, apart from "±", and give "-" for what is not known. */

struct mr_phrase mr_amount(enum mr_unit unit, double value);        /* "1.50 GiB*s", "4.0 KiB/s" */
struct mr_phrase mr_signed_amount(enum mr_unit unit, double value); /* "+12.0 MiB" */
struct mr_phrase mr_percent_change(double difference, double base); /* "+8.1%" */
struct mr_phrase mr_percent_or_new(double difference, double base); /* the same, or "new" from 0 */
struct mr_phrase mr_share(double part, double whole);               /* "58.5%", "<0.1%" */

/* The mean, and for several runs "± deviation". */
struct mr_phrase mr_spread_text(enum mr_unit unit, struct mr_spread spread);

/* Runs */

/* Returns a view of one report as runs. It owns nothing. */
struct mr_runs mr_runs_of(const struct mr_report *report);

/* Returns the runs' name, or else the first one's command. A long one is cut. */
struct mr_phrase mr_runs_title(const struct mr_runs *runs);

/* Says why runs failed, as in "2 of 5 runs: the command exited with 7". Returns "" if none did. */
struct mr_phrase mr_runs_failure(const struct mr_runs *runs);

/* Returns the figure's mr_spread_text(). A lone run that failed still shows how far it got. */
struct mr_phrase mr_runs_figure_text(const struct mr_runs *runs, const struct mr_figure *figure);

/* Adds the warnings of every run. */
void mr_runs_merge_warnings(struct mr_warnings *warnings, const struct mr_runs *runs);

/* Returns the findings of a lone run, or of the last that is sound. */
const struct mr_findings *mr_runs_findings(const struct mr_runs *runs);

/* Lists each budget once, with its worst value. Free `items`. Returns false without memory. */
bool mr_runs_worst_budgets(struct mr_budgets *budgets, const struct mr_runs *runs);

/* Says why a budget's figure has no value: "not measured", or how little of a run it covers. */
struct mr_phrase mr_why_unmeasured(const struct mr_runs *runs, const struct mr_figure *figure);

/* `phase` is "" for the whole run. */
struct mr_figure mr_figure_of(const char *phase, enum mr_subject subject, int index,
                              enum mr_statistic statistic);

/* One run */

const char *mr_metric_title(enum mr_metric headline); /* "RSS" or "PSS" */

/* Returns the metric of a row: `headline` is first, and the rest follow as in the metric table. */
enum mr_metric mr_metric_in_row(enum mr_metric headline, int row);

/* A metric that is `hidden_if_zero` gets no row while it is zero. */
bool mr_metric_has_row(const struct mr_footprint *footprint, enum mr_metric metric);

/* Returns whether RSS and PSS leave the metric out, and it would add 1% or more to them. */
bool mr_metric_adds_to_headline(const struct mr_footprint *footprint, enum mr_metric metric);

/* Returns the percent of the run that a figure covers, or -1 if that is nearly all or none. */
int mr_partial_percent(const struct mr_stats *stats);
struct mr_phrase mr_coverage_note(const struct mr_stats *stats); /* "only 40% measured", or "" */

/* Says what a tree's figures count; "" for one process. */
struct mr_phrase mr_tree_note(const struct mr_report *report);

/* The largest processes of a run, by area. They point into the report. */
#define MR_TOP_PROCESSES_MAX 200
struct mr_top_processes {
    enum mr_metric metric; /* the headline metric, if the processes have it; else MR_RSS */
    double area;           /* of all processes */
    size_t count;
    struct mr_top_process {
        const struct mr_process_report *process;
        const struct mr_stats *stats; /* in `metric` */
        double area;                  /* 0 if it was not measured */
    } items[MR_TOP_PROCESSES_MAX];
    uint64_t others; /* how many are not listed */
};

struct mr_top_processes mr_top_processes(const struct mr_report *report, size_t most);

/* Says which collection `heap_live` comes from, in a sentence. */
struct mr_phrase mr_basis_note(enum mr_basis basis);

/* These give a finding's cause, size and saving, and its evidence and advice. */
struct mr_phrase mr_finding_title(const struct mr_finding *finding);
void mr_describe_finding(struct mr_buffer *text, const struct mr_finding *finding);

/* Comparisons */

struct mr_phrase mr_difference_text(const struct mr_change *change); /* "+10.0 MiB (+8.1%)" */
struct mr_phrase mr_interval_text(const struct mr_change *change);   /* "+9.2 MiB to +10.8 MiB" */

/* Returns the verdict, with the gate that decided it or the runs that would. */
struct mr_phrase mr_verdict_text(const struct mr_comparison *comparison);

/* Returns a sentence that says which kind of memory moved, or "" if that is not known. */
const char *mr_cause_text(const struct mr_comparison *comparison);

/* Appends a sentence for each of the first `most` moves of a figure, or says that it has none. */
void mr_describe_moves(struct mr_buffer *text, const struct mr_sequence *sequence,
                       const struct mr_sequence_series *series, size_t most);

/* This sentence follows the PSS of a tree. */
#define MR_SUMMED_FIGURES_NOTE \
    "In rss and the categories below, a shared page counts in each process."
