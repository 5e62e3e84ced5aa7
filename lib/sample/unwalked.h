/*
 * Accounts for memory that the light samples saw and no page walk did.
 *
 * Analysis fills the time between two heavy samples with sizes that lie between theirs. Where the
 * light samples went outside that range, this sends estimated samples just before the next real
 * one, so that every area still agrees with that of RSS and no peak is lost. An estimate is a walk
 * adjusted by the kernel totals. RSS that it adds counts as MR_UNKNOWN.
 */
#pragma once

#include "sample/stream.h"
#include "sample/tree.h"

/* Zero it to start. */
struct mr_unwalked {
    /* The last heavy sample. */
    bool has_sent, has_walk; /* there was one; it measured the tree */
    struct mr_heavy walk;    /* without its lists */
    struct mr_level walk_level;
    int64_t walk_time;
    double walk_area;
    struct mr_usage exited[MR_CATEGORY_COUNT]; /* its part in processes that have exited since */
    struct mr_level peak;                      /* of all heavy samples */

    /* The light samples. `high` and `low` are the extremes since the last heavy sample. */
    bool has_light;
    struct mr_level latest, high, low;
    int64_t first_time, latest_time;
    double area; /* of RSS, in byte-nanoseconds */
};

void mr_unwalked_add_light(struct mr_unwalked *unwalked, int64_t time, struct mr_level level);

void mr_unwalked_add_exit(struct mr_unwalked *unwalked, const struct mr_member *member);

/* Sends any estimates that are needed, and then `walk`, which found the tree at `level`. */
void mr_unwalked_send_walk(struct mr_unwalked *unwalked, const struct mr_heavy *walk,
                           struct mr_level level, struct mr_stream *stream);

/* At the end of the run or before a gap: sends the estimates for the time since the last walk. */
void mr_unwalked_finish(struct mr_unwalked *unwalked, struct mr_stream *stream);

/* Call it for a new phase, which has peaks of its own. */
void mr_unwalked_reset_peak(struct mr_unwalked *unwalked);
