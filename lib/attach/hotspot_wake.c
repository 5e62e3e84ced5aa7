/* Has a HotSpot open its attach socket, without ever causing a thread dump. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

#include "attach/hotspot.h"
#include "base/clock.h"
#include "proc/process.h"
#include "proc/status.h"

#define POLL_MILLISECONDS 5
#define REMOVER_POLL_MILLISECONDS 100
#define REMOVER_POLLS 6000 /* ten minutes in which the VM ran, and still opened no socket */
#define STALE_SECONDS 15   /* jcmd gives up after 10, and ours is touched while it is needed */
#define RELISTENS_FROM 14  /* the first JDK that replaces a socket that was deleted */

#define START_LISTENING "Start it with -XX:+StartAttachListener"

static const int ending_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};

struct scan {
    const struct mr_process *process;
    struct mr_jvm_state *state;
};

static int match_thread_name(void *context, pid_t tid)
{
    const struct scan *scan = context;
    struct mr_jvm_state *state = scan->state;
    char name[MR_NAME_BYTES];

    if (!mr_process_read_name(scan->process, tid, name))
        return 0;
    state->has_vm_thread |= strcmp(name, "VM Thread") == 0;
    /* "Signal Dispatcher" is too long. From JDK 26, a name loses its middle and not its end. */
    state->has_dispatcher |=
        strcmp(name, "Signal Dispatch") == 0 || strcmp(name, "Signal ..atcher") == 0;
    state->has_service_thread |= strcmp(name, "Service Thread") == 0;
    state->has_listener |= strcmp(name, "Attach Listener") == 0;
    return 0;
}

static bool has_quit(uint64_t signals)
{
    return signals >> (SIGQUIT - 1) & 1;
}

int mr_jvm_state_read(struct mr_jvm_state *state, const struct mr_process *process)
{
    struct scan scan = {process, state};
    struct mr_stat stat;
    struct mr_status status;

    *state = (struct mr_jvm_state){0};
    /* The handler is read last, since an exec resets it. */
    if (mr_process_each_thread(process, match_thread_name, &scan) < 0 ||
        mr_stat_read(process, &stat) < 0 || mr_status_read(process, &status) < 0)
        return -ESRCH;
    state->forked = stat.flags & MR_TASK_FORKED_NO_EXEC;
    state->stopped = stat.state == 'T' || stat.state == 't';
    state->traced = status.traced;
    state->quit_pending = has_quit(status.pending_signals);
    state->catches_quit = has_quit(status.caught_signals);
    return 0;
}

/* The VM looks in its working directory first, which is where jcmd puts the trigger. */
static bool find_trigger_in_cwd(const struct mr_attach *attach, struct stat *file)
{
    MR_CLEANUP(mr_closep)
    int cwd = mr_process_open_file(attach->process, "cwd", O_PATH | O_DIRECTORY);

    return cwd >= 0 && fstatat(cwd, attach->trigger, file, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool is_stale(const struct stat *file)
{
    return llabs(time(NULL) - file->st_mtime) > STALE_SECONDS;
}

static int check_tmp(const struct mr_attach *attach, struct mr_error *error)
{
    MR_CLEANUP(mr_credentials_restore) struct mr_credentials credentials = {0};
    int result = mr_credentials_switch(&credentials, attach->uid, attach->gid);

    if (result == 0 && faccessat(attach->tmp_fd, ".", W_OK | X_OK, AT_EACCESS) < 0 &&
        (errno == EACCES || errno == EROFS))
        result = -errno;
    if (result < 0)
        return mr_error_set_errno(error, result, "it cannot make a socket in its %s",
                                  attach->tmp_path);
    return 0;
}

int mr_attach_may_wake(const struct mr_attach *attach, struct mr_error *error)
{
    struct mr_jvm_state state;
    struct stat file;

    if (mr_jvm_state_read(&state, attach->process) < 0)
        return mr_error_set(error, -ESRCH, "it has exited");
    if (attach->flags->attach_disabled)
        return mr_error_set(error, -EPERM, "it runs with -XX:+DisableAttachMechanism");
    if (state.forked && !state.has_vm_thread)
        return mr_error_set(error, -EAGAIN, "it is a forked copy of a JVM, without its threads");
    if (attach->risks_thread_dump && !state.has_vm_thread)
        state.has_service_thread = state.has_dispatcher = true;
    if (!state.has_service_thread)
        return mr_error_set(error, -EAGAIN,
                            "it has not finished starting, or is older than JDK 11");
    if (!attach->flags->known)
        return mr_error_set(error, -EAGAIN,
                            "it has no attach socket in /tmp, and its flags are in swap or may not "
                            "be read, so a signal may not be safe. " START_LISTENING);
    if (attach->flags->reduced_signals)
        return mr_error_set(error, -EPERM,
                            "its attach socket is gone, and with -Xrs it cannot be asked for "
                            "another");
    if (!state.has_dispatcher || !state.catches_quit)
        return mr_error_set(error, -EPERM, "it does not handle SIGQUIT. " START_LISTENING);
    if (state.has_listener && attach->flags->version < RELISTENS_FROM)
        return mr_error_set(error, -EPERM, "its attach socket is gone, and JDK %d makes only one",
                            attach->flags->version);
    if (state.stopped || state.traced)
        return mr_error_set(error, -EAGAIN, "it is stopped, or under a debugger");
    if (find_trigger_in_cwd(attach, &file) &&
        (!S_ISREG(file.st_mode) || file.st_uid != attach->uid) && is_stale(&file))
        return mr_error_set(error, -EEXIST,
                            "%s in its working directory is not a file of its user's. Remove it",
                            attach->trigger);
    return check_tmp(attach, error);
}

static bool has_socket_file(const struct mr_attach *attach)
{
    struct stat file;

    return fstatat(attach->tmp_fd, attach->socket, &file, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Returns false if the VM has exited. */
static bool sleep_unless_exited(const struct mr_attach *attach, int milliseconds)
{
    return mr_process_sleep(attach->process, milliseconds * MR_MILLISECOND) != -ESRCH;
}

static bool must_give_up(struct mr_deadline deadline)
{
    sigset_t pending;

    sigpending(&pending);
    for (size_t i = 0; i < MR_COUNT_OF(ending_signals); i++)
        if (sigismember(&pending, ending_signals[i]))
            return true;
    return mr_deadline_has_passed(deadline);
}

static int fail_with_timeout(struct mr_error *error)
{
    return mr_error_set(error, -ETIMEDOUT,
                        "it did not open its attach socket in time. It may be paused or frozen");
}

/*
 * The trigger is also the lock between clients, as a second signal would bring a thread dump.
 * Returns its descriptor, or -EBUSY while another client is at work.
 */
static int make_trigger(const struct mr_attach *attach)
{
    MR_CLEANUP(mr_credentials_restore) struct mr_credentials credentials = {0};
    struct mr_jvm_state state;
    struct stat file;

    if ((find_trigger_in_cwd(attach, &file) && !is_stale(&file)) ||
        (mr_jvm_state_read(&state, attach->process) == 0 && state.quit_pending))
        return -EBUSY;
    int result = mr_credentials_switch(&credentials, attach->uid, attach->gid);
    if (result < 0)
        return result;
    if (fstatat(attach->tmp_fd, attach->trigger, &file, AT_SYMLINK_NOFOLLOW) == 0 &&
        is_stale(&file) && unlinkat(attach->tmp_fd, attach->trigger, 0) < 0 && errno != ENOENT)
        return -errno;

    int fd = openat(attach->tmp_fd, attach->trigger, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return errno == EEXIST ? -EBUSY : -errno;
    /* Some file systems give every file one owner, whom the VM would not trust. */
    if (fstat(fd, &file) == 0 && file.st_uid == attach->uid)
        return fd;
    close(fd);
    unlinkat(attach->tmp_fd, attach->trigger, 0);
    return -EPERM;
}

/* This runs in a forked child of a program with threads, so it makes only system calls. */
static void remove_trigger_later(const struct mr_attach *attach, int trigger)
{
    const long open_max = sysconf(_SC_OPEN_MAX);
    int64_t cpu = 0;

    /* A reader of our output would wait for as long as this process held the pipe open. */
    for (int fd = 0; fd < MR_MIN(open_max, 1 << 20); fd++)
        if (fd != trigger && fd != attach->tmp_fd && fd != attach->process->pidfd)
            close(fd);
    for (int polls = 0; polls < REMOVER_POLLS && !has_socket_file(attach) &&
                        sleep_unless_exited(attach, REMOVER_POLL_MILLISECONDS);) {
        const int64_t earlier = cpu;

        cpu = mr_process_cpu_time(attach->process);
        polls += cpu != earlier;
        futimens(trigger, NULL);
    }
    unlinkat(attach->tmp_fd, attach->trigger, 0);
}

/* The signal cannot be taken back, so the trigger has to stay until the VM has seen it. */
static void fork_trigger_remover(const struct mr_attach *attach, int trigger)
{
    const pid_t child = fork();

    if (child == 0) {
        if (setsid() > 0 && fork() == 0)
            remove_trigger_later(attach, trigger);
        _exit(0);
    }
    if (child > 0)
        waitpid(child, NULL, 0);
}

static int signal_and_wait(const struct mr_attach *attach, int trigger, struct mr_deadline deadline,
                           struct mr_error *error)
{
    int result = mr_attach_may_wake(attach, error);

    if (result < 0 || has_socket_file(attach))
        return result;
    if (syscall(SYS_pidfd_send_signal, attach->process->pidfd, SIGQUIT, NULL, 0) < 0)
        return mr_error_set_errno(error, -errno, "it cannot be signalled");
    while (!has_socket_file(attach)) {
        if (must_give_up(deadline))
            return fail_with_timeout(error);
        if (!sleep_unless_exited(attach, POLL_MILLISECONDS))
            return mr_error_set(error, -ESRCH, "it has exited");
        futimens(trigger, NULL);
    }
    return 0;
}

static int wake(const struct mr_attach *attach, struct mr_deadline deadline, struct mr_error *error)
{
    MR_CLEANUP(mr_closep) int trigger = -EBUSY;
    struct mr_jvm_state state;
    int64_t not_before = 0;

    /* A listener without a socket has either lost it or is just about to make it. */
    if (mr_jvm_state_read(&state, attach->process) == 0 && state.has_listener)
        not_before = mr_clock_now() + MR_SECOND;
    while (!has_socket_file(attach)) {
        if (must_give_up(deadline))
            return mr_error_set(error, -EAGAIN, "another tool seems to be attaching to it");
        if (mr_clock_now() >= not_before && (trigger = make_trigger(attach)) != -EBUSY)
            break;
        if (!sleep_unless_exited(attach, POLL_MILLISECONDS))
            return mr_error_set(error, -ESRCH, "it has exited");
    }
    if (trigger == -EBUSY)
        return 0;
    if (trigger < 0)
        return mr_error_set_errno(error, trigger, "%s/%s cannot be made for it", attach->tmp_path,
                                  attach->trigger);

    const int result = signal_and_wait(attach, trigger, deadline, error);
    if (result == -ETIMEDOUT)
        fork_trigger_remover(attach, trigger);
    else
        unlinkat(attach->tmp_fd, attach->trigger, 0);
    return result;
}

int mr_attach_wake(const struct mr_attach *attach, struct mr_deadline deadline,
                   struct mr_error *error)
{
    sigset_t ending, before;

    sigemptyset(&ending);
    for (size_t i = 0; i < MR_COUNT_OF(ending_signals); i++)
        sigaddset(&ending, ending_signals[i]);
    pthread_sigmask(SIG_BLOCK, &ending, &before);
    const int result = wake(attach, deadline, error);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return result;
}
