/*
 * What the watches of one loop share: a CPU budget, and the search for descendants. A watch in a
 * group never waits for its target, takes light samples once a second, and keeps little memory.
 */
#pragma once

#include "proc/ancestry.h"
#include "watch/pace.h"

#define MR_WATCH_GROUP_BEAT MR_SECOND

/* Zero it and set `budget` to start. It must outlive its watches. */
struct mr_watch_group {
    double budget; /* the share of one core for all; it may change */
    double share;  /* the most that one watch may spend, as of the last tick */
    struct mr_ancestry ancestry;

    /* The rest is private. */
    struct {
        const struct mr_pace **items;
        size_t count, capacity;
    } paces;
    int64_t next_beat;
};

/* 0 or -ENOMEM. */
int mr_watch_group_join(struct mr_watch_group *group, const struct mr_pace *pace);

void mr_watch_group_leave(struct mr_watch_group *group, const struct mr_pace *pace);

/* Call it before the watches' ticks. It works once a beat, and needs no wake-up of its own. */
void mr_watch_group_tick(struct mr_watch_group *group, int64_t now);

void mr_watch_group_free(struct mr_watch_group *group);
