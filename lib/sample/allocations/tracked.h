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

/*
 * Lists the program, and warns if it is the first with its obstacle's code. `pid` may be 0, and
 * `obstacle` NULL if unknown.
 */
void mr_untracked_add(struct mr_untracked *list, struct mr_stream *stream, const char *program,
                      pid_t pid, const struct mr_preload_obstacle *obstacle);

/* Names all programs in one warning, if some had no warning of their own. Call it at the end. */
void mr_untracked_warn_of_all(const struct mr_untracked *list, struct mr_stream *stream);

/* Set the first five fields, zero the rest, and open it. The pointers are borrowed. */
struct mr_tracked {
    pid_t root;
    bool children;
    struct mr_inbox *inbox; /* may be NULL; mr_tracked_close() closes it */
    struct mr_tree *tree;
    struct mr_stream *stream;

    int fd; /* polls readable when a tracked process has come or gone */
    bool has_had_any;
    struct mr_aggregate aggregate;
    struct mr_untracked untracked;

    /* The rest is private. */
    struct mr_tracked_process **items;
    size_t count, capacity;
};

int mr_tracked_open(struct mr_tracked *tracked);

/* Closes all but the aggregate. It may be called twice. */
void mr_tracked_close(struct mr_tracked *tracked);

/* Receives a batch of counts files, or `all` of them, and closes those of exited processes. */
void mr_tracked_update(struct mr_tracked *tracked, bool all);

/* Reads every counts file, and makes the aggregate's sum. */
void mr_tracked_sum(struct mr_tracked *tracked);

/*
 * A search finds out that a tracked process has called exec on an untracked program, or that
 * another has a counts file which it did not hand over. It reads the process's maps and its
 * program, which can block, so it owns all that it uses and runs on a worker.
 */
struct mr_search {
    enum mr_search_kind {
        MR_SEARCH_OPEN,   /* opens the process's counts file */
        MR_SEARCH_VERIFY, /* checks that it still has the one with `inode` */
    } kind;
    struct mr_process process;
    uint64_t inode;
    struct mr_space_ref space; /* of the address space in which `inode` was last seen */

    /* These are the results. -ENOENT means that the process has no counts file, or another one. */
    int result;
    struct mr_counts_handle file;
    bool is_blank;                              /* the file has no header yet */
    char program[MR_NAME_BYTES];                /* the name of a process that has none */
    const struct mr_preload_obstacle *obstacle; /* why there is none to open, or NULL */
};

/* Zero it to start. Clear it and free `items` to end. */
struct mr_searches {
    struct mr_search *items;
    size_t count, capacity;
};

/* Adds the searches that are due. */
void mr_tracked_plan_searches(struct mr_tracked *tracked, struct mr_searches *searches);
void mr_searches_run(struct mr_searches *searches);

/* Applies and clears the searches. Returns true if a process called exec and needs a new one. */
bool mr_tracked_apply_searches(struct mr_tracked *tracked, struct mr_searches *searches);

void mr_searches_clear(struct mr_searches *searches);
