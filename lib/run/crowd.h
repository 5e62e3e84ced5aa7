/*
 * What the watches of one loop share: a CPU budget, and the search for descendants. A watch in a
 * crowd never waits for its target, takes light samples once a second, and keeps little memory.
 */
#pragma once

#include "record/census.h"
#include "run/pace.h"

#define MR_CROWD_BEAT MR_SECOND

/* Zero it and set `budget` to start. It must outlive its watches. */
struct mr_crowd {
    double budget; /* the share of one core for all; it may change */
    double share;  /* the most that one watch may spend, as of the last tick */
    struct mr_census census;

    /* The rest is private. */
    struct {
        const struct mr_pace **items;
        size_t count, capacity;
    } paces;
    int64_t next_beat;
};

int mr_crowd_join(struct mr_crowd *crowd, const struct mr_pace *pace); /* 0 or -ENOMEM */
void mr_crowd_leave(struct mr_crowd *crowd, const struct mr_pace *pace);

/* Call it before the watches' ticks. It works once a beat, and needs no wake-up of its own. */
void mr_crowd_tick(struct mr_crowd *crowd, int64_t now);

void mr_crowd_free(struct mr_crowd *crowd);
