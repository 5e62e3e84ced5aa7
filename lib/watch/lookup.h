/*
 * Reads command lines for the main thread. A process can block a read of its command line for ever,
 * so these functions read on a worker, and give up on a process that is stuck.
 */
#pragma once

#include "model/event.h"
#include "proc/process.h"

/* Replaces `target` by what mr_command_peek() gives. Returns -ETIMEDOUT if the process is stuck. */
int mr_lookup_command(const struct mr_process *process, struct mr_target *target);

/*
 * Finds the one process whose command line matches a POSIX extended expression, leaving out
 * ourselves, our ancestors, zombies, kernel threads and those that are stuck. -EINVAL: a bad
 * expression. -ESRCH: no match. -ENOTUNIQ: several, which the message lists, one a line.
 */
int mr_lookup_name(const char *pattern, pid_t *pid, struct mr_error *error);
