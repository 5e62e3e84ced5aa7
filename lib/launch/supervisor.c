#include "launch/supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "launch/launch.h"
#include "sample/tree.h"

/* Probes pause for a fiftieth of the time waited, which bounds the error of the time to ready. */
#define PAUSE_SHARE 50
#define PAUSE_MIN (10 * MR_MILLISECOND)
#define PAUSE_MAX MR_SECOND

#define KILL_TIMEOUT (2 * MR_SECOND) /* after TERM, and again after KILL */
#define KILL_PERIOD (50 * MR_MILLISECOND)

/* The state of the supervisor's own process. */
struct state {
    const struct mr_supervisor_options *options;
    int fd;        /* to the recorder, which closes it to stop a request */
    int output[2]; /* one pipe for all commands, so that an orphan can still write */
    struct mr_launch shell;
    struct mr_transcript transcript;
    bool stopping;
};

/* Reads no more than the pipe holds, because an orphan may write for ever. */
static void read_output(struct state *state)
{
    char bytes[16384];

    for (ssize_t left = fcntl(state->output[0], F_GETPIPE_SZ); left > 0;) {
        ssize_t length = read(state->output[0], bytes, sizeof(bytes));
        if (length <= 0)
            break;
        mr_transcript_add(&state->transcript, bytes, (size_t)length);
        left -= length;
    }
}

/* Returns false if no child is left. */
static bool reap_children(struct state *state)
{
    pid_t pid;

    while ((pid = mr_launch_find_exited()) > 0)
        mr_launch_reap(&state->shell, pid);
    return pid != -ECHILD;
}

/* Waits for one event, for `limit` at most. Returns true if the recorder has written or gone. */
static bool await_event(struct state *state, int64_t limit)
{
    struct pollfd fds[] = {
        {.fd = state->stopping ? -1 : state->fd, .events = POLLIN},
        {.fd = state->options->signals->fd, .events = POLLIN},
        {.fd = state->output[0], .events = POLLIN},
    };
    bool from_terminal;

    poll(fds, MR_COUNT_OF(fds), limit < 0 ? -1 : (int)(limit / MR_MILLISECOND) + 1);
    /* The recorder gets a signal to the whole job too, and decides what to do. */
    while (mr_signals_next(state->options->signals, &from_terminal) > 0)
        continue;
    reap_children(state);
    read_output(state);
    return fds[0].revents != 0;
}

static void signal_descendants(int signal)
{
    struct mr_tree tree;

    if (mr_tree_open(&tree, getpid(), MR_REACH_DESCENDANTS, NULL, NULL) == 0)
        mr_tree_signal(&tree, signal);
    mr_tree_free(&tree);
}

static void end_descendants(struct state *state)
{
    int64_t now = mr_clock_now();
    int64_t next_kill = now + KILL_TIMEOUT;
    const int64_t end = next_kill + KILL_TIMEOUT;

    state->stopping = true;
    if (reap_children(state))
        signal_descendants(SIGTERM);
    for (; reap_children(state) && now < end; now = mr_clock_now()) {
        if (now >= next_kill) {
            signal_descendants(SIGKILL);
            next_kill = now + KILL_PERIOD;
        }
        await_event(state, KILL_PERIOD);
    }
    read_output(state);
}

static _Noreturn void become_shell(const struct state *state, const char *command)
{
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);

    mr_signals_restore(state->options->signals);
    if (nothing >= 0 && dup2(nothing, STDIN_FILENO) >= 0 &&
        dup2(state->output[1], STDOUT_FILENO) >= 0 && dup2(state->output[1], STDERR_FILENO) >= 0)
        execl("/bin/sh", "sh", "-c", command, NULL);
    _exit(MR_STATUS_NOT_FOUND);
}

/* Runs a command to its end, or until the recorder stops it. */
static void run_command(struct state *state, const char *command, bool is_load,
                        struct mr_command_result *answer)
{
    state->transcript = (struct mr_transcript){.pattern = is_load ? state->options->score : NULL,
                                               .errors = is_load ? state->options->errors : NULL};
    state->shell = MR_LAUNCH_NONE;
    state->shell.pid = fork();
    if (state->shell.pid == 0)
        become_shell(state, command);
    if (state->shell.pid < 0) {
        answer->error = -errno;
        return;
    }
    while (!state->shell.reaped && !await_event(state, -1))
        continue;

    answer->done = state->shell.reaped;
    if (answer->done)
        answer->status = mr_launch_status(&state->shell);
    else
        end_descendants(state);
    mr_transcript_end(&state->transcript);
    /* If a probe was stopped before it printed anything, the output of the one before is kept. */
    if (answer->done || state->transcript.excerpt.tail[0])
        answer->excerpt = state->transcript.excerpt;
}

static void probe_until_ready(struct state *state, struct mr_command_result *answer)
{
    const int64_t began = mr_clock_now();

    for (;;) {
        run_command(state, state->options->ready, false, answer);
        if (!answer->done || answer->status == 0)
            return;
        answer->done = false;

        int64_t now = mr_clock_now();
        int64_t pause = (now - began) / PAUSE_SHARE;
        int64_t next = now + MR_MIN(MR_MAX(pause, PAUSE_MIN), PAUSE_MAX);
        for (; now < next; now = mr_clock_now())
            if (await_event(state, next - now))
                return;
    }
}

static _Noreturn void supervise(int fd, const struct mr_supervisor_options *options)
{
    struct state state = {.options = options, .fd = fd, .shell = MR_LAUNCH_NONE};
    enum mr_request request;

    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 || pipe2(state.output, O_CLOEXEC) < 0 ||
        fcntl(state.output[0], F_SETFL, O_NONBLOCK) < 0)
        _exit(EXIT_FAILURE);
    while (!state.stopping) {
        struct mr_command_result answer = {.status = -1};

        if (!await_event(&state, -1))
            continue;
        if (recv(fd, &request, sizeof(request), 0) != sizeof(request)) {
            end_descendants(&state);
            break;
        }
        if (request == MR_REQUEST_PROBE)
            probe_until_ready(&state, &answer);
        else
            run_command(&state, options->load, true, &answer);
        send(fd, &answer, sizeof(answer), MSG_NOSIGNAL);
    }
    _exit(EXIT_SUCCESS);
}

int mr_supervisor_start(struct mr_supervisor *supervisor,
                        const struct mr_supervisor_options *options)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;

    pid_t pid = fork();
    int result = pid < 0 ? -errno : 0;

    mr_closep(&ends[pid == 0 ? 0 : 1]);
    if (pid == 0)
        supervise(ends[1], options);
    if (pid < 0)
        mr_closep(&ends[0]);
    *supervisor = (struct mr_supervisor){pid, ends[0]};
    return result;
}

int mr_supervisor_send(const struct mr_supervisor *supervisor, enum mr_request request)
{
    return send(supervisor->fd, &request, sizeof(request), MSG_NOSIGNAL) < 0 ? -EPIPE : 0;
}

int mr_supervisor_receive(const struct mr_supervisor *supervisor, struct mr_command_result *answer)
{
    ssize_t length = recv(supervisor->fd, answer, sizeof(*answer), MSG_DONTWAIT);

    if (length == sizeof(*answer))
        return 0;
    return length < 0 && errno == EAGAIN ? -EAGAIN : -EPIPE;
}

bool mr_supervisor_stop(struct mr_supervisor *supervisor, struct mr_command_result *answer)
{
    if (supervisor->fd < 0)
        return false;
    shutdown(supervisor->fd, SHUT_WR);
    TEMP_FAILURE_RETRY(waitpid(supervisor->pid, NULL, 0));

    bool answered = mr_supervisor_receive(supervisor, answer) == 0;

    mr_closep(&supervisor->fd);
    return answered;
}
