/*
 * A way to have a process trim itself: one file, and one line in the table in trim.c.
 * Messages call the process "it", and end without a full stop.
 */
#pragma once

#include <stdatomic.h>

#include "base/clock.h"
#include "model/snapshot.h"
#include "proc/process.h"

/* How long a blocking call may go on. Times are by mr_clock_now(). */
struct mr_deadline {
    int64_t at;
    const _Atomic int64_t *cutoff; /* another deadline, which another thread may move; or NULL */
};

static inline struct mr_deadline mr_deadline_after(int64_t timeout, const _Atomic int64_t *cutoff)
{
    const int64_t now = mr_clock_now();

    return (struct mr_deadline){timeout < INT64_MAX - now ? now + timeout : INT64_MAX, cutoff};
}

static inline bool mr_deadline_has_passed(struct mr_deadline deadline)
{
    const int64_t now = mr_clock_now();

    return now >= deadline.at || (deadline.cutoff && now >= *deadline.cutoff);
}

struct mr_trim_wait {
    struct mr_deadline deadline;
    int64_t idle; /* how long to wait for a process that takes requests only while it works */
};

struct mr_trim_way {
    const char *name; /* stable, for scripts */
    const char *help;

    /* Cheap, and without a layout: false if `check` would surely fail for now. */
    bool (*may_fit)(const struct mr_process *process);

    /*
     * Changes nothing. 0 if the way is open or can be opened. -ENOENT, with no message: it is for
     * another kind of process. -EAGAIN: not now. Another errno: not until an exec.
     */
    int (*check)(const struct mr_process *process, const struct mr_layout *layout,
                 struct mr_error *error);

    /* What has to be done once, and should stay out of the measurement. May be NULL. */
    int (*open)(const struct mr_process *process, const struct mr_layout *layout,
                struct mr_deadline deadline, struct mr_error *error);

    /*
     * Returns when the trim is over. -ENOTSUP: the process turned out to have no means to. -ETIME:
     * it was idle, and the request is withdrawn.
     */
    int (*ask)(const struct mr_process *process, const struct mr_hotspot_flags *hotspot,
               struct mr_trim_wait wait, struct mr_error *error);

    /* Writes the name of the allocator's call, where that depends on the process. May be NULL. */
    void (*name_call)(const struct mr_process *process, char *name, size_t size);
};

extern const struct mr_trim_way mr_trim_by_tracker, mr_trim_by_attach;
