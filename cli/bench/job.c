#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/text.h"
#include "cli/bench/bench.h"
#include "launch/launch.h"

#define TICK_MILLISECONDS 200
#define READ_BYTES ((size_t)64 * 1024) /* all that a pipe holds */
#define OUTPUT_BYTES ((size_t)16 * 1024)
#define OUTPUT_LINES 60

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

static bool redirect(const struct cli_jobs *jobs, int output_fd)
{
    MR_CLEANUP(mr_closep) int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);

    if (nothing < 0 || dup2(nothing, STDIN_FILENO) < 0)
        return false;
    if (jobs->show_output)
        return !jobs->stdout_to_stderr || dup2(STDERR_FILENO, STDOUT_FILENO) >= 0;
    return dup2(output_fd, STDOUT_FILENO) >= 0 && dup2(output_fd, STDERR_FILENO) >= 0;
}

/* False if there is nothing more to read for now. At the end it closes the pipe. */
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

static void forward_signals(struct cli_jobs *jobs, pid_t child)
{
    bool from_terminal = false;
    int number;

    while ((number = mr_signals_next(&jobs->signals, &from_terminal)) > 0) {
        if (number == SIGCHLD)
            continue;
        if (!jobs->interrupted)
            jobs->interrupted = number;
        if (child > 0 && !from_terminal)
            kill(child, number);
    }
}

static int await_child(struct cli_jobs *jobs, pid_t child, struct pipe_ends *result,
                       struct pipe_ends *output, struct cli_job *job)
{
    int status = 0;
    pid_t exited = 0;

    while (exited == 0) {
        struct pollfd fds[] = {
            {.fd = jobs->signals.fd, .events = POLLIN},
            {.fd = result->from, .events = POLLIN},
            {.fd = output->from, .events = POLLIN},
        };

        jobs->on_tick(jobs->context);
        poll(fds, MR_COUNT_OF(fds), TICK_MILLISECONDS);
        forward_signals(jobs, child);
        exited = waitpid(child, &status, WNOHANG);
        if (exited < 0)
            return -errno;
        while (read_some(result, &job->result))
            continue;
        /* Not to its end: a process that the child left behind may hold it open. */
        read_output(output, &job->output);
    }
    forward_signals(jobs, 0);
    job->status =
        WIFSIGNALED(status) ? MR_STATUS_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
    return job->result.failed ? -ENOMEM : 0;
}

int cli_job_run(struct cli_jobs *jobs, cli_work *work, void *context, struct cli_job *job)
{
    MR_CLEANUP(close_pipe) struct pipe_ends result = {-1, -1};
    MR_CLEANUP(close_pipe) struct pipe_ends output = {-1, -1};
    pid_t parent = getpid();

    forward_signals(jobs, 0);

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
        mr_signals_close(&jobs->signals);
        mr_signals_restore(&jobs->signals);
        /* If we are killed, the child still stops the server that it started. */
        if (prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 || getppid() != parent ||
            !redirect(jobs, output.to))
            _exit(CLI_FAILED);
        _exit(work(context, result.to));
    }
    mr_closep(&result.to);
    mr_closep(&output.to);
    return await_child(jobs, child, &result, &output, job);
}

int cli_job_shell(void *script, int result_fd)
{
    (void)result_fd;
    execl("/bin/sh", "sh", "-c", (const char *)script, NULL);
    return cli_fail(MR_STATUS_NOT_FOUND, "cannot run /bin/sh: %s", strerror(errno));
}

static const char *last_lines(const struct mr_buffer *output)
{
    const char *start = output->data + output->length;

    for (int lines = 0; start > output->data; start--)
        if (start[-1] == '\n' && ++lines > OUTPUT_LINES)
            break;
    return start;
}

void cli_job_show_output(const struct cli_job *job)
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

void cli_job_free(struct cli_job *job)
{
    mr_buffer_free(&job->result);
    mr_buffer_free(&job->output);
}
