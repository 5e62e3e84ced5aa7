/* Records one target from start to end: the whole of `memrecorder record` but its outputs. */
#pragma once

#include "base/error.h"
#include "launch/scenario.h"
#include "track/library.h"

struct mr_run_options {
    pid_t pid;                      /* the process to attach to, if there is no command */
    const struct mr_cgroup *cgroup; /* if set, its processes are followed, and `pid` may be 0 */
    char *const *command;           /* the command to launch; ends with NULL */
    char *const *environment; /* as in mr_launch_options; the probe and the load do not get it */
    bool stdout_to_stderr;    /* the command's standard output goes to standard error */
    int64_t duration;         /* 0: until the tree has gone, or a signal comes */
    struct mr_sampling sampling;
    struct mr_action_options actions;
    struct mr_tracking tracking;
    struct mr_scenario_options scenario;

    /* Gets no event unless the process exists, and gets the start before a command runs. */
    struct mr_sink sink;

    /* Called once an interval, between events, to show progress. May be NULL. */
    void (*on_interval)(void *context);
    void *context;
};

struct mr_run_result {
    bool started; /* the sink took the start event, and so was offered the end event */
    int status;   /* to exit with: the command's own, 128 + its signal, 126 or 127; else 0 */
    char output[MR_TAIL_BYTES]; /* the last of the probe or the load that the error is about; raw */
};

/*
 * Returns 0, or a negative errno and a message; `result` is filled either way.
 *
 * - A command that cannot start is an error with a start, an end, and the status 126 or 127.
 * - So is a target that never gets ready or exits under its load, a load that fails or is
 *   interrupted, and a score that is not found. Their outcome is MR_OUTCOME_ERROR, unless the
 *   command failed by itself.
 * - A sink that refuses the start event ends the run, and the command is never executed.
 * - A sink that fails later ends an attached run; a launched command runs to its end. The sink is
 *   offered every event all the same, the outcome is MR_OUTCOME_ERROR unless the command failed,
 *   and its first error is returned.
 *
 * Call it from a program's only thread. It leaves INT, TERM, HUP, CHLD, PIPE and XFSZ blocked, so
 * that a late signal does not cost the report and a failed write is an error. To launch, it makes
 * the program a subreaper and reaps all of its children.
 */
int mr_run(const struct mr_run_options *options, struct mr_run_result *result,
           struct mr_error *error);
