/*
 * A target is one section of the config, or one container, and lasts through all its runs. A run is
 * one watch of all its processes, from the first that is found until the last has gone. No call
 * waits for a process or for the disk.
 */
#pragma once

#include "base/worker.h"
#include "daemon/archive/archive.h"
#include "daemon/find/finder.h"
#include "daemon/metrics/meter.h"
#include "watch/watch.h"

/* The state that all targets share. It must outlive them. */
struct daemon_shared {
    int epoll_fd; /* the loop ticks the target that an event points to */
    struct mr_watch_group group;
    struct daemon_meters *meters;
    struct daemon_archive *archive; /* or NULL */
};

/*
 * Starts a job whose end wakes the loop, with `tag` as the event's pointer. It owns the job's
 * context as mr_worker_new() does.
 */
int daemon_start_job(struct mr_worker **worker, struct mr_job job,
                     const struct daemon_shared *shared, void *tag);

struct daemon_target;

/* `container` gives the labels, and is NULL for a section of the config. */
int daemon_target_new(struct daemon_target **target, const struct daemon_target_config *config,
                      const struct mr_cgroup_name *container, struct daemon_shared *shared);
void daemon_target_freep(struct daemon_target **target); /* ends its run */

const char *daemon_target_name(const struct daemon_target *target);
bool daemon_target_is_running(const struct daemon_target *target);
int64_t daemon_target_killed_at(const struct daemon_target *target); /* by the OOM killer; or 0 */

/* If the settings or the archive have changed, the run ends and the next takes its processes. */
void daemon_target_configure(struct daemon_target *target,
                             const struct daemon_target_config *config);

/* Begins a run with these processes, or adds them to the one under way. */
void daemon_target_offer(struct daemon_target *target, const struct daemon_found *found);

void daemon_target_tick(struct daemon_target *target);

/* Returns when to be called again, or INT64_MAX. */
int64_t daemon_target_tick_if_due(struct daemon_target *target, int64_t now);
