/* Times are int64_t nanoseconds. */
#pragma once

#include <stdint.h>

#define MR_MICROSECOND INT64_C(1000)
#define MR_MILLISECOND INT64_C(1000000)
#define MR_SECOND INT64_C(1000000000)

int64_t mr_clock_now(void); /* monotonic */
int64_t mr_clock_thread_cpu(void);
int64_t mr_clock_process_cpu(void);

static inline double mr_clock_seconds(int64_t ns)
{
    return (double)ns / (double)MR_SECOND;
}
