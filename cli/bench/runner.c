/* The runs of a benchmark: their order, their progress, and what ends them early. */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "analyze/compare/runs.h"
#include "analyze/results/results.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/bench/bench.h"
#include "launch/launch.h"
#include "launch/self.h"
#include "output/format.h"

#define BAR_COLUMNS 24
#define TICK_MILLISECONDS 200
#define READ_BYTES ((size_t)64 * 1024) /* all that a pipe holds */
#define OUTPUT_BYTES ((size_t)16 * 1024)
#define OUTPUT_LINES 60

/* Progress is shown as a bar on a terminal, and elsewhere as a line for each run. */
struct progress {
    bool on_screen;
    size_t done, total;
    int64_t started_at, last_done_at;
    char step_name[64];
    struct cli_live live;
};

struct schedule {
    struct cli_bench_runner *runner;
    struct mr_signals signals;
    int interrupted; /* the first signal that asked us to stop; the child got it too */
    struct progress progress;
    struct cli_side *side; /* whose turn it is */
    bool warming_up;
    bool settled; /* the verdict needs no more runs */
};

/* A script or a run, done by a child process with no standard input. Zero it to start. */
struct job {
    int status;              /* as a shell gives it */
    struct mr_buffer result; /* the run's report */
    struct mr_buffer output; /* the end of its standard output and error */
};

static void draw_progress(struct progress *progress)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer line = {0};

    if (!progress->on_screen || !cli_live_is_due(&progress->live))
        return;

    const struct mr_style style = cli_style(STDERR_FILENO);
    const size_t width = (size_t)MR_MIN(BAR_COLUMNS, style.columns / 4);

    mr_buffer_printf(&line, "%s  ", progress->step_name);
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

struct pipe_ends {
    int from, to;
};

static int open_pipe(struct pipe_ends *ends)
{
    int fds[2];

    if (pipe2(fds, O_CLOEXEC) < 0)
        return -errno;
    *ends = (struct pipe_ends){fds[0], fds[1]};
    return fcntl(ends->from, F_SETFL, O_NONBLOCK) < 0 ? -errno : 0;
}

static void close_pipe(struct pipe_ends *ends)
{
    mr_closep(&ends->from);
    mr_closep(&ends->to);
}

static bool redirect(const struct cli_bench_runner *runner, int output_fd)
{
    MR_CLEANUP(mr_closep) int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);

    if (nothing < 0 || dup2(nothing, STDIN_FILENO) < 0)
        return false;
    if (runner->show_output)
        return !runner->recorder.run.stdout_to_stderr || dup2(STDERR_FILENO, STDOUT_FILENO) >= 0;
    return dup2(output_fd, STDOUT_FILENO) >= 0 && dup2(output_fd, STDERR_FILENO) >= 0;
}

/* Returns false if there is nothing more to read for now. It closes the pipe at its end. */
static bool read_some(struct pipe_ends *ends, struct mr_buffer *buffer)
{
    char bytes[READ_BYTES];
    ssize_t length = read(ends->from, bytes, sizeof(bytes));

    if (length > 0)
        mr_buffer_append(buffer, bytes, (size_t)length);
    else if (length == 0)
        mr_closep(&ends->from);
    return length > 0;
}

static void read_output(struct pipe_ends *ends, struct mr_buffer *output)
{
    if (!read_some(ends, output) || output->length <= OUTPUT_BYTES)
        return;
    memmove(output->data, output->data + output->length - OUTPUT_BYTES, OUTPUT_BYTES + 1);
    output->length = OUTPUT_BYTES;
}

static void forward_signals(struct schedule *schedule, pid_t child)
{
    bool from_terminal = false;
    int number;

    while ((number = mr_signals_next(&schedule->signals, &from_terminal)) > 0) {
        if (number == SIGCHLD)
            continue;
        if (!schedule->interrupted)
            schedule->interrupted = number;
        if (child > 0 && !from_terminal)
            kill(child, number);
    }
}

static int await_child(struct schedule *schedule, pid_t child, struct pipe_ends *result,
                       struct pipe_ends *output, struct job *job)
{
    int status = 0;
    pid_t exited = 0;

    while (exited == 0) {
        struct pollfd fds[] = {
            {.fd = schedule->signals.fd, .events = POLLIN},
            {.fd = result->from, .events = POLLIN},
            {.fd = output->from, .events = POLLIN},
        };

        draw_progress(&schedule->progress);
        poll(fds, MR_COUNT_OF(fds), TICK_MILLISECONDS);
        forward_signals(schedule, child);
        exited = waitpid(child, &status, WNOHANG);
        if (exited < 0)
            return -errno;
        while (read_some(result, &job->result))
            continue;
        /* The output is not read to its end: a process that the child left may hold it open. */
        read_output(output, &job->output);
    }
    forward_signals(schedule, 0);
    job->status =
        WIFSIGNALED(status) ? MR_STATUS_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
    return job->result.failed ? -ENOMEM : 0;
}

static int execute_script(const char *script)
{
    execl("/bin/sh", "sh", "-c", script, NULL);
    return cli_fail(MR_STATUS_NOT_FOUND, "cannot run /bin/sh: %s", strerror(errno));
}

/* Records one run in the child, and writes its report to `result_fd` as JSON. */
static int record(const struct schedule *schedule, int result_fd)
{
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

/* Runs `script` with sh, or if that is NULL records one run. Returns 0 or a negative errno. */
static int fork_job(struct schedule *schedule, const char *script, struct job *job)
{
    MR_CLEANUP(close_pipe) struct pipe_ends result = {-1, -1};
    MR_CLEANUP(close_pipe) struct pipe_ends output = {-1, -1};
    pid_t parent = getpid();

    forward_signals(schedule, 0);

    int failure = open_pipe(&result);

    if (failure == 0)
        failure = open_pipe(&output);
    if (failure < 0)
        return failure;

    pid_t child = fork();

    if (child < 0)
        return -errno;
    if (child == 0) {
        mr_closep(&result.from);
        mr_closep(&output.from);
        mr_signals_close(&schedule->signals);
        mr_signals_restore(&schedule->signals);
        /* If we are killed, the child still stops the server that it started. */
        if (prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 || getppid() != parent ||
            !redirect(schedule->runner, output.to))
            _exit(CLI_FAILED);
        _exit(script ? execute_script(script) : record(schedule, result.to));
    }
    mr_closep(&result.to);
    mr_closep(&output.to);
    return await_child(schedule, child, &result, &output, job);
}

static const char *last_lines(const struct mr_buffer *output)
{
    const char *start = output->data + output->length;

    for (int lines = 0; start > output->data; start--)
        if (start[-1] == '\n' && ++lines > OUTPUT_LINES)
            break;
    return start;
}

/* Writes the last lines of the output to standard error, escaped. */
static void show_output(const struct job *job)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer line = {0};

    if (job->output.length == 0)
        return;

    const char *end = job->output.data + job->output.length;

    for (const char *next = last_lines(&job->output); next < end; next++) {
        bool ends_line = *next == '\n';

        if (*next == '\t')
            mr_buffer_puts(&line, "    ");
        else if (!ends_line && *next != '\0' && *next != '\r')
            mr_buffer_append(&line, next, 1);
        if (ends_line || next + 1 == end) {
            mr_text_escape(&text, mr_buffer_text(&line));
            mr_buffer_puts(&text, "\n");
            mr_buffer_clear(&line);
        }
    }
    (void)mr_io_write_all(STDERR_FILENO, text.data, text.length);
}

static void free_job(struct job *job)
{
    mr_buffer_free(&job->result);
    mr_buffer_free(&job->output);
}

static int run_job(struct schedule *schedule, const char *script, struct job *job)
{
    int result = fork_job(schedule, script, job);

    if (result == 0)
        return schedule->interrupted ? MR_STATUS_SIGNALLED + schedule->interrupted : CLI_OK;
    cli_live_erase(&schedule->progress.live);
    return cli_fail(CLI_FAILED, "cannot start a process: %s", strerror(-result));
}

static int run_script(struct schedule *schedule, const char *option, const char *script)
{
    MR_CLEANUP(free_job) struct job job = {0};

    if (!script)
        return CLI_OK;

    int status = run_job(schedule, script, &job);

    if (status != CLI_OK || job.status == 0)
        return status;
    cli_live_erase(&schedule->progress.live);
    show_output(&job);
    return cli_fail(CLI_FAILED, "%s '%s' failed with status %d", option, script, job.status);
}

static int fail_run(struct schedule *schedule, const struct job *job, bool can_ignore)
{
    cli_live_erase(&schedule->progress.live);
    show_output(job);
    return cli_fail(job->status != 0 ? job->status : CLI_FAILED, "%s: '%s' failed with status %d%s",
                    schedule->progress.step_name, schedule->side->bench.command, job->status,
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
    mr_buffer_printf(&line, "%s: %smean %s %s over %s\n", progress->step_name,
                     failed ? "failed, " : "", mr_metrics[metric].name,
                     stats->measured ? mr_units_size(stats->mean).text : "not measured",
                     mr_units_duration(report->duration).text);
    (void)mr_io_write_all(STDERR_FILENO, line.data, line.length);
}

static int collect_run(struct schedule *schedule, const struct job *job)
{
    MR_CLEANUP(mr_report_free) struct mr_report report = {0};
    MR_CLEANUP(mr_json_freep) cJSON *root = cJSON_Parse(mr_buffer_text(&job->result));
    struct mr_bench *bench = &schedule->side->bench;

    if (!root || mr_results_parse_report(&report, root, NULL) < 0)
        return fail_run(schedule, job, false);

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
        return fail_run(schedule, job, true);
    if (failed && !schedule->warming_up)
        mr_warnings_add(&bench->warnings, "failure_ignored",
                        "Some runs failed, and are left out of the figures. They pass no budget or "
                        "comparison; --show-output may tell why they failed.");
    return CLI_OK;
}

static size_t most_runs(const struct cli_bench_runner *runner)
{
    return runner->max_runs ?: runner->runs;
}

static void name_run(struct schedule *schedule, size_t round, size_t side)
{
    const struct cli_bench_runner *runner = schedule->runner;
    const char *which = side == 0 ? ", base" : ", new";

    schedule->warming_up = round < runner->warmup_runs;
    (void)snprintf(schedule->progress.step_name, sizeof(schedule->progress.step_name),
                   "%s %zu of %s%zu%s", schedule->warming_up ? "Warm-up" : "Run",
                   round + 1 - (schedule->warming_up ? 0 : runner->warmup_runs),
                   runner->max_runs && !schedule->warming_up ? "at most " : "",
                   schedule->warming_up ? runner->warmup_runs : most_runs(runner),
                   runner->side_count > 1 ? which : "");
}

static int run_one(struct schedule *schedule, size_t round, size_t side)
{
    MR_CLEANUP(free_job) struct job job = {0};

    schedule->side = &schedule->runner->sides[side];
    name_run(schedule, round, side);

    int status = run_script(schedule, "--prepare", schedule->side->prepare);

    if (status == CLI_OK)
        status = run_job(schedule, NULL, &job);
    if (status == CLI_OK)
        status = collect_run(schedule, &job);
    schedule->runner->base_failed = status != CLI_OK && side + 1 < schedule->runner->side_count;
    return status;
}

/* With --max-runs, tests the verdict if both sides have a number of runs at which that is valid. */
static int look_at_verdict(struct schedule *schedule)
{
    MR_CLEANUP(mr_comparison_free) struct mr_comparison comparison = {0};
    const struct cli_bench_runner *runner = schedule->runner;
    const struct mr_runs *base = &runner->sides[0].bench.runs, *new = &runner->sides[1].bench.runs;

    if (runner->max_runs == 0 || new->count != base->count || new->count < runner->runs ||
        !mr_runs_are_a_look(new->count, runner->max_runs))
        return CLI_OK;
    if (mr_compare(&comparison, base, new, &runner->recorder.request->gates.options) < 0)
        return cli_fail_memory();
    schedule->settled = mr_comparison_is_settled(&comparison);
    return CLI_OK;
}

/* The sides alternate, so that a drift in the machine's state affects both alike. */
static int run_all(struct schedule *schedule)
{
    const struct cli_bench_runner *runner = schedule->runner;
    size_t turns = (runner->warmup_runs + most_runs(runner)) * runner->side_count;
    int status = CLI_OK;

    schedule->progress = (struct progress){
        /* There is no bar if the commands write to the terminal too. */
        .on_screen = !runner->show_output && cli_is_screen(STDERR_FILENO),
        .total = turns,
        .started_at = mr_clock_now(),
    };
    for (size_t turn = 0; turn < turns && status == CLI_OK && !schedule->settled; turn++)
        status = run_one(schedule, turn / runner->side_count, turn % runner->side_count)
                     ?: look_at_verdict(schedule);
    cli_live_erase(&schedule->progress.live);
    schedule->progress.on_screen = false;
    return status;
}

static void mark_incomplete(const struct schedule *schedule)
{
    struct cli_bench_runner *runner = schedule->runner;

    for (size_t i = 0; i < runner->side_count; i++) {
        struct mr_bench *bench = &runner->sides[i].bench;

        bench->complete = schedule->settled || bench->runs.count == most_runs(runner);
        if (schedule->interrupted && !bench->complete)
            mr_warnings_add(&bench->warnings, "interrupted",
                            "The benchmark was interrupted. It has the %zu of its %zu runs that "
                            "had finished.",
                            bench->runs.count, most_runs(runner));
    }
}

int cli_bench_runner_run(struct cli_bench_runner *runner)
{
    struct schedule schedule = {.runner = runner};
    int result = mr_signals_open(&schedule.signals);

    if (result < 0)
        return cli_fail(CLI_FAILED, "cannot take over signals: %s", strerror(-result));

    int status = run_script(&schedule, "--setup", runner->setup);

    if (status == CLI_OK) {
        status = run_all(&schedule);
        mark_incomplete(&schedule);

        int cleaned = run_script(&schedule, "--cleanup", runner->cleanup);

        status = status == CLI_OK ? cleaned : status;
    }
    runner->interrupted = schedule.interrupted != 0;
    mr_signals_close(&schedule.signals);
    return status;
}
