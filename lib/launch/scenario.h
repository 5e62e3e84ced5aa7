/* The course of a benchmark: wait for the first response, run the load, and take its score. */
#pragma once

#include "launch/supervisor.h"
#include "watch/watch.h"

/* Each string may be NULL. */
struct mr_scenario_options {
    const char *ready; /* for sh -c: tried until it exits 0 */
    int64_t ready_timeout;
    const char *load;  /* for sh -c: the run ends with it */
    const char *score; /* see mr_score_compile(); looked for in the load's output */
};

enum mr_stage {
    MR_STAGE_NONE, /* there is nothing to do, or nothing more */
    MR_STAGE_PROBING,
    MR_STAGE_LOADING,
    MR_STAGE_OVER, /* the run is to end */
};

/* Why a run ends while the scenario may still be under way. */
enum mr_cause {
    MR_CAUSE_TIMEOUT,
    MR_CAUSE_DURATION,
    MR_CAUSE_SIGNAL,
    MR_CAUSE_TARGET_GONE,
};

struct mr_scenario {
    enum mr_stage stage;
    struct mr_supervisor supervisor; /* tick when its descriptor polls readable */
    int64_t deadline;                /* and at this time, on mr_clock_now() */
    int failure;                     /* a negative errno, with the next two */
    struct mr_error error;
    struct mr_command_result answer; /* the last */

    /* The rest is private. */
    struct mr_scenario_options options;
    int64_t began;
};

#define MR_SCENARIO_NONE \
    ((struct mr_scenario){.supervisor = MR_SUPERVISOR_NONE, .deadline = INT64_MAX})

/* Call it before the watch is made, which then leaves the supervisor out of the tree. */
int mr_scenario_prepare(struct mr_scenario *scenario, const struct mr_scenario_options *options,
                        const struct mr_signals *signals, struct mr_error *error);

/* Call it once the target runs, before the watch's first tick. */
void mr_scenario_begin(struct mr_scenario *scenario, struct mr_watch *watch);
void mr_scenario_tick(struct mr_scenario *scenario, struct mr_watch *watch);

/* Ends the probe, the load and their orphans. Only the duration may cut a load short. */
void mr_scenario_finish(struct mr_scenario *scenario, struct mr_watch *watch, enum mr_cause cause);
void mr_scenario_close(struct mr_scenario *scenario);
