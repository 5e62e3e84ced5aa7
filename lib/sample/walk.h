/*
 * One walk of one process: its mappings, their totals and their categories. Snapshots, heavy
 * samples and periodic disclaim all use it. Where two of them follow the same process they
 * share a walker, which keeps its last walk until that is stale.
 */
#pragma once

#include <pthread.h>

#include "classify/classify.h"
#include "model/event.h"
#include "model/snapshot.h"
#include "proc/status.h"

/*
 * Before Linux 6.16 the kernel totals leave out what each thread or CPU has not reported yet. Each
 * walk measures that error, and the light samples after it are corrected. This is what a walk
 * found, and what the kernel totals showed at that moment. All zero corrects nothing.
 */
struct mr_rss_correction {
    uint64_t walked, counted;
    uint64_t walked_anonymous, counted_anonymous;
    unsigned threads;
};

/* The status and the number of page faults, just before a walk and just after it. */
struct mr_walk_window {
    struct mr_status before, after;
    uint64_t faults_before, faults_after;
};

void mr_rss_correction_update(struct mr_rss_correction *correction,
                              const struct mr_walk_window *window, uint64_t rss,
                              uint64_t anonymous);

uint64_t mr_rss_correct(const struct mr_rss_correction *correction, const struct mr_status *status);

/* A walk does not change once it is made, so threads may share it. */
struct mr_walk {
    struct mr_totals totals; /* without the metrics that shmem.h measures */
    struct mr_space space;   /* may be empty with MR_DETAIL_ROLLUP */
    struct mr_layout layout; /* only if it is `classified` */
    bool classified;
    bool has_generations; /* its request asked for them */
    bool partial;         /* it updated an earlier reading of smaps: see proc/maps/rescan.h */
    struct mr_ageing ageing;
    uint64_t number; /* counts the walker's walks, from 1 */
    struct mr_rss_correction correction;

    /* The process, just before the walk. */
    struct mr_status status;
    uint64_t faults;
    int64_t cpu_time;

    int64_t time; /* of its end, by mr_clock_now() */
    _Atomic unsigned references;
};

/* Start it as MR_WALKER_NEW. Any thread may use it, but always for the same `process` object. */
struct mr_walker {
    pthread_mutex_t lock;
    struct mr_live_classifier classifier;
    struct mr_walk *kept;
    uint64_t walks;
    int64_t cost;     /* the CPU time of the last walk */
    unsigned threads; /* of the process, at the last walk */
    struct mr_rss_correction correction;
};

#define MR_WALKER_NEW ((struct mr_walker){.lock = PTHREAD_MUTEX_INITIALIZER})

struct mr_walk_request {
    const struct mr_rules *rules;
    const struct mr_javacore *javacore;
    uint64_t newer_than;   /* a kept walk is reused only if its number is higher than this */
    enum mr_detail detail; /* any but MR_DETAIL_LIGHT; only MR_DETAIL_AUTO makes partial walks */
    bool thorough;         /* as in mr_classify_options */
    bool exhaustive;       /* likewise */
    bool generations;      /* likewise */
    bool needs_mappings;   /* even with MR_DETAIL_ROLLUP */
    bool complete;         /* it must read all of smaps */
    bool shared;           /* the walker keeps the walk, and may give the one that it has kept */
    bool forget;           /* the walker then holds no descriptor, and no pointer to the process */
};

/*
 * Replaces `*walk`, which may be NULL and whose memory may be used again. Release it even after a
 * failure. A pass that an exec cuts short is tried again. -EAGAIN: that happened every time.
 * -ESRCH: the process is exiting. Otherwise it fails as mr_smaps_read() does.
 */
int mr_walk(struct mr_walker *walker, const struct mr_process *process,
            const struct mr_walk_request *request, struct mr_walk **walk);

void mr_walk_releasep(struct mr_walk **walk);

/* Looks for changes that the process's status does not show, since the walk with that `number`. */
enum mr_freshness mr_walker_check(struct mr_walker *walker, const struct mr_process *process,
                                  uint64_t number, struct mr_page_events *events);

/* Returns the CPU time of the last walk, or 0. It waits for a walk that is under way. */
int64_t mr_walker_cost(struct mr_walker *walker);

void mr_walker_free(struct mr_walker *walker);

/* True if the two readings show no change in the process's memory or threads. */
bool mr_status_is_unchanged(const struct mr_status *a, const struct mr_status *b);

/* Returns the minor and major faults so far, or MR_ABSENT. */
uint64_t mr_count_faults(const struct mr_process *process);
