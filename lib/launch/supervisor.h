/*
 * A process of ours that runs the probe and the load. As their subreaper it keeps their orphans,
 * which would otherwise come to us and be taken for the target's. It ends them all when we stop
 * it, or die. It also reads their output, so that a flood of that delays no sample.
 */
#pragma once

#include <sys/types.h>

#include "launch/self.h"
#include "launch/transcript.h"

/* Commands for sh -c; each may be NULL. */
struct mr_supervisor_options {
    const char *ready, *load;
    const regex_t *score, *errors;
    const struct mr_signals *signals;
};

enum mr_request {
    MR_REQUEST_PROBE, /* again and again, until it succeeds */
    MR_REQUEST_LOAD,
};

/* The answer to a request. */
struct mr_command_result {
    bool done;  /* false if it was cut short */
    int status; /* as a shell gives it, of the last command that ended; -1 if none has */
    int error;  /* a negative errno if the command could not be started */
    struct mr_excerpt excerpt;
};

struct mr_supervisor {
    pid_t pid;
    int fd; /* polls readable when there is an answer; set it to -1 to start */
};

/* Call it before there are other threads, and with the signals open. */
int mr_supervisor_start(struct mr_supervisor *supervisor,
                        const struct mr_supervisor_options *options);

/* Send one request at a time. -EAGAIN: no answer yet. -EPIPE: the supervisor has gone. */
int mr_supervisor_send(const struct mr_supervisor *supervisor, enum mr_request request);
int mr_supervisor_receive(const struct mr_supervisor *supervisor, struct mr_command_result *answer);

/*
 * Ends all that it started, by TERM and then KILL, and waits for that. True if there was one more
 * answer. It may be called again.
 */
bool mr_supervisor_stop(struct mr_supervisor *supervisor, struct mr_command_result *answer);
