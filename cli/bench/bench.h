/* The parts of `memrecorder bench`. */
#pragma once

#include <wordexp.h>

#include "cli/cli.h"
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
    size_t max_runs;             /* if not 0, `runs` is the least, and the verdict decides */
    const char *setup, *cleanup; /* for sh, before the first run and after the last; may be NULL */
    bool ignore_failure, show_output;
    struct cli_side sides[CLI_SIDES_MAX];
    size_t side_count;
    bool never_ran;   /* set if a command's first run ended with status 126 or 127 */
    bool interrupted; /* a signal asked us to stop */
    bool base_failed; /* the first of two commands, or its --prepare, is what ended the runs */
};

/*
 * Fills each side's bench with the runs that finished, also when it fails. The status is that of
 * the run that failed, or 128 plus the signal that stopped us; budgets do not count toward it.
 * Signals stay blocked, so that a second Ctrl-C does not lose the results.
 */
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

/* Appends the words as a command for sh, with quotes where they are needed. */
void cli_words_join(struct mr_buffer *text, char *const words[]);

/* True if `word` is a command in the syntax of sh, and not a program's name or path. */
bool cli_words_need_shell(const char *word);

/* True if both start with a path and both are binaries, scripts or missing: `./old ./new`. */
bool cli_words_are_two_programs(const char *first, const char *second);
