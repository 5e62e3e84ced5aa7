/* One process, or a process and its descendants, at one moment. */
#pragma once

#include "model/layout.h"
#include "model/target.h"

/* Any figure may be MR_ABSENT. */
struct mr_totals {
    uint64_t metrics[MR_METRIC_COUNT];
    uint64_t anonymous; /* the part of RSS, shared pages in full; not summed over a tree */
};

/* The root comes first, and a parent before its children. */
struct mr_process_snapshots {
    struct mr_process_snapshot *items;
    size_t count, capacity;
};

/* Zero it to start. */
struct mr_snapshot {
    struct mr_target target;
    struct mr_totals totals;
    struct mr_space space; /* empty if only the counters could be read */
    struct mr_layout layout;
    struct mr_process_snapshots processes; /* of a tree, whose sum the rest is; else empty */
};

struct mr_process_snapshot {
    struct mr_snapshot snapshot;
    pid_t parent;
    char name[64]; /* raw bytes */
};

/*
 * Sums the mappings. `anon_swap` is absent where smaps cannot tell it to within 0.5%: a file
 * mapping does not say which of its shared pages are anonymous. Only smaps_rollup knows then.
 * `unmapped_shmem` is absent, as it is not in smaps.
 */
void mr_totals_of_space(struct mr_totals *totals, const struct mr_space *space);

void mr_snapshot_free(struct mr_snapshot *snapshot);
