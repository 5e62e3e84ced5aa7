/*
 * Periodic disclaim of one process. A round classifies it afresh, pages out what is due (sweep.h),
 * and looks at what has come back (review.h). It needs neither idle-page tracking nor clear_refs.
 */
#pragma once

#include "classify/rules.h"
#include "disclaim/options.h"
#include "disclaim/throttle.h"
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

    /* A library may be in one process only, so a miss is judged once all have had their round. */
    uint32_t owners_found;    /* a bit for each of the options' */
    struct mr_error no_owner; /* why the others were not, or "" before the first look */
    bool saw_tracker;
};

/* It takes a copy of the process, and does not block on it. */
int mr_policy_new(struct mr_policy **policy, const struct mr_process *process, bool newborn);
void mr_policy_freep(struct mr_policy **policy);

const struct mr_process *mr_policy_process(const struct mr_policy *policy);

/* After all processes have had a round: adds the warnings that are about the whole tree. */
void mr_policy_conclude(struct mr_policy_shared *shared);

/*
 * Fills `round`; with `closing`, it pages nothing out. What stands in the way becomes a warning,
 * and an exit or an exec ends the round early with what was counted until then.
 */
void mr_policy_round(struct mr_policy *policy, struct mr_policy_shared *shared, bool closing,
                     struct mr_round *round);
