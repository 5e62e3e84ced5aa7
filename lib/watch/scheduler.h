/* When each of a watch's actions is due, and the thread that does it. Times are the run's. */
#pragma once

#include "watch/action.h"

struct mr_scheduler;

struct mr_scheduler_options {
    const struct mr_action_options *actions;
    const struct mr_rules *rules;
    bool starting; /* the target may be starting up */
    bool probed;   /* its start-up ends with mr_scheduler_note_ready() */
    int epoll_fd;  /* polls readable when an action has been done */
};

/* `*scheduler` stays NULL if none was asked for, and the other calls accept that. */
int mr_scheduler_new(struct mr_scheduler **scheduler, const struct mr_scheduler_options *options);
void mr_scheduler_freep(struct mr_scheduler **scheduler);

void mr_scheduler_note_rss(struct mr_scheduler *scheduler, int64_t now, uint64_t rss);
void mr_scheduler_note_ready(struct mr_scheduler *scheduler, int64_t now);

/* A root was added, and the actions wait for its start-up. */
void mr_scheduler_note_newcomer(struct mr_scheduler *scheduler, int64_t now);

/* When the next action is due, or INT64_MAX. */
int64_t mr_scheduler_deadline(const struct mr_scheduler *scheduler);

/* Sends what has been done and starts what is due, by the stream's time. 0 or -errno. */
int mr_scheduler_tick(struct mr_scheduler *scheduler, const struct mr_tree *tree,
                      struct mr_stream *stream);

/* Cuts short what is under way and makes the closing runs, until mr_clock_now() is `limit`. */
void mr_scheduler_stop(struct mr_scheduler *scheduler, const struct mr_tree *tree,
                       struct mr_stream *stream, int64_t limit);
