/*
 * Periodic disclaim of one process. A round pages out what is due, by the categories of a fresh
 * walk, and looks at what has come back. It needs neither idle-page tracking nor clear_refs.
 */
#pragma once

#include "disclaim/owner/owned_pages.h"
#include "disclaim/periodic/sweep.h"
#include "model/warning.h"

struct mr_policy;

/* What the processes of one tree share. */
struct mr_policy_shared {
    struct mr_disclaim_options options;
    struct mr_round_limits limits;
    struct mr_warnings warnings; /* rounds add to them */
    struct mr_owner_search owner_search;
};

/* How a round gets the walks of its process. */
struct mr_walk_getter {
    /* Gives a walk that describes the process now, and that lasts until the next call. */
    int (*get)(void *context, struct mr_sweep_walk *walk);
    int64_t (*cost)(void *context); /* the CPU time that a new walk is likely to take */
    void *context;
};

/* `process` must outlive the policy. A new process is left to start up. NULL when memory is out. */
struct mr_policy *mr_policy_new(const struct mr_process *process, bool is_new);
void mr_policy_freep(struct mr_policy **policy);

/*
 * Fills `round`; with `closing`, it pages nothing out. What stands in the way becomes a warning,
 * and an exit or an exec ends the round early with what was counted until then.
 */
void mr_policy_round(struct mr_policy *policy, struct mr_policy_shared *shared,
                     struct mr_walk_getter walks, bool closing, struct mr_round *round);
