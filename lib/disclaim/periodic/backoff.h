/* Decides, from what the rounds measured, when periodic disclaim pauses and what it leaves out. */
#pragma once

#include "disclaim/periodic/options.h"
#include "model/event.h"
#include "model/snapshot.h"

/* At 100 microseconds each, from an SSD, these stall one thread for 1% of the time. */
#define MR_BACKOFF_FAULTS_A_SECOND 100

/* Zero it to start. One serves one process. */
struct mr_backoff {
    uint32_t rounds;
    uint32_t learnt_at;       /* the last round whose faults are excused, or 0 */
    uint32_t high_rounds;     /* the latest rounds in a row that had too many major faults */
    uint32_t hold, hold_left; /* the length of the last pause, and its rest, in rounds */
    struct {
        uint64_t paged_out, refaulted; /* since it was last dropped */
        uint32_t dropped_until;
    } categories[MR_CATEGORY_COUNT];
};

/* Begins a round, given the major faults since the last. True if it should page nothing out. */
bool mr_backoff_holds(struct mr_backoff *backoff, double faults_a_second);

/* The categories that this round may take, a bit for each. */
uint32_t mr_backoff_categories(const struct mr_backoff *backoff,
                               const struct mr_disclaim_options *options,
                               const struct mr_layout *layout);

/* Ends a round. A category is judged only if `swept`, which says that every page was tried. */
void mr_backoff_learn(struct mr_backoff *backoff, const struct mr_round *round, bool swept);
