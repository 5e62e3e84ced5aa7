/* Adds up the processes of one heavy sample. */
#pragma once

#include "sample/member.h"

/* Zero it to start. It keeps its memory from one sample to the next. */
struct mr_heavy_sum {
    struct mr_heavy heavy; /* it owns its lists */

    /* The rest is private. */
    struct mr_shmem_sum files;
    uint64_t runtime_rss, untracked_malloc;
    uint64_t unrecognised[MR_CATEGORY_COUNT]; /* the unknown RSS that may be of that category */
    uint64_t own_of_unforked, most_own_of_forked;
    bool any_walked;
};

void mr_heavy_sum_begin(struct mr_heavy_sum *sum, bool classified);
void mr_heavy_sum_add(struct mr_heavy_sum *sum, const struct mr_walked *walked);

/* Notes the anonymous memory that a process did not inherit, which the tree holds in full. */
void mr_heavy_sum_note_own(struct mr_heavy_sum *sum, uint64_t bytes, bool forked);

/* A process that could not be walked adds what its counters tell, and its RSS to MR_UNKNOWN. */
void mr_heavy_sum_add_unreadable(struct mr_heavy_sum *sum, const struct mr_level *level);

/* Completes `heavy`. If no process was walked, all its figures are absent. */
void mr_heavy_sum_finish(struct mr_heavy_sum *sum);

void mr_heavy_sum_free(struct mr_heavy_sum *sum);
