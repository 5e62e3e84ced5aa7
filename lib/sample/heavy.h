/*
 * Heavy samples: a page walk of each member, summed. One takes three calls, and only the second,
 * which can block on the target, may be made on another thread:
 *
 *     mr_heavy_prepare(), mr_heavy_take(), mr_heavy_send()
 *
 * The tree may change, or be freed, between them.
 */
#pragma once

#include "base/units.h"
#include "sample/stream.h"
#include "sample/tree.h"
#include "sample/unwalked.h"

/*
 * The first walk of a running tree searches to the end, so that it finds all that a snapshot does.
 * That takes time for every malloc chunk, so a larger tree's searches are spread over its walks.
 */
#define MR_EXHAUSTIVE_BYTES_MAX (512 * MR_MIB)

struct mr_heavy_request {
    int64_t time;        /* when the sample is due, on any clock that all requests share */
    int64_t oldest;      /* MR_DETAIL_AUTO reuses no result from this time or before */
    int64_t oldest_slow; /* likewise, for a reading of smaps that ages slowly */
    bool counts_copies;  /* it fills in `copied`, which only a cgroup's breakdown needs */
    bool frees_scratch;  /* free the walk's memory afterwards, for other samplers to use */
    bool extra;          /* as in mr_heavy */
    bool exhaustive;     /* as in mr_classify_options */
    bool reuse_only;     /* give up if something would have to be walked */
};

/* One member's part in a sample. It is private. */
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

/* Zero it and set `walks` to start. */
struct mr_heavy_sampler {
    struct mr_walk_request walks; /* its `detail`, `rules` and `shared` apply to every walk */

    /* These describe the last sample, once it has been sent. */
    bool sent;      /* there was a heavy event */
    bool refused;   /* there was none because of `reuse_only` */
    bool walked;    /* some member's last result could not be reused */
    bool corrected; /* a member's RSS has a new correction */

    /* The rest is private. */
    struct mr_heavy_request request;
    uint64_t generation; /* the tree's */
    struct {
        struct mr_heavy_part *items;
        size_t count, capacity;
    } parts;
    struct mr_walk *walk; /* its memory serves one member after another */
    struct mr_shifts shifts;
    struct mr_warnings warnings;
};

void mr_heavy_free(struct mr_heavy_sampler *sampler);

/* Lets go of the sample's members. mr_heavy_send() and mr_heavy_free() do this themselves. */
void mr_heavy_release_parts(struct mr_heavy_sampler *sampler);

/* Copies the list of members and their latest status. Returns 0 or -ENOMEM. */
int mr_heavy_prepare(struct mr_heavy_sampler *sampler, const struct mr_tree *tree,
                     struct mr_heavy_request request);
void mr_heavy_take(struct mr_heavy_sampler *sampler);

/*
 * Returns true if no member has run and every result can be reused. It does not block, and
 * mr_heavy_take() is then not needed.
 */
bool mr_heavy_take_at_rest(struct mr_heavy_sampler *sampler);

/* Sends the warnings and the sample. There is no sample if all members exited before their walk. */
void mr_heavy_send(struct mr_heavy_sampler *sampler, struct mr_unwalked *unwalked,
                   struct mr_stream *stream);
