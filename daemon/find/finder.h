/*
 * Finds the processes of all targets at once. A scan may block, so run it on a worker. A read that
 * blocks for a quarter of a second is left on its thread, and later scans skip it until it ends. A
 * finder is for one thread at a time.
 */
#pragma once

#include "daemon/config/config.h"
#include "proc/cgroup/cgroup.h"
#include "proc/scanner.h"

#define DAEMON_FINDER_PERIOD (2 * MR_SECOND)

struct daemon_finder;

/* What a scan found for one target. */
struct daemon_found {
    /*
     * The matches, by rising pid. Where the target follows children, a match whose ancestor is a
     * match too is left out. One may exit at any time.
     */
    pid_t *items;
    size_t count, capacity;
    const struct mr_cgroup *cgroup; /* that they are in, if the target is one; else NULL */
    const char *problem; /* unescaped, for the log; NULL except in the first scan that has it */
    bool failing;        /* in every scan while the problem lasts */
};

/* It keeps nothing of `config`, so a reload makes a new finder. Returns 0 or -ENOMEM. */
int daemon_finder_new(struct daemon_finder **finder, const struct daemon_config *config);
void daemon_finder_freep(struct daemon_finder **finder); /* does not wait; not during a scan */

/* Copies the scanner's new processes. Call it before each scan, on the scanner's thread. */
void daemon_finder_prepare(struct daemon_finder *finder, const struct mr_scanner *scanner);

/* Returns one result for each of the config's targets, in its order, valid until the next scan. */
const struct daemon_found *daemon_finder_scan(struct daemon_finder *finder);
