/*
 * A process and its descendants. A member stays one until it exits, whoever its parent becomes.
 *
 * Not every kernel has /proc/PID/task/TID/children, and it can omit children. So descendants are
 * found among all new processes: see pid_cursor.h.
 */
#pragma once

#include "proc/ancestry.h"
#include "sample/member.h"

enum mr_reach {
    MR_REACH_ROOT,        /* one process */
    MR_REACH_DESCENDANTS, /* and those whose parent is a member when we see them */
    MR_REACH_ORPHANS,     /* and those that come to us, as their subreaper */
};

struct mr_members {
    struct mr_member **items;
    size_t count, capacity;
};

struct mr_tree {
    struct mr_members members; /* by pid */
    uint64_t generation;       /* changes with the members */
    int exit_fd;               /* polls readable while a member has exited and is not removed */
    size_t not_held; /* members without descriptors, whose exit only a light sample notices */
    int failure;     /* why a descendant could not be followed, or 0 */

    /* The rest is private. */
    enum mr_reach reach;
    pid_t self;
    struct mr_list earlier_children; /* children that we had before the root */
    struct {
        bool *items;
        size_t count, capacity;
    } slots; /* which are taken */
    struct mr_pid_cursor cursor;
    int64_t last_cpu; /* of the members, when we last asked whether they are active */
    uint64_t last_generation;
    const struct mr_ancestry *ancestry; /* if set, it is asked in place of /proc */
    uint64_t edition;                   /* the ancestry's, when we last read it */
    size_t entries_read;
};

/* Finds the members that there are now. Free the tree even if this fails. */
int mr_tree_open(struct mr_tree *tree, pid_t root, enum mr_reach reach, struct mr_error *error);

/* The same for one of many trees, with an ancestry that outlives it and that the caller updates. */
int mr_tree_open_among(struct mr_tree *tree, pid_t root, enum mr_reach reach,
                       const struct mr_ancestry *ancestry, struct mr_error *error);

/* Adds one more root to such a tree. The next discovery finds its descendants. */
int mr_tree_adopt(struct mr_tree *tree, pid_t root, struct mr_error *error);

void mr_tree_free(struct mr_tree *tree);

/* Adds the new descendants. Remove those that exited first: their ids may be in use again. */
void mr_tree_discover(struct mr_tree *tree);

/*
 * The same, but nearly free while no member runs, as then none can fork. The kernel counts CPU time
 * at its next tick, so a child may be found that much later.
 */
void mr_tree_discover_if_active(struct mr_tree *tree);

/* Sends a signal to each member but ourselves. */
void mr_tree_signal(const struct mr_tree *tree, int signal);

/* True if we have a child or a zombie that came after the root. It lists all processes. */
bool mr_tree_has_new_child(const struct mr_tree *tree);

struct mr_member *mr_tree_find(const struct mr_tree *tree, pid_t pid); /* or NULL */
struct mr_member *mr_tree_find_exited(const struct mr_tree *tree);     /* any one, or NULL */
void mr_tree_remove(struct mr_tree *tree, struct mr_member *member);
