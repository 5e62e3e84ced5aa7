/* Work done in a child process, one piece at a time, with its output held back. */
#pragma once

#include "base/buffer.h"
#include "launch/signals.h"

struct cli_jobs {
    struct mr_signals signals; /* open */
    bool show_output;          /* the child keeps our standard output and error */
    bool stdout_to_stderr;
    int interrupted; /* the first signal that asked us to stop; it was passed on */

    /* Called several times a second while a child runs. */
    void (*on_tick)(void *context);
    void *context;
};

/* Runs in the child, with no standard input, and returns its exit status. */
typedef int cli_work(void *context, int result_fd);

/* Zero it to start. */
struct cli_job {
    int status;              /* as a shell gives it */
    struct mr_buffer result; /* what was written to `result_fd` */
    struct mr_buffer output; /* the end of its standard output and error */
};

/* Returns when the child has exited: 0, or a negative errno. */
int cli_job_run(struct cli_jobs *jobs, cli_work *work, void *context, struct cli_job *job);

/* A cli_work that executes its context, a string, with sh. */
int cli_job_shell(void *script, int result_fd);

/* Writes the last lines of its output to standard error, escaped. */
void cli_job_show_output(const struct cli_job *job);

void cli_job_free(struct cli_job *job);
