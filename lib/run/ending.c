#include "run/ending.h"

#include <signal.h>

/* Long enough for a server's shutdown hooks; a user who cannot wait signals again. */
static const int64_t patience[] = {
    [MR_ENDING_PASSED_ON] = 3 * MR_SECOND,
    [MR_ENDING_TERM] = 5 * MR_SECOND,
    [MR_ENDING_KILL] = 5 * MR_SECOND,
};

/* timeout(1) signals its child and then the whole group: that is one request, not two. */
#define ECHO_TIME (200 * MR_MILLISECOND)

static void take_step(struct mr_ending *ending, struct mr_watch *watch, enum mr_ending_step step)
{
    *ending = (struct mr_ending){step, mr_clock_now()};
    if (step == MR_ENDING_TERM) {
        mr_watch_signal(watch, SIGTERM);
        mr_watch_signal(watch, SIGCONT); /* a stopped process cannot act on it */
    }
}

void mr_ending_request(struct mr_ending *ending, struct mr_watch *watch, int signal,
                       bool from_terminal)
{
    if (ending->step != MR_ENDING_NONE) {
        if (ending->step < MR_ENDING_KILL && mr_clock_now() - ending->since > ECHO_TIME)
            take_step(ending, watch, ending->step + 1);
        return;
    }
    take_step(ending, watch, signal == SIGTERM ? MR_ENDING_TERM : MR_ENDING_PASSED_ON);
    if (signal != SIGTERM && !from_terminal)
        mr_watch_signal(watch, signal);
}

void mr_ending_tick(struct mr_ending *ending, struct mr_watch *watch)
{
    if (ending->step == MR_ENDING_NONE || ending->step == MR_ENDING_GIVEN_UP)
        return;
    if (mr_clock_now() - ending->since >= patience[ending->step])
        take_step(ending, watch, ending->step + 1);
    /* At every tick, for a child that was forked just before its parent was killed. */
    if (ending->step == MR_ENDING_KILL)
        mr_watch_signal(watch, SIGKILL);
}
