/*
 * A process of ours that runs the probe and the load. As their subreaper it keeps their orphans,
 * which would else come to us and be taken for the target's. It ends them all when we let go of it,
 * or die. It also reads their output, so that a flood of that delays no sample.
 */
#pragma once

#include <sys/types.h>

#include "run/signals.h"
#include "run/transcript.h"

/* Commands for sh -c; each may be NULL. */
struct mr_keeper_options {
    const char *ready, *load;
    const regex_t *score;
    const struct mr_signals *signals;
};

enum mr_errand {
    MR_ERRAND_PROBE, /* again and again, until it succeeds */
    MR_ERRAND_LOAD,
};

/* How an errand went. Each gets one. */
struct mr_answer {
    bool done;  /* false if it was cut short */
    int status; /* as a shell gives it, of the last command that ended; -1 if none has */
    int error;  /* a negative errno if the command could not be started */
    struct mr_gist gist;
};

struct mr_keeper {
    pid_t pid;
    int fd; /* polls readable when there is an answer */
};

#define MR_KEEPER_NONE ((struct mr_keeper){.fd = -1})

/* Call it before there are other threads, and with the signals open. */
int mr_keeper_start(struct mr_keeper *keeper, const struct mr_keeper_options *options);

/* One errand at a time. Both give -EPIPE if the keeper has gone. */
int mr_keeper_send(const struct mr_keeper *keeper, enum mr_errand errand);
int mr_keeper_receive(const struct mr_keeper *keeper, struct mr_answer *answer); /* or -EAGAIN */

/*
 * Ends all that it started, by TERM and then KILL, and waits for that. True if there was one more
 * answer. It may be called again.
 */
bool mr_keeper_dismiss(struct mr_keeper *keeper, struct mr_answer *answer);
