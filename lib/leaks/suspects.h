/* Which blocks accumulate. */
#pragma once

#include "leaks/census.h"
#include "model/allocations.h"

#define MR_LEAK_SUSPECTS_MAX 16
#define MR_LEAK_SITES_MAX 3

/* Fewer censuses than this cannot be judged. */
#define MR_CENSUSES_MIN 16

struct mr_leak_site {
    const struct mr_kept_origin *origin;
    uint64_t sampled, kept; /* blocks that were seen allocated, and those of them still in use */
    bool is_certain;        /* hardly any of its blocks were freed */
    bool is_whole;          /* no Python or Go frames are missing */
};

struct mr_suspect {
    uint64_t size;              /* that grows fastest */
    uint64_t smallest, largest; /* of its sizes */
    uint32_t type;
    uint64_t blocks, bytes; /* at the last census */
    double rate;            /* bytes a second */
    int64_t since;
    unsigned char contents[MR_CONTENTS_BYTES];

    /* mr_leaks_find() adds these. */
    char *type_name; /* owned; NULL if the blocks do not tell */
    enum mr_type_evidence evidence;
    struct mr_leak_site sites[MR_LEAK_SITES_MAX]; /* the likeliest first */
    size_t site_count;
};

struct mr_suspects {
    struct mr_suspect items[MR_LEAK_SUSPECTS_MAX]; /* the fastest first */
    size_t count;
};

/* Judges the first `count` censuses. Returns 0 or -ENOMEM. */
int mr_suspects_find(struct mr_suspects *suspects, const struct mr_census *census, size_t count,
                     const struct mr_types *types);

/*
 * Returns the rate at which these sizes still grow steadily at the end, or 0. `since` is set then.
 */
double mr_series_growth(const int64_t *times, const uint64_t *bytes, size_t count, int64_t rise_min,
                        int64_t *since);
