/* What this process holds, and what the host lets it do to others. */
#pragma once

#include <linux/capability.h>
#include <stdbool.h>
#include <sys/types.h>

#include "proc/process.h"

/* Whether the CAP_* is in our effective set. */
bool mr_privilege_held(unsigned capability);

/* True in a rootless container, where capabilities do not count for process_madvise. */
bool mr_privilege_in_user_namespace(void);

/* kernel.yama.ptrace_scope, which limits who reads another's memory; 0 without Yama. */
int mr_privilege_yama_scope(void);

/* A sentence: what would let us read the memory of a process whose smaps we may read. */
const char *mr_privilege_memory_remedy(void);

/* A sentence: what would let us read the smaps of a process that refuses it. */
const char *mr_privilege_smaps_remedy(const struct mr_process *process);

/* An idle child without capabilities, for feature tests that need another process. Zero it. */
struct mr_idle_child {
    pid_t pid;
    int socket_fd; /* the child ends when this closes, so it cannot outlive us */
};

int mr_idle_child_start(struct mr_idle_child *child);
void mr_idle_child_stop(struct mr_idle_child *child);
