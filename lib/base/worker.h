/*
 * Runs jobs on the program's one pool of threads, for a loop that must never wait for them.
 *
 * A worker is one job that can be started again and again. It has a thread only while it runs. The
 * pool grows whenever all its threads are taken, so a job that is stuck delays no other.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/clock.h"

#define MR_WORKER_STALL_MAX (2 * MR_SECOND)

struct mr_worker;

struct mr_job {
    void (*run)(void *context);
    void (*free)(void *context);
    void *context; /* the thread's from a start until it is collected, and else the owner's */
};

/* The worker owns the context from here on, also if this fails. A NULL context gives -ENOMEM. */
int mr_worker_new(struct mr_worker **worker, struct mr_job job);

/* Never waits. A job under way is abandoned: its thread frees the context if it ever finishes. */
void mr_worker_freep(struct mr_worker **worker);

void *mr_worker_context(const struct mr_worker *worker);

/* The descriptor is readable while a finished job has not been collected. */
int mr_worker_fd(const struct mr_worker *worker);

/* Adds that descriptor to an epoll set, with `tag` as its data, until the worker is freed. */
int mr_worker_add_to_epoll(struct mr_worker *worker, int epoll_fd, void *tag);

void mr_worker_start(struct mr_worker *worker);         /* only if it is not busy */
bool mr_worker_is_busy(const struct mr_worker *worker); /* started, and not yet collected */
bool mr_worker_is_done(const struct mr_worker *worker); /* finished, and not yet collected */
bool mr_worker_collect(struct mr_worker *worker);       /* true, once, when the job has finished */

/* The same, but it waits for a job under way until mr_clock_now() is `limit`. */
bool mr_worker_await(struct mr_worker *worker, int64_t limit);

/*
 * Starts and collects a short job that a target could hold up. Returns false, and the worker stays
 * busy, once its thread has not run for MR_WORKER_STALL_MAX.
 */
bool mr_worker_run(struct mr_worker *worker);
