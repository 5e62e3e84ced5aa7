/* The end of a wait. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "base/clock.h"

/* How long a blocking call may go on. Times are by mr_clock_now(). */
struct mr_deadline {
    int64_t at;
    const _Atomic int64_t *cutoff; /* another deadline, which another thread may move; or NULL */
};

static inline struct mr_deadline mr_deadline_after(int64_t timeout, const _Atomic int64_t *cutoff)
{
    const int64_t now = mr_clock_now();

    return (struct mr_deadline){timeout < INT64_MAX - now ? now + timeout : INT64_MAX, cutoff};
}

static inline bool mr_deadline_has_passed(struct mr_deadline deadline)
{
    const int64_t now = mr_clock_now();

    return now >= deadline.at || (deadline.cutoff && now >= *deadline.cutoff);
}
