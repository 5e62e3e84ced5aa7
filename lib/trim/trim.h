/*
 * Has a process's allocator give back its free pages, by a way in that the process itself offers.
 * Errors are as way.h describes them.
 */
#pragma once

#include "model/snapshot.h"
#include "trim/way.h"

/* The kernel's counters, just before the request and just after the answer. */
struct mr_trim_effect {
    uint64_t rss_before, rss_after;
    uint64_t released; /* the fall in resident anonymous memory */
};

/* False if no way can be open now. It costs far less than the snapshot that mr_trim_find needs. */
bool mr_trim_may_fit(const struct mr_process *process);

/* Changes nothing. `layout` is a fresh snapshot's. */
int mr_trim_find(const struct mr_trim_way **way, const struct mr_process *process,
                 const struct mr_layout *layout, struct mr_error *error);

/*
 * `layout` may be NULL once the way has worked; `hotspot` is then a copy from the earlier one. With
 * a layout, an idle process is asked by another way if it has one, and `*way` changes to that.
 * `effect` is set only on success.
 */
int mr_trim_apply(struct mr_trim_effect *effect, const struct mr_trim_way **way,
                  const struct mr_process *process, const struct mr_layout *layout,
                  const struct mr_hotspot_flags *hotspot, struct mr_trim_wait wait,
                  struct mr_error *error);

/* Sizes that were not measured are MR_ABSENT. Zero it to start, and free `warnings`. */
struct mr_trim_result {
    bool dry_run;
    const struct mr_snapshot *snapshot; /* has the target, and what malloc holds */
    const struct mr_trim_way *way;      /* NULL if there is no way in */
    char call[32];                      /* the allocator's; "" if the way does not name it */
    struct mr_trim_effect effect;
    struct mr_warnings warnings;
};

/* Finds a way and, unless it is a dry run, takes it. `result` is filled after a failure too. */
int mr_trim_once(struct mr_trim_result *result, const struct mr_process *process,
                 const struct mr_snapshot *snapshot, bool dry_run, int64_t timeout,
                 struct mr_error *error);
