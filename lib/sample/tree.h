/*
 * A process and its descendants. A member stays one until it exits, whoever its parent becomes.
 *
 * Not every kernel has /proc/PID/task/TID/children, and it can omit children. So descendants are
 * found among all new processes: see proc/scanner.h. That file adds those that criu gives an old
 * id.
 */
#pragma once

#include "proc/scanner.h"
#include "sample/huge_zeros.h"
#include "sample/regions.h"
#include "sample/shmem.h"
#include "sample/walk.h"

/* Reads `stat`, and returns whether the process has not called exec since its fork. */
bool mr_is_forked_without_exec(const struct mr_process *process, struct mr_stat *stat);

/* Between vfork and exec a child shows its parent's memory, which must not count twice. */
bool mr_borrows_space(const struct mr_process *process);

/* The size of a process or a tree by the kernel totals. */
struct mr_level {
    uint64_t rss, swap, hugetlb;
    uint64_t anonymous; /* resident or in swap, without what a fork passed on */
    uint64_t mapped;    /* resident pages of files and shared memory; of a tree, the most in one */
    unsigned forked;    /* how many processes have anonymous memory that a fork passed on */
};

void mr_level_add(struct mr_level *sum, struct mr_level part);

/* What heavy samples keep of a process. Only the thread that has the sample touches it. */
struct mr_walked {
    struct mr_regions regions;
    struct mr_shmem shmem;
    int64_t listed_at_cpu;     /* its CPU time when its open files were listed */
    unsigned samples_unlisted; /* since then */
    struct mr_huge_zeros zeros;
    int64_t exhaustive_at;   /* the time of the last walk that was made for malloc's counters */
    uint64_t searched_break; /* see mr_restore_needs_search() */

    bool valid;             /* the fields below describe a walk that succeeded */
    uint64_t number;        /* the walk's */
    struct mr_heavy result; /* in bytes, not yet rounded; it owns its lists */
    uint64_t anonymous;     /* as in mr_totals */
    uint64_t private_swap;  /* what VmSwap counts */
    struct mr_anonymous sharing;
    struct mr_rss_correction correction;
    struct mr_status status; /* of the last light sample before the walk */
    uint64_t faults;
    uint64_t generation;    /* the tree's */
    int64_t time, cpu_time; /* the request's time, and the process's CPU time then */
    int64_t smaps_time;     /* of the latest walk that was not partial */
    struct mr_ageing ageing;
};

/* See sample/restore.h. */
enum mr_restore_role {
    MR_ROLE_NONE,
    MR_ROLE_CRIU,      /* criu itself, or the waiter that it has executed */
    MR_ROLE_CRIU_FORK, /* it still has criu's name, and is not measured yet */
    MR_ROLE_RESTORED,
};

/* A worker with a reference may use `process`, `held` and `walker`. The rest is the loop's. */
struct mr_member {
    struct mr_process process; /* without descriptors unless `held` */
    bool held;
    uint64_t start_ticks; /* unless `held`; a later process with its pid has another */
    _Atomic unsigned references;
    struct mr_walker walker;
    struct mr_walked walked;

    uint32_t slot;
    int status_fd;
    struct mr_status status; /* the latest */
    struct mr_rss_correction correction;
    uint64_t rss;       /* corrected, as it was last sent */
    uint64_t inherited; /* the anonymous memory that it has shared with its parent since a fork */
    uint64_t old_high_water;                       /* a high-water mark from before the run, or 0 */
    uint64_t peak;                                 /* the highest RSS that has been sent */
    struct mr_usage categories[MR_CATEGORY_COUNT]; /* its part in the last heavy sample */
    int64_t cpu_time;      /* at the last mr_tree_update(); 0 or less if it is not known */
    unsigned idle_samples; /* the updates in a row that found it unchanged */
    bool has_changed;      /* its RSS or swap had, at its last reading */
    bool was_forked;       /* it counts in the `forked` of the last heavy sample */
    unsigned searches;     /* how often it was seen to run without a tracker's counts file */
    bool exited;           /* it is not `held`, and could not be found any more */
    bool removed;          /* it has left the tree, and its slot may be another's */
    bool announced;        /* its join event has been sent */
    bool counted;          /* it has had a reading */
    bool excluded;         /* it is not measured: a tool of ours, or criu after a restore */
    bool may_borrow;       /* it may still be in its parent's address space, after vfork */
    enum mr_restore_role role;
};

/* The caller gets the one reference, and releases it even after a failure. */
int mr_member_open(struct mr_member **opened, pid_t pid, struct mr_error *error);

/* Leaves the member with only its pid, when the tree is too large for the limit on open files. */
int mr_member_close_descriptors(struct mr_member *member);

/*
 * Points `process` at a handle for the member. Unless it is `held`, that is a new one in `spare`,
 * which starts as MR_PROCESS_NONE and which the caller closes. -ESRCH once such a member has
 * exited.
 */
int mr_member_handle(const struct mr_member *member, struct mr_process *spare,
                     const struct mr_process **process);

struct mr_level mr_member_level(const struct mr_member *member); /* by its latest status */

/* A reference keeps the member, and its descriptors, after it has left the tree. */
struct mr_member *mr_member_retain(struct mr_member *member);
void mr_member_releasep(struct mr_member **member);

enum mr_reach {
    MR_REACH_ROOT,        /* one process */
    MR_REACH_LISTED,      /* no root, but those that the caller adds, apart from our children */
    MR_REACH_DESCENDANTS, /* the root, and those whose parent is a member when we see them */
    MR_REACH_ORPHANS,     /* and those that come to us, as their subreaper */
};

struct mr_members {
    struct mr_member **items;
    size_t count, capacity;
};

void mr_members_free(struct mr_members *members); /* releases each */

struct mr_restore {
    bool is_under_way;         /* a criu that was not excluded ran at the last update */
    struct mr_member *program; /* a reference to the root of the first restored tree, or NULL */
};

struct mr_tree {
    struct mr_members members; /* by pid */
    uint64_t generation;       /* changes with the members */
    int exit_fd;               /* polls readable while a member has exited and is not removed */
    size_t not_held;   /* members without descriptors, whose exit only a light sample notices */
    bool is_idle;      /* no member has run, come or gone between the last two updates */
    bool has_new_root; /* one was added since the last light sample */
    int failure;       /* why a descendant could not be followed, or 0 */
    struct mr_restore restore;

    /* The rest is private. */
    enum mr_reach reach;
    pid_t self;
    struct mr_list earlier_children; /* children that we had before the root */
    struct {
        bool *items;
        size_t count, capacity;
    } slots;                  /* which are taken */
    uint64_t last_generation; /* at the last mr_tree_update() */
    struct mr_scanner scanner;
    const struct mr_scanner *shared_scanner; /* if set, it is read in place of `scanner` */
    struct mr_scan_position scanned;
};

/*
 * Finds the members that there are now. Free the tree even if this fails. Many trees may share a
 * `scanner`, which outlives them and which the caller updates. With NULL the tree has its own.
 */
int mr_tree_open(struct mr_tree *tree, pid_t root, enum mr_reach reach,
                 const struct mr_scanner *scanner, struct mr_error *error);

/* Adds one more root to the tree. The next discovery finds its descendants. */
int mr_tree_adopt(struct mr_tree *tree, pid_t root, struct mr_error *error);

/* Returns whether the process was added. A failure is kept in `failure`. `ppid` may be 0. */
bool mr_tree_add_if_it_belongs(struct mr_tree *tree, pid_t pid, pid_t ppid);

void mr_tree_free(struct mr_tree *tree);

/* Adds the new descendants. Remove those that exited first: their ids may be in use again. */
void mr_tree_discover(struct mr_tree *tree);

/*
 * Notes which members have run, and adds the new descendants unless none has, as then none has
 * forked. The kernel counts CPU time at its next tick, so a child may be found that much later.
 */
void mr_tree_update(struct mr_tree *tree);

/* For a worker: replaces `copy` by references to the members that are `held` and not `excluded`. */
int mr_tree_copy_members(const struct mr_tree *tree, struct mr_members *copy);

/* Sends a signal to each member but ourselves. */
void mr_tree_signal(const struct mr_tree *tree, int signal);

/* True if we have a child or a zombie that came after the root. It lists all processes. */
bool mr_tree_has_new_child(const struct mr_tree *tree);

struct mr_member *mr_tree_find(const struct mr_tree *tree, pid_t pid); /* or NULL */
struct mr_member *mr_tree_find_exited(const struct mr_tree *tree);     /* any one, or NULL */
void mr_tree_remove(struct mr_tree *tree, struct mr_member *member);
