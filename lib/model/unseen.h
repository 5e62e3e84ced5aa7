/* How much of malloc's memory the tracker did not see: the counter, and its peak over a run. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "model/gauge.h"

#define MR_UNSEEN_GAUGE "malloc_unseen"

/* From here on it is shown beside the live bytes, even if only a few samples measured it. */
#define MR_UNSEEN_NOTABLE (UINT64_C(1) << 20)

/* From one process's gauges: all that malloc has in use if it has no tracker, and otherwise 0. */
uint64_t mr_unseen_if_untracked(const struct mr_gauges *gauges);

/* Adds the sum of that over a tree to the tree's gauges, if any of its processes is tracked. */
void mr_unseen_add_untracked(struct mr_gauges *gauges, uint64_t bytes);

/* Zero it to start. */
struct mr_unseen {
    uint64_t peak;
    uint64_t measured, unmeasured;   /* samples */
    uint64_t rss_measured, rss_peak; /* the most in a measured sample, and in one process */
    bool has_untracked;              /* a process ran untracked, and may have had no sample */
};

/* False if the sample has no figure for it. */
bool mr_unseen_add_sample(struct mr_unseen *unseen, const struct mr_gauges *gauges);
void mr_unseen_add_warning(struct mr_unseen *unseen, const char *code);

/* The peak, or MR_ABSENT. */
uint64_t mr_unseen_bytes(const struct mr_unseen *unseen);
