/*
 * Has a process's allocator give back its free pages, by a method that the process itself offers.
 * A method is one file, and one line in the table in trim.c. Its messages call the process "it",
 * and end without a full stop.
 */
#pragma once

#include "base/deadline.h"
#include "model/snapshot.h"
#include "proc/process.h"

struct mr_trim_wait {
    struct mr_deadline deadline;
    int64_t idle; /* how long to wait for a process that takes requests only while it works */
};

struct mr_trim_method {
    const char *name; /* stable, for scripts */
    const char *help;

    /* A cheap test that needs no layout. It returns false if `check` would surely fail for now. */
    bool (*may_apply)(const struct mr_process *process);

    /*
     * Changes nothing. Returns 0 if the method applies; -ENOENT, with no message, if it is for
     * another kind of process; -EAGAIN if it may apply later; or another errno if it will not until
     * an exec.
     */
    int (*check)(const struct mr_process *process, const struct mr_layout *layout,
                 struct mr_error *error);

    /* Does what is needed only once, and should stay out of the measurement. It may be NULL. */
    int (*prepare)(const struct mr_process *process, const struct mr_hotspot_flags *hotspot,
                   struct mr_deadline deadline, struct mr_error *error);

    /*
     * Returns when the trim is over. -ENOTSUP means that the process turned out to be unable to
     * trim, and -ETIME that it was idle, so that the request was withdrawn.
     */
    int (*trim)(const struct mr_process *process, const struct mr_hotspot_flags *hotspot,
                struct mr_trim_wait wait, struct mr_error *error);

    /* Writes the name of the allocator's call, where that depends on the process. May be NULL. */
    void (*name_call)(const struct mr_process *process, char *name, size_t size);
};

extern const struct mr_trim_method mr_trim_by_tracker, mr_trim_by_attach;

/* The process's RSS just before the request and just after the answer. */
struct mr_trim_effect {
    uint64_t rss_before, rss_after;
    uint64_t released; /* the fall in resident anonymous memory */
};

/* False if no method applies now. It costs far less than the snapshot that mr_trim_find needs. */
bool mr_trim_may_apply(const struct mr_process *process);

/* Finds the first method whose `check` passes. It changes nothing, and needs a fresh `layout`. */
int mr_trim_find(const struct mr_trim_method **method, const struct mr_process *process,
                 const struct mr_layout *layout, struct mr_error *error);

/*
 * Trims, and sets `effect` on success. `layout` may be NULL once the method has worked; `hotspot`
 * is then a copy from the earlier one. With a layout, an idle process is trimmed by another method
 * if one applies, and `*method` changes to that.
 */
int mr_trim_apply(struct mr_trim_effect *effect, const struct mr_trim_method **method,
                  const struct mr_process *process, const struct mr_layout *layout,
                  const struct mr_hotspot_flags *hotspot, struct mr_trim_wait wait,
                  struct mr_error *error);

/* Sizes that were not measured are MR_ABSENT. Zero it to start, and free `warnings`. */
struct mr_trim_result {
    bool dry_run;
    const struct mr_snapshot *snapshot;  /* has the target, and what malloc holds */
    const struct mr_trim_method *method; /* NULL if none applies */
    char call[32];                       /* the allocator's; "" if the method does not name it */
    struct mr_trim_effect effect;
    struct mr_warnings warnings;
};

/* Finds a method, and applies it unless this is a dry run. A failure fills `result` too. */
int mr_trim_once(struct mr_trim_result *result, const struct mr_process *process,
                 const struct mr_snapshot *snapshot, bool dry_run, int64_t timeout,
                 struct mr_error *error);
