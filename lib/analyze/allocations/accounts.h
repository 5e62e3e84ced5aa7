/*
 * Follows each origin's account through a run. All share MR_ACCOUNT_STEPS steps of equally many
 * samples, which merge in pairs as the run goes on. An account costs time only when it changes.
 */
#pragma once

#include "analyze/allocations/allocation_report.h"
#include "model/event.h"

/* The peak of the counter of malloc's memory that the tracker did not see. */
struct mr_unseen {
    uint64_t peak;
    uint64_t measured, unmeasured;   /* samples */
    uint64_t rss_measured, rss_peak; /* the most in a measured sample, and in one process */
    bool has_untracked;              /* a process ran untracked, and may have had no sample */
};

/* Returns false if the sample has no value for the counter. */
bool mr_unseen_add_sample(struct mr_unseen *unseen, const struct mr_counter_list *counters);

/* Zero it to start. */
struct mr_accounts {
    struct mr_origins *origins;
    struct mr_followed_account **items; /* by origin */
    size_t count, capacity;
    struct mr_allocations state;     /* the latest, but `tracker_bytes` is the highest */
    uint64_t samples;                /* so far */
    unsigned doublings;              /* of the samples in a step, from one */
    int64_t times[MR_ACCOUNT_STEPS]; /* of each step's last sample */
    int64_t time;                    /* of the latest sample */

    int64_t exit_time; /* of a long-lived process, since the latest sample; or 0 */

    struct mr_unseen unseen;
};

/* Each returns 0 or -ENOMEM. `phase` is the index of the one under way, or 0. */
int mr_accounts_add_origin(struct mr_accounts *accounts, const struct mr_origin *origin);
int mr_accounts_add(struct mr_accounts *accounts, int64_t time, size_t phase,
                    const struct mr_allocations *allocations);
int mr_accounts_report(const struct mr_accounts *accounts, struct mr_allocation_report *report);

/* Takes every event of a run, to learn how much the tracker did not see. */
void mr_accounts_observe(struct mr_accounts *accounts, const struct mr_event *event);

/*
 * Call it when a process exits. What it freed shortly before is its teardown, and may have leaked
 * until then.
 */
void mr_accounts_note_exit(struct mr_accounts *accounts, int64_t join_time, int64_t time);

void mr_accounts_free(struct mr_accounts *accounts);

/* An account over time: at least one point, and times never go back. */
struct mr_account_history {
    size_t count;
    struct mr_account_point {
        int64_t time;
        uint64_t bytes;
        uint64_t low; /* the least since the point before */
    } points[MR_ACCOUNT_STEPS];
    bool fell;             /* from any one sample to the next */
    uint64_t sample_bytes; /* if its bytes are estimates; else 0 */
};

/* Returns the least-squares slope in bytes a second, or NaN if the history took no time. */
double mr_account_growth(const struct mr_account_history *history);

/* Tells whether the live bytes look like a leak. */
struct mr_suspicion mr_account_judge(const struct mr_account_history *history);
