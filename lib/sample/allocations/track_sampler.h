/* Gathers the regions of a watch's tracked processes, and sends what they count. */
#pragma once

#include "sample/stream.h"
#include "sample/tree.h"
#include "track/inbox.h"

struct mr_track_sampler;

struct mr_track_sampler_options {
    pid_t root;
    const char *command;    /* the name of the one that is launched, or NULL */
    struct mr_inbox *inbox; /* set if it is launched with the tracker; closed at the stop */
    bool required;          /* a process that we attach to must be tracked */
    bool children;
    int64_t interval;
    int epoll_fd; /* polls readable when there is work for a tick */

    /* These must outlive the sampler. */
    struct mr_tree *tree;
    struct mr_stream *stream;
};

/* `*sampler` stays NULL if nothing is tracked, and the other calls accept that. */
int mr_track_sampler_new(struct mr_track_sampler **sampler,
                         const struct mr_track_sampler_options *options, struct mr_error *error);
void mr_track_sampler_freep(struct mr_track_sampler **sampler);

/* On the run's clock, or INT64_MAX. */
int64_t mr_track_sampler_deadline(const struct mr_track_sampler *sampler);

/* Each goes by the stream's time, and returns 0 or a negative errno. */
int mr_track_sampler_tick(struct mr_track_sampler *sampler, bool interval_ended);

/* Sends the state now, waiting for the names of new sites until mr_clock_now() is `limit`. */
int mr_track_sampler_refresh(struct mr_track_sampler *sampler, int64_t limit);

/* Sends the last state, waiting longer for the names, and frees the sampler. */
int mr_track_sampler_stop(struct mr_track_sampler **sampler);
