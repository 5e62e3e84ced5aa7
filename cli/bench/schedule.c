/* The order of a benchmark's runs, and when there have been enough. */
#include "cli/bench/bench.h"

static size_t most_runs(const struct cli_bench_runner *runner)
{
    return runner->max_runs ?: runner->runs;
}

static int run_one(struct cli_session *session, struct cli_bench_runner *runner, size_t round,
                   size_t side)
{
    const bool is_warm_up = round < runner->warmup_runs;
    const char *which = side == 0 ? ", base" : ", new";
    const struct mr_phrase name = mr_phrase("%s %zu of %s%zu%s", is_warm_up ? "Warm-up" : "Run",
                                            round + 1 - (is_warm_up ? 0 : runner->warmup_runs),
                                            runner->max_runs && !is_warm_up ? "at most " : "",
                                            is_warm_up ? runner->warmup_runs : most_runs(runner),
                                            runner->side_count > 1 ? which : "");
    const int status = cli_session_add_run(session, &runner->sides[side], name.text, is_warm_up);

    runner->base_failed = status != CLI_OK && side + 1 < runner->side_count;
    return status;
}

/* With --max-runs, tests the verdict if both sides have a number of runs at which that is valid. */
static int look_at_verdict(const struct cli_bench_runner *runner, bool *settled)
{
    MR_CLEANUP(mr_comparison_free) struct mr_comparison comparison = {0};
    const struct mr_runs *base = &runner->sides[0].bench.runs, *new = &runner->sides[1].bench.runs;

    if (runner->max_runs == 0 || new->count != base->count || new->count < runner->runs ||
        !mr_runs_are_a_look(new->count, runner->max_runs))
        return CLI_OK;
    if (mr_compare(&comparison, base, new, &runner->recorder.request->gates.options) < 0)
        return cli_fail_memory();
    *settled = mr_comparison_is_settled(&comparison);
    return CLI_OK;
}

static void mark_incomplete(struct cli_bench_runner *runner, bool settled)
{
    for (size_t i = 0; i < runner->side_count; i++) {
        struct mr_bench *bench = &runner->sides[i].bench;

        bench->complete = settled || bench->runs.count == most_runs(runner);
        if (runner->interrupted && !bench->complete)
            mr_warnings_add(&bench->warnings, "interrupted",
                            "The benchmark was interrupted. It has the %zu of its %zu runs that "
                            "had finished.",
                            bench->runs.count, most_runs(runner));
    }
}

/* The sides alternate, so that a drift in the machine's state affects both alike. */
static int run_all(struct cli_session *session, void *context)
{
    struct cli_bench_runner *runner = context;
    const size_t turns = (runner->warmup_runs + most_runs(runner)) * runner->side_count;
    bool settled = false;
    int status = CLI_OK;

    cli_session_expect(session, turns);
    for (size_t turn = 0; turn < turns && status == CLI_OK && !settled; turn++)
        status = run_one(session, runner, turn / runner->side_count, turn % runner->side_count)
                     ?: look_at_verdict(runner, &settled);
    mark_incomplete(runner, settled);
    return status;
}

int cli_bench_runner_run(struct cli_bench_runner *runner)
{
    return cli_session_run(runner, run_all, runner);
}
