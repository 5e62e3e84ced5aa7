/* One process's turn in a round of periodic disclaim: review, pay for stalls, drain and sweep. */
#pragma once

#include "disclaim/periodic/round.h"
#include "sample/tree.h"

/* A process that is new, or has called exec, is left this many rounds to start up. */
#define MR_DISCLAIM_GRACE_ROUNDS 2

/* What the processes of a tree share. */
struct mr_disclaimer {
    struct mr_disclaim_options options;
    const struct mr_rules *rules;
    int64_t period;
    struct mr_round_limits limits;
    struct mr_devices devices;
    struct mr_owner_search owner_search;

    /* These describe the current round. */
    struct mr_round sum;
    int64_t costliest_turn; /* the CPU time that it had to save up */
    struct mr_warnings warnings;
};

/* What is known of one process. Set `member` and `grace`, and zero the rest, to start. */
struct mr_disclaimed_process {
    struct mr_member *member; /* a reference; NULL if the slot is not in use */
    unsigned grace;           /* the rounds that pass before its first turn */
    bool has_had_turn;        /* a round has had the time to sweep it */

    struct mr_swept_space space;
    struct mr_policy policy;
    struct mr_cost_limit cost;
    int64_t unpaid_stall; /* what reviews have found since the cost was last paid */
    uint64_t unpaid_pages;
    int64_t file_read_time; /* of the slowest disk whose pages were taken */
    struct mr_owner_memory owner_memory;
    struct mr_owner_reach reach; /* after the last round that had a review */

    struct mr_stat stat; /* at the last round */
    bool has_stat;
    struct mr_refaults refaults; /* only the faults, since the last review */
    struct mr_round recent;      /* the page locations of the last review */
    int64_t review_cost;         /* its CPU time */
    uint64_t reviewed_rss;       /* the RSS then */
    unsigned unreviewed;         /* the rounds since */
    bool was_reviewed;           /* in this round */

    bool swept;             /* the last sweep left nothing that was due */
    unsigned gap, gap_left; /* the rounds without a sweep, after sweeps that found little */
    bool has_reached_end;
    uint64_t skipped[MR_SKIP_COUNT]; /* by the last sweep that reached the end */
    enum mr_skip rest_of_rss;        /* the reason for what `skipped` does not explain */
};

/* Adds to the round's sum. An exit or an exec ends the turn, with what was counted until then. */
void mr_disclaim_turn(struct mr_disclaimer *disclaimer, struct mr_disclaimed_process *state);

void mr_disclaimed_process_free(struct mr_disclaimed_process *state);
