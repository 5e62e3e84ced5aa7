/* How long a blocking call may go on. Times are by mr_clock_now(). */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

struct mr_patience {
    int64_t deadline;
    const _Atomic int64_t *cutoff; /* another deadline, which another thread may move; or NULL */
};

static inline struct mr_patience mr_patience_for(int64_t timeout, const _Atomic int64_t *cutoff)
{
    const int64_t now = mr_clock_now();

    return (struct mr_patience){timeout < INT64_MAX - now ? now + timeout : INT64_MAX, cutoff};
}

static inline bool mr_patience_is_over(struct mr_patience patience)
{
    const int64_t now = mr_clock_now();

    return now >= patience.deadline || (patience.cutoff && now >= *patience.cutoff);
}
