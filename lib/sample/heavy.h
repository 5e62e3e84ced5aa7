/*
 * Heavy samples: a page walk of each member, summed. One takes three calls, and only the second,
 * which can block on the target, may be made on another thread:
 *
 *     mr_heavy_prepare(), mr_heavy_take(), mr_heavy_send()
 *
 * The tree may change, or be freed, between them.
 */
#pragma once

#include "sample/stream.h"
#include "sample/tree.h"
#include "sample/unwalked.h"

struct mr_heavy_sampler;
struct mr_rules;

struct mr_heavy_request {
    int64_t time;       /* when the sample is due, on any clock that all requests share */
    int64_t oldest;     /* MR_DETAIL_AUTO uses no result again from this time or before */
    bool frees_scratch; /* free the walks' scratch memory afterwards, for other samplers to use */
    bool extra;         /* as in mr_heavy */
    bool exhaustive;    /* as in mr_classify_options */
    bool reuse_only;    /* give up if something would have to be walked */
};

struct mr_heavy_receipt {
    bool sent;      /* there was a heavy event */
    bool refused;   /* there was none because of `reuse_only` */
    bool walked;    /* some member's last result could not be reused */
    bool corrected; /* a member's RSS has a new correction */
};

/* NULL when memory is out. `rules` may be NULL, and must outlive the sampler. With `shared`, the
 * walks are shared as in mr_walk_request. */
struct mr_heavy_sampler *mr_heavy_new(enum mr_detail detail, const struct mr_rules *rules,
                                      bool shared);
void mr_heavy_free(struct mr_heavy_sampler *sampler);

/* Notes the members and their latest status. 0 or -ENOMEM. */
int mr_heavy_prepare(struct mr_heavy_sampler *sampler, const struct mr_tree *tree,
                     struct mr_heavy_request request);
void mr_heavy_take(struct mr_heavy_sampler *sampler);

/* Sends the warnings and the sample. There is no sample if all members went before their walk. */
struct mr_heavy_receipt mr_heavy_send(struct mr_heavy_sampler *sampler,
                                      struct mr_unwalked *unwalked, struct mr_stream *stream);
