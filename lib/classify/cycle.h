/* Notices that a list in the target has come back on itself, by Brent's method. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Zero it to start. */
struct mr_cycle {
    uint64_t mark, steps;
};

/* Give it each node in turn. A cycle returns to the one that was marked at the last power of two.
 */
bool mr_cycle_closes(struct mr_cycle *cycle, uint64_t node);
