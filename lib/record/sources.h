/* Which regions a tree has: those that processes hand over, and those that we find in them. */
#pragma once

#include "record/books.h"
#include "record/tree.h"
#include "track/inbox.h"

/* Set the first part, zero the rest, and open it. What it points to stays the caller's. */
struct mr_sources {
    pid_t root;
    bool children;
    struct mr_inbox *inbox; /* may be NULL; it is closed with the sources */
    struct mr_tree *tree;
    struct mr_books *books;
    struct mr_stream *stream;

    int fd;      /* polls readable when a tracked process has come or gone */
    int failure; /* a negative errno, or 0 */
    bool has_had_any;

    /* The rest is private. */
    struct mr_source **items;
    size_t count, capacity;
};

/* 0 if a member is tracked. Else -ENOENT, or why one could not be looked at. */
int mr_sources_find_any(const struct mr_tree *tree);

int mr_sources_open(struct mr_sources *sources);
void mr_sources_close(struct mr_sources *sources);

/* Takes new regions, only so many unless `all`, and closes the books of those that have exited. */
void mr_sources_follow(struct mr_sources *sources, bool all);

/* For what nobody tells us: an exec of an untracked program, or a region that was not handed over.
 */
void mr_sources_review(struct mr_sources *sources);

/* Reads every region, and makes the books' sum. */
void mr_sources_sum(struct mr_sources *sources);
