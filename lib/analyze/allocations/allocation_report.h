/* The tracked allocations of a run: plain data, for the outputs. */
#pragma once

#include "model/allocations.h"

/* What an origin held at one moment, with what exited processes had held at their end. */
enum mr_holding {
    MR_HELD_LIVE,
    MR_HELD_BLOCKS,
    MR_HELD_ALLOCATED,
    MR_HELD_MAPPED,
    MR_HOLDING_COUNT
};

extern const char *const mr_holding_keys[MR_HOLDING_COUNT]; /* in JSON */

/* The strongest suspicion is the greatest. */
enum mr_leak_trend {
    MR_TREND_NONE,
    MR_TREND_RISING_FLOOR,
    MR_TREND_ONLY_GROWS,
    MR_TREND_COUNT
};

extern const char *const mr_trend_names[MR_TREND_COUNT];

struct mr_suspicion {
    enum mr_leak_trend trend;
    double rate; /* bytes a second */
    int64_t since;
};

/* The figures at the end of each phase before `until`, back to the previous milestone's. */
struct mr_phase_holdings {
    size_t until;
    uint64_t held[MR_HOLDING_COUNT];
};

#define MR_ACCOUNT_STEPS 64

struct mr_account_report {
    const struct mr_kept_origin *origin;
    uint64_t held[MR_HOLDING_COUNT]; /* at the end */
    uint64_t left;                   /* the exited processes' part of the live bytes */
    uint64_t peak;

    /*
     * These are the bytes that a process's teardown freed, and the blocks before it. In the list of
     * suspects, `held` is from before the teardown, and `held_at_end` has the figures after it.
     */
    uint64_t freed_at_exit, blocks_before_exit;
    const uint64_t *held_at_end;

    double growth; /* bytes a second; NaN if there was only one sample */
    struct mr_suspicion suspicion;
    uint64_t series[MR_ACCOUNT_STEPS]; /* live bytes at the report's `times` */
    struct mr_phase_holdings *milestones;
    size_t milestone_count;
};

struct mr_account_reports {
    struct mr_account_report *items;
    size_t count, capacity;
};

#define MR_SUSPECTS_MAX 20

/* Zero it for a run that was not tracked. */
struct mr_allocation_report {
    enum mr_track_mode mode;
    uint64_t sample_bytes, overflow;
    uint64_t tracker_bytes;          /* the most at one time */
    uint64_t held[MR_HOLDING_COUNT]; /* over the libraries; so is `left` */
    uint64_t left;
    uint64_t unseen; /* the peak of what malloc held beyond the counted blocks, or MR_ABSENT */
    size_t step_count;
    int64_t times[MR_ACCOUNT_STEPS];
    struct mr_account_reports libraries, sites; /* the most live bytes first */
    struct mr_account_reports suspects;         /* copies: by trend, and then the fastest first */
    size_t sites_seen;                          /* JSON has only the largest */

    struct mr_origins *origins; /* what the accounts point into */
    struct mr_phase_holdings *milestones;
};

/* This stands for the end of the run where a phase's index is expected. */
#define MR_RUN_END SIZE_MAX

/* Returns the account's MR_HOLDING_COUNT figures as they were at the end of a phase. */
const uint64_t *mr_account_held(const struct mr_account_report *account, size_t phase);

/*
 * For a report that has its libraries and sites: adds the totals, lowers each site's figures to its
 * library's, sorts both lists and picks the suspects. 0 or -ENOMEM.
 */
int mr_allocation_report_finish(struct mr_allocation_report *report);

/* Leaves it zeroed. */
void mr_allocation_report_free(struct mr_allocation_report *report);
