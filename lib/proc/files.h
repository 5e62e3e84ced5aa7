/*
 * Files whose paths a target chooses, wherever its root is. To open a device or a FIFO could block
 * or act, so a file is looked at first, and opened only if it is a regular one.
 */
#pragma once

#include "model/space.h"
#include "proc/process.h"

#define MR_ANY_INODE 0

/*
 * These three give a descriptor to read from, for the caller to close. -ENOENT also if the path
 * leads to another inode. -EINVAL: not a regular file, or one of /proc, /sys or their like.
 */
int mr_files_open_at(int dir_fd, const char *path, uint64_t inode);
int mr_files_open_mapped(const struct mr_process *process, const struct mr_mapping *mapping);
int mr_files_open_path(const struct mr_process *process, const char *path); /* as it sees it */

/* The same file again, with another `access` such as O_RDWR. */
int mr_files_reopen(int fd, int access);

/*
 * An O_PATH descriptor for an absolute path as the target sees it. No link leads out of its root,
 * given openat2 (Linux 5.6). O_NOFOLLOW among the `flags` applies only without that.
 */
int mr_files_find_in_root(const struct mr_process *process, const char *path, int flags);
