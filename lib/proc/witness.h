/*
 * Tells whether an address space still stands. A pidfd says nothing of an exec, and smaps just ends
 * early; but an open `maps` belongs to one address space, and goes silent with it.
 */
#pragma once

#include "proc/process.h"

struct mr_witness {
    int fd;
    bool forked; /* it had not called exec since its fork */
};

#define MR_WITNESS_NONE ((struct mr_witness){.fd = -1})

/* Fails as mr_process_open_file() does. */
int mr_witness_open(struct mr_witness *witness, const struct mr_process *process);

/* True if the process has neither exited nor called exec since the open. */
bool mr_witness_holds(const struct mr_witness *witness, const struct mr_process *process);

void mr_witness_close(struct mr_witness *witness);
