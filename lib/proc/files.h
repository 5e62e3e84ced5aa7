/*
 * The files that a process maps or holds open, wherever its root is. The process chooses their
 * paths. To open a device or a FIFO could block or act, so a file is looked at first, and opened
 * only if it is a regular one.
 */
#pragma once

#include "model/space.h"
#include "proc/process.h"

#define MR_ANY_INODE 0

/*
 * These three return a descriptor to read from, which the caller closes. They fail with -ENOENT if
 * the path leads to another inode, and with -EINVAL for a special file or one in /proc or /sys.
 */
int mr_files_open_at(int dir_fd, const char *path, uint64_t inode);
int mr_files_open_mapped(const struct mr_process *process, const struct mr_mapping *mapping);
int mr_files_open_path(const struct mr_process *process, const char *path); /* in its root */

/*
 * The same for the file that is mapped at `address`, but only if it has been deleted. This needs
 * CAP_SYS_ADMIN or CAP_CHECKPOINT_RESTORE.
 */
int mr_files_open_deleted(const struct mr_process *process, uint64_t address);

/* Opens the same file again, with another `access` such as O_RDWR. */
int mr_files_reopen(int fd, int access);

/*
 * Returns an O_PATH descriptor for an absolute path as the target sees it. With openat2 (Linux
 * 5.6), no link leads out of the target's root. Without it, O_NOFOLLOW in `flags` applies.
 */
int mr_files_find_in_root(const struct mr_process *process, const char *path, int flags);

/* A regular file that a process holds open. */
struct mr_open_file {
    dev_t device;
    uint64_t inode;
    uint64_t allocated; /* bytes, without the holes */
};

/*
 * Calls `visit` for each descriptor of a regular file. Returns the number of all descriptors, or
 * the first negative errno, which may come from `visit`. It opens none of the files, and never
 * waits for a network file system's server.
 */
int mr_files_each_open(const struct mr_process *process,
                       int (*visit)(void *context, const struct mr_open_file *file), void *context);

struct mr_mount {
    dev_t device;
    bool is_tmpfs;
};

/* Remembers which devices keep their files only in memory. Zero it to start. */
struct mr_mounts {
    struct mr_mount *items;
    size_t count, capacity;
};

/* The kernel's own tmpfs counts too. It holds memfd, SysV and shared anonymous memory. */
bool mr_mounts_is_tmpfs(struct mr_mounts *mounts, const struct mr_process *process, dev_t device);
void mr_mounts_free(struct mr_mounts *mounts);

/*
 * Returns true if we own the file or may write to it. For any other file the kernel ignores
 * MADV_PAGEOUT, and mincore reports every page as cached.
 */
bool mr_page_cache_is_ours(int file_fd);

/*
 * The page cache behind one process's mappings: a file's pages can be in RAM though no process maps
 * them. No call reads a page in. The last file is kept open.
 */
struct mr_page_cache {
    const struct mr_process *process;
    const struct mr_mapping *opened;
    int fd; /* of `opened`; negative if its cache is hidden from us */
};

#define MR_PAGE_CACHE(of) ((struct mr_page_cache){.process = (of), .fd = -1})

/* Returns the cached bytes behind `span`, which is whole pages of the mapping, or MR_ABSENT. */
uint64_t mr_page_cache_bytes(struct mr_page_cache *cache, const struct mr_mapping *mapping,
                             struct mr_span span);

/* The same, after asking the kernel to free those of the pages that are clean and unmapped. */
uint64_t mr_page_cache_evict(struct mr_page_cache *cache, const struct mr_mapping *mapping,
                             struct mr_span span);
void mr_page_cache_close(struct mr_page_cache *cache);
