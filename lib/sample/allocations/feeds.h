/* Which regions a tree has: those that processes hand over, and those that we find in them. */
#pragma once

#include "sample/allocations/aggregate.h"
#include "sample/allocations/probes.h"
#include "sample/allocations/untracked.h"
#include "sample/tree.h"
#include "track/inbox.h"

/*
 * A feed is one region, with its process. Set the first part, zero the rest, and open it. What it
 * points to stays the caller's.
 */
struct mr_feeds {
    pid_t root;
    bool children;
    struct mr_inbox *inbox; /* may be NULL; it is closed with the feeds */
    struct mr_tree *tree;
    struct mr_aggregate *aggregate;
    struct mr_stream *stream;

    int fd;      /* polls readable when a tracked process has come or gone */
    int failure; /* a negative errno, or 0 */
    bool has_had_any;
    struct mr_untracked untracked;

    /* The rest is private. */
    struct mr_feed **items;
    size_t count, capacity;
};

int mr_feeds_open(struct mr_feeds *feeds);
void mr_feeds_close(struct mr_feeds *feeds);

/* Takes new regions, only so many unless `all`, and closes the feeds of processes that exited. */
void mr_feeds_follow(struct mr_feeds *feeds, bool all);

/*
 * For what nobody tells us: that a known process ran an untracked program, or that another has a
 * region which it did not hand over. Each adds probes. Run those and learn from them, with no
 * change to the feeds or the tree between; or drop them.
 */
void mr_feeds_ask_of_known(struct mr_feeds *feeds, struct mr_probes *probes);
void mr_feeds_ask_of_others(struct mr_feeds *feeds, struct mr_probes *probes);
void mr_feeds_learn(struct mr_feeds *feeds, struct mr_probes *probes);

/* Reads every region, and makes the aggregate's sum. */
void mr_feeds_sum(struct mr_feeds *feeds);
