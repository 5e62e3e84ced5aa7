/*
 * With `containers = yes`, each container of the host is a target. It is known by its names, so one
 * that restarts with a new id begins another run of the same target.
 */
#pragma once

#include "daemon/target.h"

/* Zero it to start. It lasts through reloads. */
struct daemon_containers {
    struct daemon_container **items;
    size_t count, capacity;
    struct mr_worker *search; /* NULL while the config does not ask for containers */
    int64_t next_search;
    int logged_failure;
};

/* Starts the search, unless it has been started. Returns 0 or a negative errno. */
int daemon_containers_prepare(struct daemon_containers *containers,
                              const struct daemon_shared *shared);

/* Gives the targets the config's settings, or ends them all if it has no `containers`. */
void daemon_containers_configure(struct daemon_containers *containers,
                                 const struct daemon_config *config);

/* Does what is due, and returns when to be called again. */
int64_t daemon_containers_tick(struct daemon_containers *containers, int64_t now);

/* If a search has finished, follows the new containers, and forgets those that have ended. */
void daemon_containers_collect(struct daemon_containers *containers,
                               const struct daemon_config *config, struct daemon_shared *shared);

void daemon_containers_free(struct daemon_containers *containers); /* leaves it zeroed */
