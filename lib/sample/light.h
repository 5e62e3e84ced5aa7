/* Light samples: the kernel's counters for each member, as join, light, peak and leave events. */
#pragma once

#include "sample/stream.h"
#include "sample/tree.h"

/* Zero it to start. */
struct mr_light_sampler {
    struct mr_level level; /* the tree's, in the last sample */
    uint64_t highest;      /* the highest peak of any member */
    uint64_t exit_floor;   /* an ru_maxrss up to this may be inherited from us; 0 if attached */
    struct {
        struct mr_reading *items;
        size_t count, capacity;
    } changed;
};

/* Call one of these first: a process's marks from before the run are not the run's peaks. */
void mr_light_begin_attached(struct mr_tree *tree); /* and again for a root that is adopted */
void mr_light_begin_launched(struct mr_light_sampler *sampler, struct mr_tree *tree);

/* Sends nothing unless a member counts. Returns whether it did, or -ENOMEM. */
int mr_light_sample(struct mr_light_sampler *sampler, struct mr_tree *tree,
                    struct mr_stream *stream);

/* Sends a sample in which nothing was measured, which opens a gap. */
void mr_light_send_gap(struct mr_light_sampler *sampler, struct mr_tree *tree,
                       struct mr_stream *stream);

/* For a member that has exited, before it is reaped and before it is removed from the tree. */
void mr_light_leave(struct mr_light_sampler *sampler, const struct mr_tree *tree,
                    struct mr_member *member, struct mr_stream *stream);

void mr_light_free(struct mr_light_sampler *sampler);
