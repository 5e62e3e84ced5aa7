/* Times are int64_t nanoseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

#define MR_MICROSECOND INT64_C(1000)
#define MR_MILLISECOND INT64_C(1000000)
#define MR_SECOND INT64_C(1000000000)

int64_t mr_clock_now(void);  /* monotonic */
int64_t mr_clock_wall(void); /* since the Unix epoch */
int64_t mr_clock_thread_cpu(void);
int64_t mr_clock_process_cpu(void);

/* Adds the CPU time of a child that worked for the calling thread to both CPU clocks above. */
void mr_clock_add_child_cpu(int64_t cpu);

/* Returns a timeout for poll(): the milliseconds until mr_clock_now() has passed `deadline`. */
int mr_clock_poll_timeout(int64_t deadline);

/* A file's time may be anything, so it is clamped to where sums of two cannot overflow. */
int64_t mr_clock_from_timespec(struct timespec time);

static inline struct timespec mr_clock_to_timespec(int64_t ns)
{
    return (struct timespec){.tv_sec = ns / MR_SECOND, .tv_nsec = ns % MR_SECOND};
}

static inline double mr_clock_seconds(int64_t ns)
{
    return (double)ns / (double)MR_SECOND;
}
