/*
 * The metric table. A metric is a size of a whole process. Samples, recordings, reports, budgets,
 * comparisons and /metrics all loop over the table, so a new metric needs its constant, its row,
 * and code that sets it, unless the row has a `status_key` or an `smaps_key`. A file that was
 * written before the row existed is read with that metric absent.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/macros.h"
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
    MR_LOCKED,
    MR_IMAGE_MAPPED,
    MR_IMAGE_CACHED,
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
     * For a sum over the mappings: the offset of its member in struct mr_mapping, or else 0, and
     * the line of smaps that sets the member, or NULL if the parser derives it from several lines.
     * A partial walk (proc/maps/rescan.h) leaves a new metric of this kind absent.
     */
    size_t mapping_offset;
    const char *smaps_key;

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

/* Subtracts down to 0. */
static inline uint64_t mr_bytes_less(uint64_t bytes, uint64_t fewer)
{
    return bytes - MR_MIN(bytes, fewer);
}

/* A sum is absent if a part of it is. */
uint64_t mr_bytes_add(uint64_t a, uint64_t b);
void mr_usage_add(struct mr_usage *sum, const struct mr_usage *part);

/*
 * Rounds each size down to whole KiB, as a recording needs. The remainder is carried to the next
 * item whose size is not 0, so that the sums stay the same.
 */
void mr_usage_round(struct mr_usage *items, size_t count);
