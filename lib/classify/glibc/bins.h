/* The free chunks of one arena, from its fastbins and bins. The target goes on meanwhile. */
#pragma once

#include "classify/glibc/ring.h"

struct mr_glibc_walk {
    struct mr_glibc_arena arena; /* as the walk began */
    uint64_t listed;             /* bytes in the lists: all that is free, but for top */
    bool still;                  /* the arena was the same after the walk, and not locked */
};

/*
 * 0 if every list led to its end. After a failure `walk` has what could be seen. `chunks`, which
 * may be NULL, is replaced by the listed chunks, in no order, some neighbours joined.
 */
int mr_glibc_walk_arena(struct mr_glibc_reader *reader, struct mr_glibc_ring *ring,
                        uint64_t address, struct mr_glibc_walk *walk, struct mr_spans *chunks);
