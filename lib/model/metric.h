/*
 * The metric table, and the figures that users name with it. A metric is a size of a whole process.
 * Samples, recordings, reports, budgets, comparisons and /metrics all loop over the table, so a new
 * one needs its constant, its row, and code that sets it, unless the row has a `status_key`. A file
 * that was written before the row existed is read with that metric absent.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "model/category.h"

/* Recordings and reports name a metric, so its number is stored nowhere. Outputs use this order. */
enum mr_metric {
    MR_RSS,
    MR_PSS,
    MR_USS,
    MR_SWAP,
    MR_ANON_SWAP,
    MR_HUGETLB,
    MR_HUGE_PAGES,
    MR_LAZY_FREE,
    MR_UNMAPPED_SHMEM,
    MR_METRIC_COUNT
};

/* How the values of a tree's processes become the tree's value. */
enum mr_metric_sum {
    MR_SUM_ADD,
    MR_SUM_BY_FILE, /* Processes share files, so the sampler sums over the files instead. */
};

enum mr_rss_relation {
    MR_UNRELATED_TO_RSS,
    MR_FOLLOWS_RSS, /* A peak of RSS that no walk saw may have been a peak of this metric too. */
    MR_PART_OF_RSS, /* An estimate between two walks keeps it at or below RSS. */
    MR_OUTSIDE_RSS, /* The program holds it beyond its RSS, so a headline mentions it. */
};

/* What `compare` gates on when the user names no figure. */
enum mr_default_gate {
    MR_GATE_NONE,
    MR_GATE_MEAN,
    MR_GATE_MEAN_AND_PEAK,
    MR_GATE_FIRST, /* Its mean is listed first, and has half the allowance for false alarms. */
};

struct mr_metric_info {
    const char *name;
    const char *key;  /* The name and its unit: a JSON key, a CSV column, a Prometheus family. */
    const char *help; /* A phrase in lower case. */
    const char *prometheus_help; /* NULL makes a sentence of `help`. */

    /*
     * The line of /proc/PID/status that gives it, or NULL. It is then known even for a process
     * whose pages may not be walked. Where a walk measures the metric too, the walk's value counts.
     */
    const char *status_key;

    /*
     * Heavy samples carry every metric. Light ones carry those with this flag too, which are the
     * two that struct mr_reading and the recording's format have room for.
     */
    bool in_light_samples;

    /*
     * Text for people leaves it out where it is zero or absent, and a comparison does not fail
     * because one side lacks it, as the results of an earlier release would.
     */
    bool hidden_if_zero;

    enum mr_metric_sum sum;
    enum mr_rss_relation relation;
    enum mr_default_gate gate;
};

extern const struct mr_metric_info mr_metrics[MR_METRIC_COUNT];

/* Makes each metric MR_ABSENT. Begin with this, so that a source sets only what it measures. */
void mr_metrics_clear(uint64_t metrics[MR_METRIC_COUNT]);

/* Gives each absent metric its value in `from`, such as the values of /proc/PID/status. */
void mr_metrics_fill(uint64_t metrics[MR_METRIC_COUNT], const uint64_t from[MR_METRIC_COUNT]);

/*
 * Adds one process to a tree's sum, which starts as zeros. For a process that could not be walked,
 * only the metrics that have a `status_key` are added. A sum is absent if a part of it is.
 */
void mr_metrics_add(uint64_t sum[MR_METRIC_COUNT], const uint64_t process[MR_METRIC_COUNT],
                    bool walked);

/* A figure that covers less of the run than this is too low or too uncertain to be judged. */
#define MR_COVERAGE_MIN 0.9

/* Bytes of one range or category. `pss` and `swap` may be MR_ABSENT. */
struct mr_usage {
    uint64_t rss, pss, swap;
};

#define MR_USAGE_ABSENT ((struct mr_usage){MR_ABSENT, MR_ABSENT, MR_ABSENT})

uint64_t mr_bytes_or_zero(uint64_t bytes);

/* A sum is absent if a part of it is. */
uint64_t mr_bytes_add(uint64_t a, uint64_t b);
void mr_usage_add(struct mr_usage *sum, const struct mr_usage *part);

/*
 * Rounds to whole KiB, as a recording needs, though a claim may end anywhere. The odd bytes go on
 * to the next item that has any of that figure, so that the sums stay what they were.
 */
void mr_usage_round(struct mr_usage *items, size_t count);

/* A figure is one number of a run, as --max and --metric name it: [PHASE:]NAME.STAT or "score". */
#define MR_PHASE_NAME_BYTES 64

enum mr_statistic {
    MR_MEAN,
    MR_PEAK,
    MR_P50,
    MR_P95,
    MR_LAST,
    MR_AUC,
    MR_GROWTH,
    MR_STATISTIC_COUNT
};

extern const char *const mr_statistic_names[MR_STATISTIC_COUNT];

enum mr_subject {
    MR_SUBJECT_METRIC,
    MR_SUBJECT_CATEGORY, /* its RSS */
    MR_SUBJECT_SCORE,    /* the one figure where more is better; it has no phase or statistic */
};

enum mr_unit {
    MR_UNIT_BYTES,
    MR_UNIT_BYTE_SECONDS,
    MR_UNIT_BYTES_A_SECOND,
    MR_UNIT_SCORE
};

struct mr_figure {
    char phase[MR_PHASE_NAME_BYTES]; /* "" for the whole run */
    enum mr_subject subject;
    int index; /* an mr_metric or an mr_category */
    enum mr_statistic statistic;
};

/* Returns 0, or -EINVAL with a message that lists the valid names. */
int mr_figure_parse(struct mr_figure *figure, const char *text, struct mr_error *error);

/* Returned by value, for use within one expression. The phase's name is raw text. */
struct mr_figure_name {
    char text[MR_PHASE_NAME_BYTES + 32];
};

struct mr_figure_name mr_figure_name(const struct mr_figure *figure);
bool mr_figure_equals(const struct mr_figure *a, const struct mr_figure *b);
enum mr_unit mr_figure_unit(const struct mr_figure *figure);
