/* The tracked processes of a tree, with the counts files that they hand over or that we find. */
#pragma once

#include "proc/process.h"
#include "sample/allocations/aggregate.h"
#include "sample/tree.h"
#include "track/inbox.h"
#include "track/library.h"

#define MR_UNTRACKED_PROGRAMS_MAX 64

/* The programs of a run whose allocations are not counted. Zero it to start. */
struct mr_untracked {
    struct mr_untracked_program {
        char name[MR_TRACK_MAX_NAME];
        const struct mr_preload_obstacle *obstacle;
    } items[MR_UNTRACKED_PROGRAMS_MAX];
    size_t count;
    bool has_more;
};

/* Warns of it, if it is the first with its code. `pid` may be 0, and `obstacle` NULL if unknown. */
void mr_untracked_add(struct mr_untracked *list, struct mr_stream *stream, const char *program,
                      pid_t pid, const struct mr_preload_obstacle *obstacle);

/* At the end of the run: lists them all in one warning, if some have had none of their own. */
void mr_untracked_sum_up(const struct mr_untracked *list, struct mr_stream *stream);

/* Set the first part, zero the rest, and open it. What it points to stays the caller's. */
struct mr_tracked {
    pid_t root;
    bool children;
    struct mr_inbox *inbox; /* may be NULL; mr_tracked_close() closes it */
    struct mr_tree *tree;
    struct mr_aggregate *aggregate;
    struct mr_stream *stream;

    int fd; /* polls readable when a tracked process has come or gone */
    bool has_had_any;
    struct mr_untracked untracked;

    /* The rest is private. */
    struct mr_tracked_process **items;
    size_t count, capacity;
};

int mr_tracked_open(struct mr_tracked *tracked);
void mr_tracked_close(struct mr_tracked *tracked); /* it may be called twice */

/* Takes new counts files, only so many unless `all`, and closes those of processes that exited. */
void mr_tracked_follow(struct mr_tracked *tracked, bool all);

/* Reads every counts file, and makes the aggregate's sum. */
void mr_tracked_sum(struct mr_tracked *tracked);

/*
 * A search finds what nobody tells us: that a known process ran an untracked program, or that
 * another has a counts file which it did not hand over. It reads the process's maps and its
 * program, which the process can make wait, so it owns all that it uses and can be left to a
 * worker.
 */
struct mr_search {
    enum mr_search_kind {
        MR_SEARCH_OPEN,   /* opens the process's counts file */
        MR_SEARCH_VERIFY, /* checks that it still has the one with `inode` */
    } kind;
    struct mr_process process;
    uint64_t inode;
    struct mr_space_ref witness; /* of the address space in which `inode` was last seen */

    /* These are the answers. -ENOENT means that it has none, or not that one. */
    int result;
    struct mr_counts_handle file;
    bool is_blank;                              /* the file has no header yet */
    const struct mr_preload_obstacle *obstacle; /* why there is none to open, or NULL */
};

/* Zero it to start. Clear it and free `items` to end. */
struct mr_searches {
    struct mr_search *items;
    size_t count, capacity;
};

void mr_tracked_ask(struct mr_tracked *tracked, struct mr_searches *searches); /* adds those due */
void mr_searches_run(struct mr_searches *searches);

/* Takes the answers and clears them. True if a process has called exec, and needs a new search. */
bool mr_tracked_learn(struct mr_tracked *tracked, struct mr_searches *searches);

void mr_searches_clear(struct mr_searches *searches);
