/* The course of a benchmark: wait for the first response, run the load, and read its score. */
#pragma once

#include "launch/supervisor.h"
#include "watch/watch.h"

/* Each string may be NULL. */
struct mr_scenario_options {
    const char *ready; /* for sh -c: tried until it exits 0 */
    int64_t ready_timeout;
    const char *load;   /* for sh -c: the run ends with it */
    const char *score;  /* see mr_score_compile(); looked for in the load's output */
    const char *errors; /* a line of that which matches this fails the run; "" for none */
    int64_t kill_after; /* the time from TERM to KILL, when the command is ended */
    bool final_gc;      /* before that, its runtimes are asked for a full collection */
};

enum mr_stage {
    MR_STAGE_NONE, /* there is nothing to do, or nothing more */
    MR_STAGE_PROBING,
    MR_STAGE_LOADING,
    MR_STAGE_OVER, /* the run is to end */
};

/* Why a run ends while the scenario may still be under way. */
enum mr_ending {
    MR_ENDING_TIMEOUT,
    MR_ENDING_DURATION,
    MR_ENDING_SIGNAL,
    MR_ENDING_TARGET_GONE,
};

struct mr_scenario {
    struct mr_scenario_options options;
    enum mr_stage stage;
    struct mr_supervisor supervisor;
    struct mr_command_result answer; /* the supervisor's last */
    int64_t began, deadline;         /* by mr_clock_now() */
    int failure;                     /* a negative errno, which `error` describes */
    struct mr_error error;
};

/* Call it before the watch is made, which then leaves the supervisor out of the tree. */
int mr_scenario_prepare(struct mr_scenario *scenario, const struct mr_signals *signals,
                        struct mr_error *error);

void mr_scenario_begin(struct mr_scenario *scenario, struct mr_watch *watch);

/* Takes the supervisor's answer if there is one, and goes on to the next stage. */
void mr_scenario_tick(struct mr_scenario *scenario, struct mr_watch *watch);

/* Ends the probe, the load and their orphans. Only the duration may cut a load short. */
void mr_scenario_finish(struct mr_scenario *scenario, struct mr_watch *watch, enum mr_ending cause);
