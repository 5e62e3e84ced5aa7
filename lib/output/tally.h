/* The sum of the kernel's counters over a tree, kept up from its events. Zero it to start. */
#pragma once

#include "model/event.h"

struct mr_tally_member {
    pid_t pid;
    bool counted;
    uint64_t rss, swap;
};

struct mr_tally_sum {
    uint64_t bytes;
    size_t absent; /* members that are not in it */
};

struct mr_tally {
    struct mr_tally_member *items; /* by slot */
    size_t count, capacity;
    size_t counted; /* members that have had a reading */
    struct mr_tally_sum rss, swap;
};

int mr_tally_take(struct mr_tally *tally, const struct mr_event *event); /* 0 or -ENOMEM */

/* As a sample: RSS and swap, if every member has them. The other metrics are absent. */
struct mr_heavy mr_tally_sample(const struct mr_tally *tally);

void mr_tally_free(struct mr_tally *tally);
