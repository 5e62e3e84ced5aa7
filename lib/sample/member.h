/* One process of a recorded tree. */
#pragma once

#include "classify/live.h"
#include "model/event.h"
#include "proc/counters.h"
#include "sample/correction.h"
#include "sample/regions.h"
#include "sample/shmem.h"

/* The size of a process or a tree by the kernel's counters. */
struct mr_level {
    uint64_t rss, swap, hugetlb;
    uint64_t anonymous; /* resident or in swap, without what a fork passed on */
    uint64_t
        mapped; /* resident pages of files and shared memory; of a tree, the most in one process */
};

void mr_level_add(struct mr_level *sum, struct mr_level part);

/* What the heavy samples keep of a process. Only the thread that runs the sample touches it. */
struct mr_walked {
    struct mr_live_classifier classifier;
    struct mr_regions regions;
    bool valid;                  /* the fields below describe a walk that succeeded */
    struct mr_heavy result;      /* in bytes, not yet rounded; it owns its lists */
    struct mr_counters counters; /* as they were just before it */
    uint64_t anonymous;          /* as in mr_totals */
    struct mr_rss_correction correction;
    struct mr_shmem shmem;
    int64_t listed_at_cpu;     /* its CPU time when its open files were listed */
    unsigned samples_unlisted; /* since then */
    uint64_t faults;
    uint64_t generation; /* the tree's */
    int64_t time;        /* of the latest walk that was of all its pages */
};

struct mr_member {
    struct mr_process process; /* without descriptors unless `held` */
    bool held;
    uint64_t start_ticks; /* unless `held`: tells it from a later process with its pid */
    unsigned references;  /* the tree's, and that of a heavy sample under way */
    uint32_t slot;
    int status_fd;
    struct mr_counters counters; /* the latest */
    struct mr_rss_correction correction;
    uint64_t rss;       /* corrected, as the events have told it */
    uint64_t inherited; /* the anonymous memory that it has shared with its parent since a fork */
    struct mr_usage categories[MR_CATEGORY_COUNT]; /* its part in the last heavy sample */
    bool exited;       /* it is not `held`, and could not be found any more */
    bool removed;      /* it has left the tree, and its slot may be another's */
    bool announced;    /* its join event has been sent */
    bool counted;      /* it has had a reading */
    bool excluded;     /* it is a tool of ours that the target ran, and is not measured */
    bool may_borrow;   /* it may still be in its parent's address space, after vfork */
    unsigned searches; /* how often it was seen to run without a tracker's region */
    uint64_t old_mark; /* a high-water mark from before the run, or 0 */
    uint64_t peak;     /* the most that its events have told */
    struct mr_walked walked;
};

/* The caller has the one reference. Fails as mr_process_open() does. */
int mr_member_open(struct mr_member **member, pid_t pid, struct mr_error *error);

/* Closes its descriptors, for a tree that is too large for the limit on them. 0 or -errno. */
int mr_member_let_go(struct mr_member *member);

/*
 * Points `process` at a handle for it. Unless the member is `held`, that is a new one in `spare`,
 * which starts as MR_PROCESS_NONE and which the caller closes. -ESRCH once such a member has
 * exited.
 */
int mr_member_handle(const struct mr_member *member, struct mr_process *spare,
                     const struct mr_process **process);

/* As of its latest counters. */
struct mr_level mr_member_level(const struct mr_member *member);

/* Frees the member with its last reference. The count is not atomic. */
void mr_member_releasep(struct mr_member **member);
