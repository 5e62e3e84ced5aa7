/* Threads that leave signals to the main one, and a way to tell that a thread is stuck. */
#pragma once

#include <pthread.h>
#include <stdint.h>
#include <time.h>

#include "base/clock.h"

/* 0 or a negative errno. */
int mr_thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

/* Slow work uses the processor. A thread that waits for a lock or a file system uses none. */
struct mr_stall {
    clockid_t clock;
    int64_t cpu, length;
};

#define MR_STALL_STEP (100 * MR_MILLISECOND)

struct mr_stall mr_stall_of(pthread_t thread);

/*
 * For how long the thread has not run. Call it once every MR_STALL_STEP: it counts calls, so that
 * time in which we were stopped or starved as well is not held against the thread.
 */
int64_t mr_stall_step(struct mr_stall *stall);
