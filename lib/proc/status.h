/* What /proc/PID/status says of who a process is. Its memory is in counters.h. */
#pragma once

#include <stdint.h>

#include "proc/process.h"

struct mr_status {
    uid_t uid; /* effective, as we see them */
    gid_t gid;
    pid_t inner_pid; /* what getpid() gives in it, as in a container; 0 if that is not told */
    bool traced;
    uint64_t pending_signals, caught_signals; /* signal N is bit N - 1 */
};

/* Fails as mr_process_open_file() does. */
int mr_status_read(const struct mr_process *process, struct mr_status *status);
