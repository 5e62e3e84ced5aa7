/* The files that a process holds open. */
#pragma once

#include "proc/process.h"

/* A regular file. */
struct mr_open_file {
    dev_t device;
    uint64_t inode;
    uint64_t allocated; /* bytes, without the holes */
};

/*
 * Calls `visit` for each descriptor of a regular file until it returns nonzero. That value, which
 * must be negative; -errno; or the number of all its descriptors. It opens none of the files, and
 * never waits for a network file system's server.
 */
int mr_descriptors_each_file(const struct mr_process *process,
                             int (*visit)(void *context, const struct mr_open_file *file),
                             void *context);
