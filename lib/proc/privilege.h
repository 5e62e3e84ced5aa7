/* Our capabilities, and what the host lets us do to other processes. */
#pragma once

#include <linux/capability.h>
#include <stdbool.h>
#include <sys/types.h>

#include "proc/process.h"

/* Returns true if the capability, a CAP_* constant, is in our effective set. */
bool mr_privilege_held(unsigned capability);

/* Returns true in a rootless container, where capabilities do not count for process_madvise. */
bool mr_privilege_in_user_namespace(void);

/* Returns kernel.yama.ptrace_scope, which limits who may read memory, or 0 without Yama. */
int mr_privilege_yama_scope(void);

/* Returns advice for a user who may read a process's smaps but not its memory. */
const char *mr_privilege_memory_remedy(void);

/* Returns advice for a user who may not read the process's smaps. */
const char *mr_privilege_smaps_remedy(const struct mr_process *process);

/* An idle child without capabilities, for feature tests that need another process. Zero it. */
struct mr_idle_child {
    pid_t pid;
    int socket_fd; /* the child ends when this closes, so it cannot outlive us */
};

int mr_idle_child_start(struct mr_idle_child *child);
void mr_idle_child_stop(struct mr_idle_child *child);
