/* The parts of `memrecorder bench`. */
#pragma once

#include <wordexp.h>

#include "cli/cli.h"
#include "launch/self.h"
#include "output/commands.h"

/* The runs of a benchmark (runner.c) */

#define CLI_SIDES_MAX 2

struct cli_side {
    const char *prepare; /* for sh, before each run; may be NULL */
    char *const *words;  /* the program and its arguments; if NULL, the command is for sh */
    struct mr_bench bench;
};

struct cli_bench_runner {
    struct cli_recorder recorder;
    size_t runs, warmup_runs;    /* of each side */
    const char *setup, *cleanup; /* for sh, before the first run and after the last; may be NULL */
    bool ignore_failure, show_output;
    struct cli_side sides[CLI_SIDES_MAX];
    size_t side_count;
    bool never_ran; /* set if a command failed its first run as one that cannot be executed does */
};

/*
 * Fills each side's bench with the runs that finished, also when it fails. The status is that of
 * the run that failed, or 128 plus the signal that stopped us; budgets do not count toward it.
 * Signals stay blocked, so that a second Ctrl-C does not cost the results.
 */
int cli_bench_runner_run(struct cli_bench_runner *runner);

/* Work in a child process, one job at a time, with its output held back (job.c) */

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

/* A command that was typed as one string, as arguments to execute (words.c) */

/* Zero it to start. */
struct cli_words {
    char *const *argv; /* ends with NULL */
    wordexp_t split;
    struct mr_buffer script;
    const char *shell[4];
};

/*
 * It means what it means to sh. A shell that stayed to wait would be counted in the footprint, so
 * there is none unless `text` is more than one program with its variables and arguments.
 * `text` must outlive `words`. False when memory is out.
 */
bool cli_words_split(struct cli_words *words, const char *text);
void cli_words_free(struct cli_words *words);

/* Appends the words as a command for sh, with quotes where they are needed. */
void cli_words_join(struct mr_buffer *text, char *const words[]);

/* Is it a command in the syntax of sh, rather than a program's name or path? */
bool cli_words_need_shell(const char *word);

/* As in `./old ./new`: both start with a path, and both are binaries, scripts or not yet built. */
bool cli_words_are_two_programs(const char *first, const char *second);
