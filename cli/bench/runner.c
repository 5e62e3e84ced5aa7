/* The runs of a benchmark: their order, their progress, and what ends them early. */
#include <stdio.h>
#include <string.h>

#include "analyze/compare/runs.h"
#include "analyze/results/results.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/units.h"
#include "cli/bench/bench.h"
#include "launch/launch.h"
#include "output/format.h"

#define BAR_COLUMNS 24

/* It is shown as a bar on a terminal, and elsewhere as a line for each run. */
struct progress {
    bool on_screen;
    size_t done, total;
    int64_t started_at, last_done_at;
    char doing[64];
    struct cli_live live;
};

struct schedule {
    struct cli_bench_runner *runner;
    struct cli_jobs jobs;
    struct progress progress;
    struct cli_side *side; /* whose turn it is */
    bool warming_up;
};

static void draw_progress(void *context)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer line = {0};
    struct progress *progress = context;

    if (!progress->on_screen || !cli_live_is_due(&progress->live))
        return;

    const struct mr_style style = cli_style(STDERR_FILENO);
    const size_t width = (size_t)MR_MIN(BAR_COLUMNS, style.columns / 4);

    mr_buffer_printf(&line, "%s  ", progress->doing);
    for (size_t i = 0; i < width; i++) {
        if (i < width * progress->done / progress->total)
            mr_buffer_puts(&line, style.unicode ? "█" : "#");
        else
            mr_buffer_puts(&line, style.unicode ? "░" : ".");
    }
    mr_buffer_printf(&line, " %3zu%%", 100 * progress->done / progress->total);
    if (progress->done > 0) {
        const int64_t each =
            (progress->last_done_at - progress->started_at) / (int64_t)progress->done;
        const int64_t left = each * (int64_t)(progress->total - progress->done) -
                             (mr_clock_now() - progress->last_done_at);

        mr_buffer_printf(&line, "  ETA %s",
                         mr_units_duration((MR_MAX(left, 0) / MR_SECOND + 1) * MR_SECOND).text);
    }
    cli_live_draw(&progress->live, mr_buffer_text(&line));
}

static int run_job(struct schedule *schedule, cli_work *work, void *context, struct cli_job *job)
{
    int result = cli_job_run(&schedule->jobs, work, context, job);

    if (result == 0)
        return schedule->jobs.interrupted ? MR_STATUS_SIGNALLED + schedule->jobs.interrupted
                                          : CLI_OK;
    cli_live_erase(&schedule->progress.live);
    return cli_fail(CLI_FAILED, "cannot start a process: %s", strerror(-result));
}

static int run_script(struct schedule *schedule, const char *option, const char *script)
{
    MR_CLEANUP(cli_job_free) struct cli_job job = {0};

    if (!script)
        return CLI_OK;

    int status = run_job(schedule, cli_job_shell, (void *)script, &job);

    if (status != CLI_OK || job.status == 0)
        return status;
    cli_live_erase(&schedule->progress.live);
    cli_job_show_output(&job);
    return cli_fail(CLI_FAILED, "%s '%s' failed with status %d", option, script, job.status);
}

/* This runs in the child, and hands the report over as JSON. */
static int record(void *context, int result_fd)
{
    const struct schedule *schedule = context;
    struct cli_recorder recorder = schedule->runner->recorder;
    MR_CLEANUP(cli_words_free) struct cli_words words = {0};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer json = {0};
    struct cli_recorded recorded = {0};

    if (!schedule->side->words && !cli_words_split(&words, schedule->side->bench.command))
        return cli_fail_memory();
    recorder.run.command = schedule->side->words ?: words.argv;

    int status = cli_recorder_run(&recorder, &recorded);

    if (recorded.reported && (mr_output_report_json(&json, &recorded.report) < 0 ||
                              mr_io_write_all(result_fd, json.data, json.length) < 0))
        status = cli_fail(CLI_FAILED, "cannot hand over the report");
    mr_report_free(&recorded.report);
    return status;
}

static int explain_failure(struct schedule *schedule, const struct cli_job *job, bool can_ignore)
{
    cli_live_erase(&schedule->progress.live);
    cli_job_show_output(job);
    return cli_fail(job->status != 0 ? job->status : CLI_FAILED, "%s: '%s' failed with status %d%s",
                    schedule->progress.doing, schedule->side->bench.command, job->status,
                    can_ignore ? "; --ignore-failure would go on" : "");
}

static void count_run(struct progress *progress, const struct mr_report *report, bool failed)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer line = {0};
    const enum mr_metric metric = mr_headline_metric(report);
    const struct mr_stats *stats = &report->footprint.metrics[metric];

    progress->done++;
    progress->last_done_at = mr_clock_now();
    if (progress->on_screen)
        return;
    mr_buffer_printf(&line, "%s: %smean %s %s over %s\n", progress->doing, failed ? "failed, " : "",
                     mr_metrics[metric].name,
                     stats->measured ? mr_units_size(stats->mean).text : "not measured",
                     mr_units_duration(report->duration).text);
    (void)mr_io_write_all(STDERR_FILENO, line.data, line.length);
}

static int collect_run(struct schedule *schedule, const struct cli_job *job)
{
    MR_CLEANUP(mr_report_free) struct mr_report report = {0};
    MR_CLEANUP(mr_json_freep) cJSON *root = cJSON_Parse(mr_buffer_text(&job->result));
    struct mr_bench *bench = &schedule->side->bench;

    if (!root || mr_results_parse_report(&report, root, NULL) < 0)
        return explain_failure(schedule, job, false);

    bool failed = report.outcome != MR_OUTCOME_OK && report.outcome != MR_OUTCOME_OVER_BUDGET;

    count_run(&schedule->progress, &report, failed);
    schedule->runner->never_ran |=
        bench->runs.count == 0 &&
        (job->status == MR_STATUS_NOT_FOUND || job->status == MR_STATUS_CANNOT_EXECUTE);
    if (schedule->warming_up)
        bench->warmup_runs++;
    else if (mr_bench_add(bench, &report, job->result.data) < 0)
        return cli_fail_memory();
    if (failed && !schedule->runner->ignore_failure)
        return explain_failure(schedule, job, true);
    if (failed && !schedule->warming_up)
        mr_warnings_add(&bench->warnings, "failure_ignored",
                        "Some runs failed, and are left out of the figures. They pass no budget or "
                        "comparison; --show-output may tell why they failed.");
    return CLI_OK;
}

static void name_run(struct schedule *schedule, size_t round, size_t side)
{
    const struct cli_bench_runner *runner = schedule->runner;
    const char *which = side == 0 ? ", base" : ", new";

    schedule->warming_up = round < runner->warmup_runs;
    (void)snprintf(schedule->progress.doing, sizeof(schedule->progress.doing), "%s %zu of %zu%s",
                   schedule->warming_up ? "Warm-up" : "Run",
                   round + 1 - (schedule->warming_up ? 0 : runner->warmup_runs),
                   schedule->warming_up ? runner->warmup_runs : runner->runs,
                   runner->side_count > 1 ? which : "");
}

static int run_one(struct schedule *schedule, size_t round, size_t side)
{
    MR_CLEANUP(cli_job_free) struct cli_job job = {0};

    schedule->side = &schedule->runner->sides[side];
    name_run(schedule, round, side);

    int status = run_script(schedule, "--prepare", schedule->side->prepare);

    if (status == CLI_OK)
        status = run_job(schedule, record, schedule, &job);
    return status == CLI_OK ? collect_run(schedule, &job) : status;
}

/* The sides alternate, so that a machine that drifts moves both alike. */
static int run_all(struct schedule *schedule)
{
    const struct cli_bench_runner *runner = schedule->runner;
    size_t turns = (runner->warmup_runs + runner->runs) * runner->side_count;
    int status = CLI_OK;

    schedule->progress = (struct progress){
        /* There is no bar if the commands write to the terminal too. */
        .on_screen = !runner->show_output && cli_is_screen(STDERR_FILENO),
        .total = turns,
        .started_at = mr_clock_now(),
    };
    for (size_t turn = 0; turn < turns && status == CLI_OK; turn++)
        status = run_one(schedule, turn / runner->side_count, turn % runner->side_count);
    cli_live_erase(&schedule->progress.live);
    schedule->progress.on_screen = false;
    return status;
}

static void mark_incomplete(struct cli_bench_runner *runner, bool interrupted)
{
    for (size_t i = 0; i < runner->side_count; i++) {
        struct mr_bench *bench = &runner->sides[i].bench;

        bench->complete = bench->runs.count == runner->runs;
        if (interrupted && !bench->complete)
            mr_warnings_add(&bench->warnings, "interrupted",
                            "The benchmark was interrupted. It has the %zu of its %zu runs that "
                            "had finished.",
                            bench->runs.count, runner->runs);
    }
}

int cli_bench_runner_run(struct cli_bench_runner *runner)
{
    struct schedule schedule = {
        .runner = runner,
        .jobs.show_output = runner->show_output,
        .jobs.stdout_to_stderr = runner->recorder.run.stdout_to_stderr,
        .jobs.on_tick = draw_progress,
        .jobs.context = &schedule.progress,
    };
    int result = mr_signals_open(&schedule.jobs.signals);

    if (result < 0)
        return cli_fail(CLI_FAILED, "cannot take over signals: %s", strerror(-result));

    int status = run_script(&schedule, "--setup", runner->setup);

    if (status == CLI_OK) {
        status = run_all(&schedule);
        mark_incomplete(runner, schedule.jobs.interrupted != 0);

        int cleaned = run_script(&schedule, "--cleanup", runner->cleanup);

        status = status == CLI_OK ? cleaned : status;
    }
    mr_signals_close(&schedule.jobs.signals);
    return status;
}
