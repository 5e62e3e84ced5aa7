/* The programs of a run whose allocations are not counted, and the warnings that name them. */
#pragma once

#include "sample/stream.h"
#include "track/preload_obstacle.h"

#define MR_UNTRACKED_PROGRAMS_MAX 64

/* Zero it to start. */
struct mr_untracked {
    struct mr_untracked_program {
        char name[MR_TRACK_MAX_NAME];
        const struct mr_preload_obstacle *obstacle;
    } items[MR_UNTRACKED_PROGRAMS_MAX];
    size_t count;
    bool has_more;
};

/* Warns of it, if it is the first with its code. `pid` may be 0, and `obstacle` NULL if unknown. */
void mr_untracked_add(struct mr_untracked *list, struct mr_stream *stream, const char *program,
                      pid_t pid, const struct mr_preload_obstacle *obstacle);

/* At the end of the run: lists them all in one warning, if some have had none of their own. */
void mr_untracked_sum_up(const struct mr_untracked *list, struct mr_stream *stream);
