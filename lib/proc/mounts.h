/* Tells the files that live only in memory from those on a disk. */
#pragma once

#include "proc/process.h"

struct mr_mount {
    dev_t device;
    bool is_tmpfs;
};

/* The answers so far. Zero it to start. */
struct mr_mounts {
    struct mr_mount *items;
    size_t count, capacity;
};

/* True also for the kernel's own tmpfs, which holds memfd, SysV and shared anonymous memory. */
bool mr_mounts_is_tmpfs(struct mr_mounts *mounts, const struct mr_process *process, dev_t device);
void mr_mounts_free(struct mr_mounts *mounts);
