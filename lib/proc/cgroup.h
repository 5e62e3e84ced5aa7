/* The processes of a control group and of all groups below it. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "base/error.h"

struct mr_pids {
    pid_t *items;
    size_t count, capacity;
};

/*
 * Appends the pids, in any order and maybe twice. `path` is an absolute folder, or else it starts
 * where the unified hierarchy is mounted. A group that does not exist is empty. On failure `pids`
 * has what could be read.
 */
int mr_cgroup_list(const char *path, struct mr_pids *pids, struct mr_error *error);
