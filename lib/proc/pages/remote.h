/* Reads a process's memory without changing it, during one sample. */
#pragma once

#include "proc/pages/pagemap.h"

#define MR_REMOTE_CACHED_BLOCKS 64

/* The state of 16 neighbouring pages, with a bit for each. */
struct mr_remote_block {
    uint64_t number; /* from 1; 0 is a free slot */
    uint16_t present, swapped, guarded;
};

struct mr_remote {
    int fd;
    const struct mr_pagemap *pagemap;
    const struct mr_space *space;
    int64_t migration_wait; /* so far, in nanoseconds */
    bool is_space_old;      /* see mr_remote_refresh() */
    struct mr_remote_block blocks[MR_REMOTE_CACHED_BLOCKS];
};

#define MR_REMOTE_NONE ((struct mr_remote){.fd = -1})

/* `pagemap` and `space` must outlive it. Fails with -EACCES without the right to ptrace. */
int mr_remote_open(struct mr_remote *remote, const struct mr_process *process,
                   const struct mr_pagemap *pagemap, const struct mr_space *space);
void mr_remote_close(struct mr_remote *remote);

/*
 * For reads long after `space` was read. It forgets which pages were resident, and from now on goes
 * by the page tables alone where `space` has no readable mapping, as where a heap has grown.
 */
void mr_remote_refresh(struct mr_remote *remote);

/*
 * Reads all the bytes, or fails. Private anonymous pages that were never touched read as zeros.
 * -ENODATA: not resident. -EFAULT: not mapped, not readable, or a device's. -ESRCH: exit or exec.
 */
int mr_remote_read(struct mr_remote *remote, uint64_t address, void *bytes, size_t length);
