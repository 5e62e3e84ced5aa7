/* What record and bench share: the options of a run, and the run itself. */
#pragma once

#include "cli/cli.h"
#include "cli/options/actions.h"
#include "cli/options/tracking.h"
#include "launch/run.h"

enum cli_recorder_option_id {
    CLI_INTERVAL = CLI_RECORDER_FIRST,
    CLI_DURATION,
    CLI_DETAIL,
    CLI_CPU_BUDGET,
    CLI_NO_CHILDREN,
    CLI_READY,
    CLI_READY_TIMEOUT,
    CLI_LOAD,
    CLI_SCORE,
    CLI_RECORDER_END,
};

/* Rows for a command's table of options. */
/* clang-format off */
#define CLI_RECORDER_OPTIONS \
    {CLI_INTERVAL, "interval", "TIME", "time between heavy samples, which walk the pages (1s)"}, \
    {CLI_DURATION, "duration", "TIME", "stop after this long; a launched program is terminated"}, \
    {CLI_DETAIL, "detail", "LEVEL", \
     "auto classifies when the memory has changed (default), full every interval; rollup " \
     "gives totals only, light the kernel's counters only"}, \
    {CLI_CPU_BUDGET, "cpu-budget", "PERCENT", "share of one core that auto may spend (10%)"}, \
    {CLI_NO_CHILDREN, "no-children", NULL, "leave out the process's descendants"}, \
    {CLI_READY, "ready", "'CMD'", "retried until it exits 0: that moment is the first response"}, \
    {CLI_READY_TIMEOUT, "ready-timeout", "TIME", "give up on --ready after this long (1m)"}, \
    {CLI_LOAD, "load", "'CMD'", "run once the target is ready; the recording ends with it"}, \
    {CLI_SCORE, "score", "REGEX", "its first group, in the load's output, is the throughput"}, \
    CLI_TRACKING_OPTIONS, \
    CLI_ACTIONS_OPTIONS, \
    CLI_OPTION_MAX, \
    CLI_OPTION_RULES
/* clang-format on */

struct cli_recorder {
    struct mr_run_options run; /* the command sets `pid` or `command`, and `stdout_to_stderr` */
    const char *output;        /* where to keep the recording, or NULL */
    bool live;                 /* draw the report so far on standard error */
};

#define CLI_RECORDER_DEFAULT                \
    {                                       \
        .run.sampling = MR_SAMPLING_DEFAULT \
    }

/* True for the rows of CLI_RECORDER_OPTIONS, which are cli_recorder_take()'s to take. */
bool cli_recorder_owns(const struct cli_option *option);
int cli_recorder_take(struct cli_recorder *recorder, const struct cli_option *option,
                      const char *value);

/* After the last option: do they make sense together? */
int cli_recorder_settle(struct cli_recorder *recorder, const struct cli_command *command,
                        bool launched);

/* Zero it to start, and free the report. */
struct cli_recorded {
    bool reported;      /* the run began, and `report` is filled */
    bool failed;        /* it could not be done as asked, and the user has been told why */
    bool never_ran;     /* the command could not be executed */
    int command_status; /* of a launched command that failed; else 0 */
    struct mr_report report;
};

/*
 * Does one whole run, and returns the status to exit with. It prints errors, but no report. A
 * process can do this once: see mr_run().
 */
int cli_recorder_run(const struct cli_recorder *recorder, struct cli_recorded *recorded);
