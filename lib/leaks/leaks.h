/* Finds the leak in a running process, by a census of malloc's blocks at intervals. */
#pragma once

#include <signal.h>

#include "leaks/suspects.h"
#include "model/event.h"

#define MR_LEAKS_DURATION_MIN (3 * MR_SECOND)

struct mr_leaks_request {
    int64_t duration;
    bool stacks, contents;
    const volatile sig_atomic_t *interrupted; /* ends the run early */
};

/* Zero it, and set the target's pid, to start. */
struct mr_leaks {
    struct mr_target target;
    struct mr_leaks_request request;
    int64_t duration;
    size_t censuses;
    uint64_t blocks, bytes; /* in use at the last census */
    uint64_t swapped_bytes; /* of the heaps, that it could not read */
    struct mr_suspects suspects;

    bool has_breakpoints; /* they were asked for, and could be set */
    uint64_t hits;
    int64_t hit_cost; /* to the target, in all */
    struct mr_origins *origins;
    struct mr_warnings warnings;
};

/*
 * Returns 0, or a negative errno and a message. It has to be the only thread that reads the
 * process.
 */
int mr_leaks_find(struct mr_leaks *leaks, const struct mr_process *process,
                  const struct mr_leaks_request *request, struct mr_error *error);
void mr_leaks_free(struct mr_leaks *leaks);
