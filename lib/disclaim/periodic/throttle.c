#include "disclaim/periodic/throttle.h"

#include <time.h>

#include "base/clock.h"
#include "base/macros.h"
#include "base/units.h"

#define SLICES_A_SECOND 64
#define SLICE_MAX (2 * MR_MIB)
#define NAP (20 * MR_MILLISECOND) /* how late an interruption may be seen */

uint64_t mr_throttle_slice(const struct mr_throttle *throttle, uint64_t page_size)
{
    const uint64_t pages = MR_MIN(throttle->rate / SLICES_A_SECOND, SLICE_MAX) / page_size;

    return MR_MAX(pages, 1) * page_size;
}

bool mr_throttle_is_over(const struct mr_throttle *throttle)
{
    return throttle->interrupted || throttle->free_at >= throttle->round_end;
}

bool mr_throttle_take(struct mr_throttle *throttle, uint64_t bytes)
{
    while (!mr_throttle_is_over(throttle)) {
        const int64_t now = mr_clock_now();

        if (now >= throttle->free_at) {
            throttle->free_at = now + (int64_t)(bytes * (uint64_t)MR_SECOND / throttle->rate);
            return true;
        }
        nanosleep(&(struct timespec){.tv_nsec = MR_MIN(throttle->free_at - now, NAP)}, NULL);
    }
    return false;
}
