#include "base/clock.h"

#include <limits.h>

#include "base/macros.h"

static _Thread_local int64_t thread_child_cpu;
static _Atomic int64_t process_child_cpu;

int64_t mr_clock_from_timespec(struct timespec time)
{
    const int64_t limit = INT64_MAX / MR_SECOND / 2;

    return MR_MAX(MR_MIN(time.tv_sec, limit), -limit) * MR_SECOND + time.tv_nsec;
}

static int64_t read_clock(clockid_t clock)
{
    struct timespec time = {0};

    clock_gettime(clock, &time);
    return mr_clock_from_timespec(time);
}

int64_t mr_clock_now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

int64_t mr_clock_wall(void)
{
    return read_clock(CLOCK_REALTIME);
}

int64_t mr_clock_thread_cpu(void)
{
    return read_clock(CLOCK_THREAD_CPUTIME_ID) + thread_child_cpu;
}

int64_t mr_clock_process_cpu(void)
{
    return read_clock(CLOCK_PROCESS_CPUTIME_ID) + process_child_cpu;
}

void mr_clock_add_child_cpu(int64_t cpu)
{
    thread_child_cpu += cpu;
    process_child_cpu += cpu;
}

int mr_clock_poll_timeout(int64_t deadline)
{
    const int64_t left = deadline - mr_clock_now();

    return left <= 0 ? 0 : (int)MR_MIN(left / MR_MILLISECOND + 1, INT_MAX);
}
