#include "launch/termination.h"

#include <signal.h>

/* Long enough for a server's shutdown hooks; a user who cannot wait signals again. */
static const int64_t grace[] = {
    [MR_TERMINATION_PASSED_ON] = 3 * MR_SECOND,
    [MR_TERMINATION_TERM] = 5 * MR_SECOND,
    [MR_TERMINATION_KILL] = 5 * MR_SECOND,
};

/* timeout(1) signals its child and then the whole group: that is one request, not two. */
#define ECHO_TIME (200 * MR_MILLISECOND)

static void take_step(struct mr_termination *termination, struct mr_watch *watch,
                      enum mr_termination_step step)
{
    *termination = (struct mr_termination){step, mr_clock_now()};
    if (step == MR_TERMINATION_TERM) {
        mr_watch_signal(watch, SIGTERM);
        mr_watch_signal(watch, SIGCONT); /* a stopped process cannot act on it */
    }
}

void mr_termination_request(struct mr_termination *termination, struct mr_watch *watch, int signal,
                            bool from_terminal)
{
    if (termination->step != MR_TERMINATION_NONE) {
        if (termination->step < MR_TERMINATION_KILL &&
            mr_clock_now() - termination->since > ECHO_TIME)
            take_step(termination, watch, termination->step + 1);
        return;
    }
    take_step(termination, watch,
              signal == SIGTERM ? MR_TERMINATION_TERM : MR_TERMINATION_PASSED_ON);
    if (signal != SIGTERM && !from_terminal)
        mr_watch_signal(watch, signal);
}

void mr_termination_tick(struct mr_termination *termination, struct mr_watch *watch)
{
    if (termination->step == MR_TERMINATION_NONE || termination->step == MR_TERMINATION_GIVEN_UP)
        return;
    if (mr_clock_now() - termination->since >= grace[termination->step])
        take_step(termination, watch, termination->step + 1);
    /* At every tick, for a child that was forked just before its parent was killed. */
    if (termination->step == MR_TERMINATION_KILL)
        mr_watch_signal(watch, SIGKILL);
}
