/*
 * Control groups of version 1 or 2, or copies of their files: where one is, which processes it has,
 * and what is charged to it. No call waits for a process. Files are opened anew for each read, so
 * nothing keeps a cgroup that has been removed.
 */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "base/error.h"
#include "model/cgroup.h"
#include "model/warning.h"

#define MR_CGROUP_MOUNT "/sys/fs/cgroup"

/* The limits on a tree of cgroups. */
#define MR_CGROUP_DEPTH_MAX 32
#define MR_CGROUP_GROUPS_MAX 4096

/* A cgroup that has the memory controller. */
struct mr_cgroup {
    struct mr_cgroup_name name;
    char folder[1024];
    bool is_v1;
};

/* locate.c */

/* Returns the folder of the hierarchy that has the memory controller. */
const char *mr_cgroup_root(void);

/* `typed` is a folder, or a path as in /proc/PID/cgroup. */
int mr_cgroup_find(struct mr_cgroup *cgroup, const char *typed, struct mr_error *error);

/* Reads the path from /proc/PID/cgroup. Returns 0 or a negative errno. */
int mr_cgroup_path_of(pid_t pid, char *path, size_t size);

/*
 * Finds the cgroup of a process. If that is outside our cgroup namespace, as for a sidecar, and
 * `may_wait`, it looks under the root of the process, where a stalled file system could block it.
 */
int mr_cgroup_of_process(struct mr_cgroup *cgroup, pid_t pid, bool may_wait);

/* Returns true unless the folder is on the kernel's file system for cgroups. */
bool mr_cgroup_is_copy(const struct mr_cgroup *cgroup);

/* members.c */

struct mr_pids {
    pid_t *items;
    size_t count, capacity;
};

void mr_pids_free(struct mr_pids *pids);
void mr_pids_sort(struct mr_pids *pids); /* and drops duplicates */
bool mr_pids_has(const struct mr_pids *sorted, pid_t pid);

/*
 * Calls `visit` for a group and for those below it, with its open folder and its path from `folder`
 * on, which is "" or starts with a slash. `visit` returns 1 to leave out the groups below that one.
 * Returns 0, -E2BIG past the limits, or the last other error, after which it goes on.
 */
int mr_cgroup_each(const char *folder, int (*visit)(void *context, int fd, const char *path),
                   void *context);

/*
 * Replaces `pids` by the processes of the group and of all below it, sorted. Returns how many more
 * are in other pid namespaces, which only version 2 tells, or a negative errno.
 */
int mr_cgroup_members(const struct mr_cgroup *cgroup, struct mr_pids *pids);

/* Explains a failure of mr_cgroup_members(), and returns it. */
int mr_cgroup_fail_members(const struct mr_cgroup *cgroup, int result, struct mr_error *error);

/* Says what cannot be seen of a cgroup with `count` known processes and `foreign` others. */
void mr_cgroup_warn_of_members(struct mr_warnings *warnings, const struct mr_cgroup *cgroup,
                               size_t count, int foreign);

/*
 * mr_cgroup_members() for a group that need not have the memory controller. `path` is an absolute
 * folder, or else it starts where a hierarchy is mounted. A group that does not exist is empty. On
 * failure `pids` has what could be read.
 */
int mr_cgroup_list(const char *path, struct mr_pids *pids, struct mr_error *error);

/* memory.c */

/*
 * `mapped_shmem` is how much shared memory its processes map, which the kernel does not tell apart
 * from mapped files. Fails with -ENOENT once the cgroup has been removed.
 */
int mr_cgroup_read(const struct mr_cgroup *cgroup, uint64_t mapped_shmem,
                   struct mr_cgroup_sample *sample, struct mr_error *error);

/* These read one figure, or give MR_ABSENT. */
uint64_t mr_cgroup_current(const struct mr_cgroup *cgroup);
uint64_t mr_cgroup_limit(const struct mr_cgroup *cgroup);
uint64_t mr_cgroup_kills_in_parent(const struct mr_cgroup *cgroup); /* they include its own */

/* Returns the number that a file of a cgroup holds. It is MR_ABSENT for "max" too. */
uint64_t mr_cgroup_number(const char *folder, const char *name);
