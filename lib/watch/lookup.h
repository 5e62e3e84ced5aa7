/*
 * Command lines, for the thread that owns the clock. A process can make a read of its own wait for
 * ever, so these read on a worker, and give up on one that is stuck.
 */
#pragma once

#include "model/event.h"
#include "proc/process.h"

/* Processes that one search may give up on. */
#define MR_LOOKUP_STUCK_MAX 8

/* Replaces `target` by what mr_command_peek() gives. -ETIMEDOUT. */
int mr_lookup_command(const struct mr_process *process, struct mr_target *target);

/*
 * The one process whose command line matches a POSIX extended expression, leaving out ourselves,
 * our ancestors, zombies, kernel threads and those that are stuck. -EINVAL: a bad expression.
 * -ESRCH: no match. -ENOTUNIQ: several, which the message lists, one a line.
 */
int mr_lookup_name(const char *pattern, pid_t *pid, struct mr_error *error);
