/* Ends a launched tree by steps: a signal that is passed on, then TERM, then KILL. */
#pragma once

#include "run/watch.h"

enum mr_ending_step {
    MR_ENDING_NONE,
    MR_ENDING_PASSED_ON,
    MR_ENDING_TERM,
    MR_ENDING_KILL,
    MR_ENDING_GIVEN_UP, /* what is left is stuck in the kernel, or not ours to kill */
};

/* Zero it to start. */
struct mr_ending {
    enum mr_ending_step step;
    int64_t since;
};

/* The first request begins the ending, and a later one takes the next step at once. */
void mr_ending_request(struct mr_ending *ending, struct mr_watch *watch, int signal,
                       bool from_terminal);

/* Takes a step whose time has come. Call it after each tick of the watch. */
void mr_ending_tick(struct mr_ending *ending, struct mr_watch *watch);
