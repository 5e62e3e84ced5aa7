/* The blocks that glibc's malloc mapped one by one. */
#pragma once

#include "classify/glibc/params.h"

/* Zero it to start. */
struct mr_glibc_blocks {
    struct mr_spans known; /* by address, from the last sample */
    struct mr_spans found, runs;
    uint64_t samples;
    uint64_t cursor; /* where the last search ran out of budget */
};

/* The target's memory must be readable. `totals` is NULL if they are not known. */
void mr_glibc_claim_blocks(struct mr_scene *scene, struct mr_glibc_blocks *blocks,
                           const struct mr_glibc_totals *totals);
void mr_glibc_blocks_free(struct mr_glibc_blocks *blocks);
