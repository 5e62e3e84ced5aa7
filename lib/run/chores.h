/* A watch's chores: when each is due, and the thread that does it. Times are the run's. */
#pragma once

#include "run/chore.h"

struct mr_chores;

struct mr_chores_options {
    const struct mr_upkeep *upkeep;
    const struct mr_rules *rules;
    bool starting; /* the target may be starting up */
    bool probed;   /* its start-up ends with mr_chores_note_ready() */
    int epoll_fd;  /* polls readable when a chore has been done */
};

/* `*chores` stays NULL if none was asked for, and the other calls accept that. */
int mr_chores_new(struct mr_chores **chores, const struct mr_chores_options *options);
void mr_chores_freep(struct mr_chores **chores);

void mr_chores_note_rss(struct mr_chores *chores, int64_t now, uint64_t rss);
void mr_chores_note_ready(struct mr_chores *chores, int64_t now);
void mr_chores_note_newcomer(struct mr_chores *chores,
                             int64_t now); /* its start-up is waited out */

int64_t mr_chores_deadline(const struct mr_chores *chores); /* INT64_MAX if there is none */

/* Sends what has been done and starts what is due, by the stream's time. 0 or -errno. */
int mr_chores_tick(struct mr_chores *chores, const struct mr_tree *tree, struct mr_stream *stream);

/* Cuts short what is under way and closes the accounts, waiting until mr_clock_now() is `limit`. */
void mr_chores_stop(struct mr_chores *chores, const struct mr_tree *tree, struct mr_stream *stream,
                    int64_t limit);
