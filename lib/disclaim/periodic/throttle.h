/* Keeps page-outs to a rate, and each round within its time. The processes of a tree share one. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct mr_throttle {
    uint64_t rate;           /* bytes a second */
    int64_t round_end;       /* on mr_clock_now() */
    int64_t free_at;         /* when what was taken so far has been paid for */
    atomic_bool interrupted; /* another thread may set it, to end the round */
};

/* How much to take at once: whole pages, and little enough that the rate is even. */
uint64_t mr_throttle_slice(const struct mr_throttle *throttle, uint64_t page_size);

bool mr_throttle_is_over(const struct mr_throttle *throttle); /* the round has no time left */

/* Waits until `bytes` may be taken, and charges them. False if the round is over first. */
bool mr_throttle_take(struct mr_throttle *throttle, uint64_t bytes);
