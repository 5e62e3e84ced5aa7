/*
 * A target is one section of the config, and lasts through all its runs. A run is one watch of all
 * its processes, from the first that is found until the last has gone. No call waits for a process
 * or for the disk.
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

int daemon_target_new(struct daemon_target **target, const struct daemon_target_config *config,
                      struct daemon_shared *shared);
void daemon_target_freep(struct daemon_target **target); /* ends its run */

const char *daemon_target_name(const struct daemon_target *target);

/* If the settings or the archive have changed, the run ends and the next takes its processes. */
void daemon_target_configure(struct daemon_target *target,
                             const struct daemon_target_config *config);

/* Begins a run with these processes, or adds them to the one under way. */
void daemon_target_offer(struct daemon_target *target, const struct daemon_found *found);

int64_t daemon_target_deadline(const struct daemon_target *target); /* or INT64_MAX */
void daemon_target_tick(struct daemon_target *target);
