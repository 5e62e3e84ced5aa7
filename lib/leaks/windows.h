/*
 * A window is a short time in which breakpoints are set in a process. A hit takes hundreds of times
 * as long as a call of malloc, so windows are paid for from a share of the time that has passed.
 */
#pragma once

#include "base/token_bucket.h"
#include "proc/breakpoints.h"
#include "proc/process.h"

/*
 * The rest of the 2% that the target may lose is for the census, and for caches that traps evict.
 */
#define MR_WINDOWS_SHARE 0.012

struct mr_window {
    struct mr_breakpoint_request request; /* without its numbers of hits */
    bool is_in_hot_code; /* the breakpoints may lie beside code that runs all the time */

    /*
     * Run on the thread's own processor and ahead of it, so that it waits at each hit while `visit`
     * reads its memory. That time is paid for too.
     */
    bool preempts;
    void (*visit)(void *context, const struct mr_hit *hit);
    void *context;

    int64_t open_time; /* is set to how long it was open in its busiest thread */
};

/* Set the first two members, zero the rest, and then call mr_windows_start(). */
struct mr_windows {
    void (*while_waiting)(void *context); /* is called about once a millisecond in a window */
    void *context;

    int64_t hit_time; /* what a hit costs the target */
    uint64_t hits;    /* so far */
    int64_t cost;     /* so far, to all of its threads together */

    /* The rest is private. */
    const struct mr_process *process;
    struct mr_token_bucket saved, pace;
    int64_t next_cost, cost_max;
    unsigned seed;
    int cpu; /* of the last hit, or -1 */
    struct mr_window_threads {
        struct mr_window_thread *items;
        size_t count, capacity;
    } threads;
    const struct mr_breakpoints *visited;
    struct mr_hit hit;
};

/* Time earns from `start` on, in a run of about `duration`. Fails as mr_breakpoints_measure(). */
int mr_windows_start(struct mr_windows *windows, const struct mr_process *process, int64_t start,
                     int64_t duration, uint32_t stack_bytes);
void mr_windows_free(struct mr_windows *windows);

/* Returns the time at which the next window is paid for. */
int64_t mr_windows_ready_at(const struct mr_windows *windows);

/* Opens a window until `deadline` at the latest. Fails if no thread would take the breakpoints. */
int mr_windows_run(struct mr_windows *windows, struct mr_window *window, int64_t deadline);

/* For `visit`: returns true if the thread has not run since the hit. */
bool mr_windows_is_waiting(const struct mr_windows *windows);
