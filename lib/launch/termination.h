/* Ends a launched tree by steps: a signal that is passed on, then TERM, then KILL. */
#pragma once

#include "watch/watch.h"

enum mr_termination_step {
    MR_TERMINATION_NONE,
    MR_TERMINATION_PASSED_ON,
    MR_TERMINATION_TERM,
    MR_TERMINATION_KILL,
    MR_TERMINATION_GIVEN_UP, /* what is left is stuck in the kernel, or not ours to kill */
};

/* Zero it to start. */
struct mr_termination {
    enum mr_termination_step step;
    int64_t since;
};

/* The first request begins the termination, and a later one takes the next step at once. */
void mr_termination_request(struct mr_termination *termination, struct mr_watch *watch, int signal,
                            bool from_terminal);

/* Takes a step whose time has come. Call it after each tick of the watch. */
void mr_termination_tick(struct mr_termination *termination, struct mr_watch *watch);
