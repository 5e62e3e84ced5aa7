#include "launch/launch.h"

#include <errno.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "track/library.h"

/* Returns false with errno set. A program that the tracker would break runs without it. */
static bool preload(const struct mr_launch_options *options)
{
    if (!options->tracking || options->tracking->mode == MR_TRACK_OFF)
        return true;

    if (mr_preload_harms_command(options->command[0]))
        return true;
    errno = -mr_library_export(options->tracking, options->inbox);
    return errno == 0;
}

static bool set_variables(char *const *variables)
{
    for (; variables && *variables; variables++)
        if (putenv(*variables) != 0)
            return false;
    return true;
}

static _Noreturn void become_command(int gate_fd, const struct mr_launch_options *options)
{
    char go;

    if (TEMP_FAILURE_RETRY(read(gate_fd, &go, 1)) != 1)
        _exit(MR_STATUS_CANNOT_EXECUTE);
    mr_signals_restore(options->signals);
    if (set_variables(options->environment) && preload(options) &&
        (!options->stdout_to_stderr || dup2(STDERR_FILENO, STDOUT_FILENO) >= 0))
        execvp(options->command[0], options->command);

    int cause = errno;
    send(gate_fd, &cause, sizeof(cause), MSG_NOSIGNAL);
    _exit(cause == ENOENT ? MR_STATUS_NOT_FOUND : MR_STATUS_CANNOT_EXECUTE);
}

int mr_launch_prepare(struct mr_launch *launch, const struct mr_launch_options *options,
                      struct mr_error *error)
{
    int gate[2];

    *launch = MR_LAUNCH_NONE;
    launch->had_children = mr_launch_find_exited() != -ECHILD;
    if (options->adopt && prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return mr_error_set_errno(error, -errno, "cannot become the subreaper of the command");
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate) < 0)
        return mr_error_set_errno(error, -errno, "cannot create a socket pair");

    pid_t pid = fork();
    int cause = errno;
    if (pid == 0) {
        close(gate[0]);
        become_command(gate[1], options);
    }
    close(gate[1]);
    if (pid < 0) {
        close(gate[0]);
        return mr_error_set_errno(error, -cause, "cannot fork to run %s", options->command[0]);
    }
    launch->pid = pid;
    launch->gate_fd = gate[0];
    return 0;
}

int mr_launch_release(struct mr_launch *launch, const char *name, struct mr_error *error)
{
    int cause = 0;

    /* The exec closes the other end. So does the child's death, which its status then shows. */
    send(launch->gate_fd, "", 1, MSG_NOSIGNAL);
    ssize_t length = TEMP_FAILURE_RETRY(read(launch->gate_fd, &cause, sizeof(cause)));
    mr_closep(&launch->gate_fd);
    if (length != sizeof(cause))
        return 0;

    mr_launch_reap(launch, launch->pid);
    if (cause == ENOENT && !strchr(name, '/'))
        return mr_error_set(error, -cause, "cannot run %s: command not found", name);
    return mr_error_set_errno(error, -cause, "cannot run %s", name);
}

void mr_launch_close(struct mr_launch *launch)
{
    if (launch->gate_fd < 0)
        return;
    mr_closep(&launch->gate_fd);
    mr_launch_reap(launch, launch->pid);
}

pid_t mr_launch_find_exited(void)
{
    siginfo_t info = {0};

    /* Orphans come to the main thread. Another thread's child, such as a sandbox, is its own. */
    if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WNOTHREAD) < 0)
        return -errno;
    return info.si_pid;
}

void mr_launch_set_status(struct mr_launch *launch, int status)
{
    launch->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    launch->exit_code = WIFSIGNALED(status) ? -1 : WEXITSTATUS(status);
}

int mr_launch_reap(struct mr_launch *launch, pid_t pid)
{
    int status = 0;

    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == launch->pid && !launch->reaped) {
        launch->reaped = true;
        mr_launch_set_status(launch, status);
    }
    return status;
}

int mr_launch_status(const struct mr_launch *launch)
{
    return launch->signal ? MR_STATUS_SIGNALLED + launch->signal : MR_MAX(launch->exit_code, 0);
}
