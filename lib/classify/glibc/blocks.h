/* The blocks that glibc's malloc mapped one by one, and the search for them and for segments. */
#pragma once

#include "classify/glibc/params.h"
#include "classify/glibc/segments.h"

/* Zero it to start. */
struct mr_glibc_blocks {
    struct mr_spans known; /* by address, from the last sample */
    struct mr_spans found, runs;
    struct mr_glibc_segments segments;
    bool found_any;         /* in this sample or an earlier one */
    bool size_omits_header; /* some block had the header of glibc 2.43 */
    uint64_t samples;
    uint64_t cursor; /* where the last search ran out of budget */
};

/*
 * The target's memory must be readable. `totals` is NULL if they are not known; otherwise their
 * `block_bytes` may be corrected. False if malloc has blocks and none has ever been found.
 */
bool mr_glibc_claim_blocks(struct mr_scene *scene, struct mr_glibc_blocks *blocks,
                           struct mr_glibc_totals *totals);
void mr_glibc_blocks_free(struct mr_glibc_blocks *blocks);
