/* The sum of the kernel's counters over a tree, kept up from its events. */
#pragma once

#include "model/event.h"

struct mr_tally_member {
    pid_t pid; /* it stays after the process has left */
    bool joined;
    bool counted; /* from its first reading on */
    uint64_t rss, swap;
};

/* A sum that parts can leave again. */
struct mr_tally_sum {
    uint64_t bytes;
    uint32_t absent_parts;
};

/* Zero it to start. While nobody is counted, the tree has no size, rather than a size of 0. */
struct mr_tally {
    struct mr_tally_member *items; /* by slot */
    size_t count, capacity;
    uint32_t joined, counted;
    struct mr_tally_sum rss, swap;
};

/* Ignores a slot that nobody has joined. A sample costs only its changes. 0 or -ENOMEM. */
int mr_tally_take(struct mr_tally *tally, const struct mr_event *event);

bool mr_tally_has(const struct mr_tally *tally, uint32_t slot);

uint64_t mr_tally_bytes(struct mr_tally_sum sum); /* MR_ABSENT if a part is */

void mr_tally_free(struct mr_tally *tally);
