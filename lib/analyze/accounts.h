/*
 * Follows each origin's account through a run. All share MR_ACCOUNT_STEPS steps of equally many
 * samples, which merge in pairs as the run goes on. An account costs time only when it changes.
 */
#pragma once

#include "analyze/allocation_report.h"

/* Zero it to start. */
struct mr_accounts {
    struct mr_origins *origins;
    struct mr_followed_account **items; /* by origin */
    size_t count, capacity;
    struct mr_allocations state;     /* the latest, but for the most `tracker_bytes` */
    uint64_t samples;                /* so far */
    unsigned doublings;              /* of the samples in a step, from one */
    int64_t times[MR_ACCOUNT_STEPS]; /* of each step's last sample */
};

/* Each returns 0 or -ENOMEM. `phase` is the index of the one under way, or 0. */
int mr_accounts_add_origin(struct mr_accounts *accounts, const struct mr_origin *origin);
int mr_accounts_add(struct mr_accounts *accounts, int64_t time, size_t phase,
                    const struct mr_allocations *allocations);
int mr_accounts_report(const struct mr_accounts *accounts, struct mr_allocation_report *report);

void mr_accounts_free(struct mr_accounts *accounts);
