/* Measures what a page fault costs on this machine. No call touches another process. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

/*
 * A device whose reads take longer than this is too slow for `--disclaim auto`. Local SSDs answer
 * in about 0.1 ms, network SSDs within 1 ms, and spinning disks in 4 ms or more.
 */
#define MR_SLOW_READ (2 * MR_MILLISECOND)

/* A time is that of one fault, or 0 if it was not measured. */
struct mr_swap_speed {
    int64_t minor_fault; /* on a page that is still in RAM */
    int64_t major_fault; /* on a page that is read from swap, with no help from readahead */
    bool lingers;        /* a page that is paged out stays in the swap cache, as with a disk */
};

/*
 * Pages out a little of our own memory, and times the faults that bring it back. That needs no
 * privilege, and takes a few milliseconds on an SSD. After a failure only `major_fault` is missing:
 * -ENOSPC if we could not swap, or -ETIMEDOUT if the device had not taken the pages after 2 s.
 */
int mr_swap_speed_measure(struct mr_swap_speed *speed);

/*
 * Returns the time of reading one page of a file or a block device, past the page cache; or 0 if
 * the file system does not allow that. It sets O_DIRECT on the descriptor.
 */
int64_t mr_device_read_time(int fd);
