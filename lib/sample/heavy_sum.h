/* The last step of a heavy sample: the sum over the members' walks. Only heavy.c uses it. */
#pragma once

#include "sample/heavy.h"

/* One member's part in a sample. */
struct mr_heavy_part {
    struct mr_member *member;
    struct mr_status status; /* a copy: light samples go on meanwhile */
    struct mr_level level;
    uint64_t inherited;
    uint64_t faults;
    bool is_restored;
    bool exhaustive;
    bool stale; /* the last result cannot be reused */
    int result;
};

/* Sends nothing if all the parts have exited, or if an extra sample finds nothing new. */
void mr_heavy_send_sum(struct mr_heavy_sampler *sampler, struct mr_unwalked *unwalked,
                       struct mr_stream *stream);
