/*
 * Runs jobs on the program's one pool of threads, for a loop that must never wait for them.
 *
 * A worker is one job that can be started again and again. It has a thread only while it runs. The
 * pool grows whenever all its threads are taken, so a job that is stuck delays no other.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/clock.h"

#define MR_WORKER_STALL_MAX (2 * MR_SECOND)

struct mr_worker;

struct mr_job {
    void (*run)(void *context);
    void (*free)(void *context);
    void *context; /* only the job may use it from a start until the collection */
};

/* The worker owns the context from here on, also if this fails. A NULL context gives -ENOMEM. */
int mr_worker_new(struct mr_worker **worker, struct mr_job job);

/* Never waits. A job under way is abandoned: its thread frees the context if it ever finishes. */
void mr_worker_freep(struct mr_worker **worker);

void *mr_worker_context(const struct mr_worker *worker);

/* Makes an epoll set report `tag` while a finished job has not been collected. */
int mr_worker_add_to_epoll(struct mr_worker *worker, int epoll_fd, void *tag);

void mr_worker_start(struct mr_worker *worker);         /* only if it is not busy */
bool mr_worker_is_busy(const struct mr_worker *worker); /* started, and not yet collected */
bool mr_worker_is_done(const struct mr_worker *worker); /* finished, and not yet collected */
bool mr_worker_collect(struct mr_worker *worker);       /* true, once, when the job has finished */

/* As mr_worker_collect(), but waits for a job under way until mr_clock_now() reaches `limit`. */
bool mr_worker_await(struct mr_worker *worker, int64_t limit);

/*
 * Starts and collects a short job that a target could hold up. Returns false, and the worker stays
 * busy, once its thread has not run for MR_WORKER_STALL_MAX.
 */
bool mr_worker_run(struct mr_worker *worker);

/* Starts a thread outside the pool, with signals blocked. Returns 0 or a negative errno. */
int mr_thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

/* Detects a stuck thread by its CPU clock, which stops while it waits for a lock or a disk. */
struct mr_stall {
    clockid_t clock;
    int64_t cpu, length;
};

#define MR_STALL_STEP (100 * MR_MILLISECOND)

struct mr_stall mr_stall_of(pthread_t thread);

/*
 * Returns for how long the thread has not run. Call it once every MR_STALL_STEP. It counts calls,
 * so time in which the whole process was stopped or starved does not count as a stall.
 */
int64_t mr_stall_step(struct mr_stall *stall);
