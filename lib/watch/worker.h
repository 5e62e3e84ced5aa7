/* A thread that does one job, again and again, for a loop that must never wait for it. */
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

/* The worker owns the job's context from here on, also if this fails. */
int mr_worker_new(struct mr_worker **worker, struct mr_job job);

/* A job under way is left to finish, and its thread then frees the context. */
void mr_worker_freep(struct mr_worker **worker);

void mr_worker_start(struct mr_worker *worker);         /* only if it is not busy */
bool mr_worker_is_busy(const struct mr_worker *worker); /* started, and not yet collected */
int mr_worker_fd(const struct mr_worker *worker);       /* readable when a job can be collected */
bool mr_worker_collect(struct mr_worker *worker);       /* true, once, when the job has been done */

/* The same, but it waits for a job under way until mr_clock_now() is `limit`. */
bool mr_worker_await(struct mr_worker *worker, int64_t limit);

/*
 * For a short job that a target could hold up: starts it, and collects it. False, and the worker
 * stays busy, once its thread has not run for MR_WORKER_STALL_MAX.
 */
bool mr_worker_run(struct mr_worker *worker);
