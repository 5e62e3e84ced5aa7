/* The parts of `memrecorder bench` and `tune`. */
#pragma once

#include <wordexp.h>

#include "analyze/compare/runs.h"
#include "cli/cli.h"
#include "output/commands.h"

#define CLI_SIDES_MAX 2

struct cli_side {
    const char *prepare;      /* for sh, before each run; may be NULL */
    char *const *words;       /* the program and its arguments; if NULL, the command is for sh */
    char *const *environment; /* as in mr_launch_options */
    int64_t time_limit;       /* ends a run that has no --duration; 0 for none */
    struct mr_bench bench;
};

struct cli_bench_runner {
    struct cli_recorder recorder;
    size_t runs, warmup_runs;    /* of each side */
    size_t max_runs;             /* if not 0, `runs` is the least, and the verdict decides */
    const char *setup, *cleanup; /* for sh, before the first run and after the last; may be NULL */
    bool ignore_failure, show_output;
    struct cli_side sides[CLI_SIDES_MAX];
    size_t side_count;
    bool never_ran;   /* set if a command's first run ended with status 126 or 127 */
    int interrupted;  /* the first signal that asked us to stop; the child got it too */
    bool base_failed; /* the first of two commands, or its --prepare, is what ended the runs */
};

extern const struct mr_setting cli_bench_options[];
#define CLI_BENCH_OPTIONS(type, member)             \
    {                                               \
        MR_INCLUDE(cli_bench_options, type, member) \
    }

/*
 * A session of runs (session.c). A status is that of a run that failed, or 128 plus the signal that
 * stopped us; budgets do not count toward it.
 */

struct cli_session;

/*
 * Calls `run_all` between --setup and --cleanup. Signals stay blocked, so that a second Ctrl-C does
 * not lose the results.
 */
int cli_session_run(struct cli_bench_runner *runner, int (*run_all)(struct cli_session *, void *),
                    void *context);

/* Tells the progress bar how many runs are still to come. Call it before the first. */
void cli_session_expect(struct cli_session *session, size_t more_runs);

/* Does one run, and adds it to the side's bench. */
int cli_session_add_run(struct cli_session *session, struct cli_side *side, const char *step_name,
                        bool is_warm_up);

/* Does one run, and replaces `report`. With `failure`, a run that fails only sets that to why. */
int cli_session_try(struct cli_session *session, struct cli_side *side, const char *step_name,
                    struct mr_report *report, struct mr_phrase *failure);

/* Protects the files that the side's commands and the runner's are given. */
void cli_protect_side(const struct cli_bench_runner *runner, const struct cli_side *side);

/* Fills each side's bench with the runs that finished, also when it fails (schedule.c). */
int cli_bench_runner_run(struct cli_bench_runner *runner);

/* A command that was typed as one string, as arguments to execute (words.c) */

/* Zero it to start. */
struct cli_words {
    char *const *argv; /* ends with NULL */
    wordexp_t split;
    struct mr_buffer script;
    const char *shell[4];
};

/*
 * Splits `text` as sh would. A shell that stayed to wait would be counted in the footprint, so
 * there is none unless `text` is more than one program with its variables and arguments.
 * `text` must outlive `words`. Returns false when memory is out.
 */
bool cli_words_split(struct cli_words *words, const char *text);
void cli_words_free(struct cli_words *words);

/* True if `word` is a command in the syntax of sh, and not a program's name or path. */
bool cli_words_need_shell(const char *word);

/* True if both start with a path and both are binaries, scripts or missing: `./old ./new`. */
bool cli_words_are_two_programs(const char *first, const char *second);
