/* One process of a recorded tree. */
#pragma once

#include "classify/live.h"
#include "model/event.h"
#include "proc/counters.h"
#include "record/regions.h"

/* What the heavy samples keep of a process. Only the thread that runs the sample touches it. */
struct mr_walked {
    struct mr_live_classifier classifier;
    struct mr_regions regions;
    bool valid;                  /* the fields below describe a walk that succeeded */
    struct mr_heavy result;      /* in bytes, not yet rounded; it owns its lists */
    struct mr_counters counters; /* as they were just before it */
    uint64_t faults;
    uint64_t generation; /* the tree's */
    int64_t time;        /* of the latest walk that was of all its pages */
};

struct mr_member {
    struct mr_process process;
    unsigned references; /* the tree's, and that of a heavy sample under way */
    uint32_t slot;
    int status_fd;
    struct mr_counters counters; /* the latest */
    bool announced;              /* its join event has been sent */
    bool counted;                /* it has had a reading */
    bool excluded;               /* it is a tool of ours that the target ran, and is not measured */
    bool may_borrow;             /* it may still be in its parent's address space, after vfork */
    unsigned searches;           /* how often it was seen to run without a tracker's region */
    uint64_t old_mark;           /* a high-water mark from before the run, or 0 */
    uint64_t peak;               /* the most that its events have told */
    struct mr_walked walked;
};

/* The caller has the one reference. Fails as mr_process_open() does. */
int mr_member_open(struct mr_member **member, pid_t pid, struct mr_error *error);

/* Frees the member with its last reference. The count is not atomic. */
void mr_member_releasep(struct mr_member **member);
