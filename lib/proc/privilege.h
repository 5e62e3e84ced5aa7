/* What this process holds, and what the host lets it do to others. */
#pragma once

#include <linux/capability.h>
#include <stdbool.h>

#include "proc/process.h"

/* Is the CAP_* in our effective set? */
bool mr_privilege_held(unsigned capability);

/* True in a rootless container, where capabilities do not count for process_madvise. */
bool mr_privilege_in_user_namespace(void);

/* kernel.yama.ptrace_scope, which limits who reads another's memory; 0 without Yama. */
int mr_privilege_yama_scope(void);

/* A sentence: what would let us read the memory of a process whose smaps we may read. */
const char *mr_privilege_memory_remedy(void);

/* A sentence: what would let us read the smaps of a process that refuses it. */
const char *mr_privilege_smaps_remedy(const struct mr_process *process);
