/*
 * Periodic disclaim of one process. A round classifies it afresh, pages out what is due (sweep.h),
 * and looks at what has come back (review.h). It needs neither idle-page tracking nor clear_refs.
 */
#pragma once

#include "classify/rules.h"
#include "disclaim/owner/owner_search.h"
#include "disclaim/periodic/options.h"
#include "disclaim/periodic/throttle.h"
#include "model/round.h"
#include "model/warning.h"
#include "proc/process.h"

/* Rounds for which a process is left to start up, if it is new or has called exec. */
#define MR_POLICY_GRACE_ROUNDS 2

struct mr_policy;

/* What the processes of one tree share. */
struct mr_policy_shared {
    struct mr_disclaim_options options;
    const struct mr_rules *rules; /* or NULL */
    struct mr_throttle throttle;
    struct mr_warnings warnings; /* rounds add to them */
    struct mr_owner_search owner_search;
};

/* It takes a copy of the process, and does not block on it. */
int mr_policy_new(struct mr_policy **policy, const struct mr_process *process, bool is_new);
void mr_policy_freep(struct mr_policy **policy);

const struct mr_process *mr_policy_process(const struct mr_policy *policy);

/*
 * Fills `round`; with `closing`, it pages nothing out. What stands in the way becomes a warning,
 * and an exit or an exec ends the round early with what was counted until then.
 */
void mr_policy_round(struct mr_policy *policy, struct mr_policy_shared *shared, bool closing,
                     struct mr_round *round);
