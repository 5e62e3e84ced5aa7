/* The runs of a benchmark: in what order, and what ends them early. Exit statuses, as in cli.h. */
#pragma once

#include "cli/recorder.h"
#include "output/bench.h"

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
