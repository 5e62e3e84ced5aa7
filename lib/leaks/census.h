/* The history of a process's blocks. A kind is the blocks of one size and one type. */
#pragma once

#include "leaks/types.h"

#define MR_CENSUSES_MAX 80
#define MR_CONTENTS_BYTES 64

struct mr_kind {
    uint64_t size;
    uint32_t type;
    uint64_t bytes[MR_CENSUSES_MAX];
    unsigned char contents[MR_CONTENTS_BYTES]; /* the start of one block, if they are kept */
};

/* Zero it to start. */
struct mr_census {
    bool keeps_contents;
    size_t count; /* of censuses */
    int64_t times[MR_CENSUSES_MAX];
    struct {
        struct mr_kind *items;
        size_t count, capacity;
    } kinds;
    uint64_t swapped_bytes; /* of the heaps, that the last census could not read */

    /* The rest is private. */
    struct mr_index keys;
    struct mr_page_tallies {
        struct mr_page_tally *items;
        size_t count, capacity;
    } tallies, last_tallies;
};

void mr_census_free(struct mr_census *census);

/*
 * Counts the blocks as census number `count`. The caller then sets its time and raises `count`,
 * unless the process has gone meanwhile. Returns 0 or -ENOMEM.
 */
int mr_census_take(struct mr_census *census, struct mr_classify_ctx *ctx, struct mr_glibc *glibc,
                   struct mr_types *types);
