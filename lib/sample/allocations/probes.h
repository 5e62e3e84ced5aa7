/*
 * Looks for the tracker in processes, a batch at a time. That reads their maps and their programs,
 * which they can make wait, so a batch owns all that it uses and can be left to a thread.
 */
#pragma once

#include "proc/witness.h"
#include "track/preload_obstacle.h"
#include "track/region.h"

enum mr_probe_kind {
    MR_PROBE_FIND,   /* has it a region? */
    MR_PROBE_OPEN,   /* the same, and opens it */
    MR_PROBE_VERIFY, /* has it still the region `inode`? */
};

struct mr_probe {
    enum mr_probe_kind kind;
    struct mr_process process;
    uint64_t inode;
    struct mr_witness witness; /* of the address space in which `inode` was last seen */

    /* The answers. -ENOENT: it has none, or not that one. */
    int result;
    struct mr_region_file file;
    bool is_blank;                              /* the file has no header yet */
    const struct mr_preload_obstacle *obstacle; /* with none to open: why, or NULL */
};

/* Zero it to start. */
struct mr_probes {
    struct mr_probe *items;
    size_t count, capacity;
};

/* NULL if memory or descriptors are out. */
struct mr_probe *mr_probes_add(struct mr_probes *probes, enum mr_probe_kind kind,
                               const struct mr_process *process);
void mr_probes_run(struct mr_probes *probes);
void mr_probes_clear(struct mr_probes *probes); /* keeps the memory */
void mr_probes_free(struct mr_probes *probes);
