/* A snapshot of a tree is the sum of its processes. */
#pragma once

#include "model/snapshot.h"

/*
 * Fills a snapshot that has only its `processes`, one or more. It gets the root's target and no
 * space, and its ranges point into the processes. A process whose mappings could not be read counts
 * as MR_UNKNOWN. A metric is the sum over the processes that have it, or absent if those hold less
 * than MR_COVERAGE_MIN of the RSS. 0 or -ENOMEM.
 */
int mr_snapshot_sum(struct mr_snapshot *sum);

/* The figure that text leads with: MR_PSS for several processes if it is known, else MR_RSS. */
enum mr_metric mr_snapshot_headline_metric(const struct mr_snapshot *snapshot);

/* Adds the warning MR_LARGE_UNKNOWN, if it applies. Call it after adding all other warnings. */
void mr_snapshot_warn_of_unknown(struct mr_snapshot *snapshot);

/* `metric` is MR_RSS or MR_PSS. */
static inline uint64_t mr_usage_bytes(const struct mr_usage *usage, enum mr_metric metric)
{
    return metric == MR_PSS ? usage->pss : usage->rss;
}
