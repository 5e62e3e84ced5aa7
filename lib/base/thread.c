#include "base/thread.h"

#include <signal.h>

#include "base/macros.h"

int mr_thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};
    sigset_t blocked, before;

    sigfillset(&blocked);
    for (size_t i = 0; i < MR_COUNT_OF(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    const int failure = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return -failure;
}

struct mr_stall mr_stall_of(pthread_t thread)
{
    struct mr_stall stall = {.clock = CLOCK_MONOTONIC}; /* which never stands still */

    pthread_getcpuclockid(thread, &stall.clock);
    return stall;
}

int64_t mr_stall_step(struct mr_stall *stall)
{
    const int64_t before = stall->cpu;
    struct timespec time = {0};

    clock_gettime(stall->clock, &time);
    stall->cpu = mr_clock_from_timespec(time);
    stall->length = stall->cpu == before ? stall->length + MR_STALL_STEP : 0;
    return stall->length;
}
