/*
 * Looks up processes for the main thread. A process can block a read of its command line for ever,
 * so these functions read on a worker, and give up on a process that is stuck.
 */
#pragma once

#include "model/event.h"
#include "proc/cgroup/cgroup.h"
#include "proc/process.h"

/* Replaces `target` by what mr_command_peek() gives. Returns -ETIMEDOUT if the process is stuck. */
int mr_lookup_command(const struct mr_process *process, struct mr_target *target);

/*
 * Finds the cgroup of a process, or fails with -ENOENT if that has no limit. Only if it `may_wait`
 * does it look under the root of the process, as a sidecar must.
 */
int mr_lookup_limited_cgroup(pid_t pid, bool may_wait, struct mr_cgroup *cgroup);

/*
 * Finds the one process whose command line matches a POSIX extended expression, leaving out
 * ourselves, our ancestors, zombies, kernel threads and those that are stuck. -EINVAL: a bad
 * expression. -ESRCH: no match. -ENOTUNIQ: several, which the message lists, one a line.
 */
int mr_lookup_name(const char *pattern, pid_t *pid, struct mr_error *error);
