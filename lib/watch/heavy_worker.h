/* Takes a watch's heavy samples on a thread, one at a time and within the pace's CPU budget. */
#pragma once

#include "sample/stream.h"
#include "sample/tree.h"
#include "watch/pace.h"

struct mr_heavy_worker;

struct mr_heavy_worker_options {
    struct mr_sampling sampling;
    pid_t root;
    bool in_group;
    int epoll_fd; /* polls readable when a sample can be collected */

    /* These must last for as long as the worker is called. */
    const struct mr_tree *tree;
    struct mr_pace *pace;
    struct mr_stream *stream;
};

/* `*heavy` stays NULL for MR_DETAIL_LIGHT, and the other calls accept that. 0 or -errno. */
int mr_heavy_worker_new(struct mr_heavy_worker **heavy,
                        const struct mr_heavy_worker_options *options);
void mr_heavy_worker_freep(struct mr_heavy_worker **heavy); /* does not wait */

/* After each light sample, with the tree's size by it. */
void mr_heavy_worker_note_light(struct mr_heavy_worker *heavy, int64_t now, struct mr_level level);

void mr_heavy_worker_note_exit(struct mr_heavy_worker *heavy, const struct mr_member *member);

/* Begins a sample, unless one is under way or the tree is empty. 0 or -ENOMEM. */
int mr_heavy_worker_begin(struct mr_heavy_worker *heavy, int64_t now, bool whatever_the_cost);

/* The same if one is due, as `intervals` have begun since the last call. It tells of any missed. */
int mr_heavy_worker_schedule(struct mr_heavy_worker *heavy, int64_t now, int64_t intervals);

bool mr_heavy_worker_is_done(const struct mr_heavy_worker *heavy); /* and can be collected */

/* Sends the sample if it is done by the time mr_clock_now() is `limit`. False if it is not. */
bool mr_heavy_worker_collect(struct mr_heavy_worker *heavy, int64_t limit);

/* The same, but one that is not done counts as missed. */
bool mr_heavy_worker_finish(struct mr_heavy_worker *heavy, int64_t limit);

/* After the sample that begins a phase. */
void mr_heavy_worker_note_phase(struct mr_heavy_worker *heavy);

/* Accounts for the time since the last sample. With `gap`, nothing is known of what follows. */
void mr_heavy_worker_close(struct mr_heavy_worker *heavy, bool gap);

/* From here on, a sample that the budget refuses gets no warning. */
void mr_heavy_worker_note_stop(struct mr_heavy_worker *heavy);

bool mr_heavy_worker_has_sent(const struct mr_heavy_worker *heavy);
