/* Gathers the pages that a sweep takes, and pages them out in slices, within the limits. */
#pragma once

#include "disclaim/periodic/round.h"

/* The sweep must stop, and the space's cursor says where. Other results are 0 or -errno. */
#define MR_SWEEP_STOPPED 1

/* Set `sweep` and `round`, and zero the rest, to start. */
struct mr_slice {
    struct mr_sweep *sweep;
    struct mr_round *round;

    struct mr_picks picks;
    uint64_t bytes;
    uint64_t skipped_before[MR_SKIP_COUNT]; /* the space's, when the first pick was added */
    struct mr_plan plan;
    bool is_past_first;

    struct mr_space maps; /* read after the walk; empty until then */
    int64_t maps_time;
};

/* Adds a span of the pick, and pages the slice out if it is then full. */
int mr_slice_add(struct mr_slice *slice, const struct mr_pick *pick, struct mr_span span);

/* Pages out what has been added, and writes the outcome to the history and the round. */
int mr_slice_page_out(struct mr_slice *slice);

void mr_slice_free(struct mr_slice *slice);

/* True if a later reading of maps has the mapping as it was. [heap] and [stack] may grow. */
bool mr_sweep_finds_unchanged(const struct mr_space *now, const struct mr_pick *pick);
