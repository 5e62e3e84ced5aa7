/*
 * Makes one run of the events of its segments. It drops what a segment restates, makes what is
 * missing between two of them absent, and counts time from the first that it is given.
 */
#pragma once

#include "recording/segment_mark.h"
#include "recording/segment_recap.h"

/* Zero it and set `sink` to start. */
struct mr_splice {
    struct mr_sink sink;
    struct mr_segment_mark mark; /* of the segment under way */
    bool started, ended;
    bool restating;
    bool flowing;         /* an event other than the start has been sent */
    int64_t origin, now;  /* on the run's clock: the first time sent, and the latest */
    struct mr_recap told; /* what the sink knows */
    struct mr_recap restated;
};

/* The sink for the events of the next segment. A recording that is no segment passes as it is. */
struct mr_sink mr_splice_enter(struct mr_splice *splice, const struct mr_segment_mark *mark);

void mr_splice_free(struct mr_splice *splice);
