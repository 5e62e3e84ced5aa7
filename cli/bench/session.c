/* A session of runs: each in a child process, with their progress, and what ends them early. */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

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

struct cli_session {
    struct cli_bench_runner *runner;
    struct mr_signals signals;
    struct progress progress;
    struct cli_side *side; /* whose turn it is */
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

static void forward_signals(struct cli_session *session, pid_t child)
{
    bool from_terminal = false;
    int number;

    while ((number = mr_signals_next(&session->signals, &from_terminal)) > 0) {
        if (number == SIGCHLD)
            continue;
        if (!session->runner->interrupted)
            session->runner->interrupted = number;
        if (child > 0 && !from_terminal)
            kill(child, number);
    }
}

static int await_child(struct cli_session *session, pid_t child, struct pipe_ends *result,
                       struct pipe_ends *output, struct job *job)
{
    int status = 0;
    pid_t exited = 0;

    while (exited == 0) {
        struct pollfd fds[] = {
            {.fd = session->signals.fd, .events = POLLIN},
            {.fd = result->from, .events = POLLIN},
            {.fd = output->from, .events = POLLIN},
        };

        draw_progress(&session->progress);
        poll(fds, MR_COUNT_OF(fds), TICK_MILLISECONDS);
        forward_signals(session, child);
        exited = waitpid(child, &status, WNOHANG);
        if (exited < 0)
            return -errno;
        while (read_some(result, &job->result))
            continue;
        /* The output is not read to its end: a process that the child left may hold it open. */
        read_output(output, &job->output);
    }
    forward_signals(session, 0);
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
static int record(const struct cli_session *session, int result_fd)
{
    struct cli_recorder recorder = session->runner->recorder;
    MR_CLEANUP(cli_words_free) struct cli_words words = {0};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer json = {0};
    struct cli_recorded recorded = {0};

    if (!session->side->words && !cli_words_split(&words, session->side->bench.command))
        return cli_fail_memory();
    recorder.run.command = session->side->words ?: words.argv;
    recorder.run.environment = session->side->environment;
    recorder.run.duration = recorder.run.duration ?: session->side->time_limit;

    int status = cli_recorder_run(&recorder, &recorded);

    if (recorded.reported && (mr_output_report_json(&json, &recorded.report) < 0 ||
                              mr_io_write_all(result_fd, json.data, json.length) < 0))
        status = cli_fail(CLI_FAILED, "cannot hand over the report");
    mr_report_free(&recorded.report);
    return status;
}

/* Runs `script` with sh, or if that is NULL records one run. Returns 0 or a negative errno. */
static int fork_job(struct cli_session *session, const char *script, struct job *job)
{
    MR_CLEANUP(close_pipe) struct pipe_ends result = {-1, -1};
    MR_CLEANUP(close_pipe) struct pipe_ends output = {-1, -1};
    pid_t parent = getpid();

    forward_signals(session, 0);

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
        mr_signals_close(&session->signals);
        mr_signals_restore(&session->signals);
        /* If we are killed, the child still stops the server that it started. */
        if (prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 || getppid() != parent ||
            !redirect(session->runner, output.to))
            _exit(CLI_FAILED);
        _exit(script ? execute_script(script) : record(session, result.to));
    }
    mr_closep(&result.to);
    mr_closep(&output.to);
    return await_child(session, child, &result, &output, job);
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

static int run_job(struct cli_session *session, const char *script, struct job *job)
{
    int result = fork_job(session, script, job);

    if (result == 0)
        return session->runner->interrupted ? MR_STATUS_SIGNALLED + session->runner->interrupted
                                            : CLI_OK;
    cli_live_erase(&session->progress.live);
    return cli_fail(CLI_FAILED, "cannot start a process: %s", strerror(-result));
}

static int run_script(struct cli_session *session, const char *option, const char *script)
{
    MR_CLEANUP(free_job) struct job job = {0};

    if (!script)
        return CLI_OK;

    int status = run_job(session, script, &job);

    if (status != CLI_OK || job.status == 0)
        return status;
    cli_live_erase(&session->progress.live);
    show_output(&job);
    return cli_fail(CLI_FAILED, "%s '%s' failed with status %d", option, script, job.status);
}

static int fail_run(struct cli_session *session, const struct job *job, bool can_ignore)
{
    cli_live_erase(&session->progress.live);
    show_output(job);
    return cli_fail(job->status != 0 ? job->status : CLI_FAILED, "%s: '%s' failed with status %d%s",
                    session->progress.step_name, session->side->bench.command, job->status,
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

/* Returns the last message of the recorder in the child, or "". */
static struct mr_phrase last_message(const struct mr_buffer *output)
{
    static const char prefix[] = "memrecorder: ";
    const char *last = "";

    for (const char *at = mr_buffer_text(output); (at = strstr(at, prefix));) {
        at += strlen(prefix);
        last = mr_text_starts_with(at, "its output ends") ? last : at;
    }
    return mr_phrase("%.*s", (int)strcspn(last, "\n"), last);
}

/* Prepares and records one run. It succeeds if there is a report, even of a run that failed. */
static int run_side(struct cli_session *session, struct cli_side *side, const char *step_name,
                    struct job *job, struct mr_report *report)
{
    session->side = side;
    (void)snprintf(session->progress.step_name, sizeof(session->progress.step_name), "%s",
                   step_name);

    const int status =
        run_script(session, "--prepare", side->prepare) ?: run_job(session, NULL, job);

    if (status != CLI_OK)
        return status;

    MR_CLEANUP(mr_json_freep) cJSON *root = cJSON_Parse(mr_buffer_text(&job->result));

    if (!root || mr_results_parse_report(report, root, NULL) < 0)
        return fail_run(session, job, false);
    count_run(&session->progress, report, !mr_run_is_sound(report));
    return CLI_OK;
}

int cli_session_try(struct cli_session *session, struct cli_side *side, const char *step_name,
                    struct mr_report *report, struct mr_phrase *failure)
{
    MR_CLEANUP(free_job) struct job job = {0};
    const int status = run_side(session, side, step_name, &job, report);

    if (status != CLI_OK || mr_run_is_sound(report))
        return status;
    if (!failure)
        return fail_run(session, &job, false);

    const struct mr_runs run = mr_runs_of(report);

    *failure = last_message(&job.output);
    if (!failure->text[0] || report->outcome == MR_OUTCOME_COMMAND_FAILED)
        *failure = mr_runs_failure(&run);
    return CLI_OK;
}

int cli_session_add_run(struct cli_session *session, struct cli_side *side, const char *step_name,
                        bool is_warm_up)
{
    MR_CLEANUP(free_job) struct job job = {0};
    MR_CLEANUP(mr_report_free) struct mr_report report = {0};
    struct mr_bench *bench = &side->bench;
    const int status = run_side(session, side, step_name, &job, &report);

    if (status != CLI_OK)
        return status;

    const bool failed = !mr_run_is_sound(&report);

    session->runner->never_ran |=
        bench->runs.count == 0 &&
        (job.status == MR_STATUS_NOT_FOUND || job.status == MR_STATUS_CANNOT_EXECUTE);
    if (is_warm_up)
        bench->warmup_runs++;
    else if (mr_bench_add(bench, &report, job.result.data) < 0)
        return cli_fail_memory();
    if (failed && !session->runner->ignore_failure)
        return fail_run(session, &job, true);
    if (failed && !is_warm_up)
        mr_warnings_add(&bench->warnings, "failure_ignored",
                        "Some runs failed, and are left out of the figures. They pass no budget or "
                        "comparison; --show-output may tell why they failed.");
    return CLI_OK;
}

void cli_session_expect(struct cli_session *session, size_t more_runs)
{
    session->progress.total = session->progress.done + more_runs;
}

int cli_session_run(struct cli_bench_runner *runner, int (*run_all)(struct cli_session *, void *),
                    void *context)
{
    struct cli_session session = {.runner = runner};
    int result = mr_signals_open(&session.signals);

    if (result < 0)
        return cli_fail(CLI_FAILED, "cannot take over signals: %s", strerror(-result));

    int status = run_script(&session, "--setup", runner->setup);

    if (status == CLI_OK) {
        /* There is no bar if the commands write to the terminal too. */
        session.progress.on_screen = !runner->show_output && cli_is_screen(STDERR_FILENO);
        session.progress.started_at = mr_clock_now();
        status = run_all(&session, context);
        cli_live_erase(&session.progress.live);
        session.progress.on_screen = false;

        int cleaned = run_script(&session, "--cleanup", runner->cleanup);

        status = status == CLI_OK ? cleaned : status;
    }
    mr_signals_close(&session.signals);
    return status;
}

void cli_protect_side(const struct cli_bench_runner *runner, const struct cli_side *side)
{
    cli_protect_script(runner->setup, false);
    cli_protect_script(runner->cleanup, false);
    cli_protect_script(side->prepare, false);
    if (side->words)
        cli_protect_command(side->words);
    else
        cli_protect_script(side->bench.command, true);
}
