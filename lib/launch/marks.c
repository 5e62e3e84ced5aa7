#include "launch/marks.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "analyze/report.h"
#include "base/containers.h"
#include "base/socket.h"
#include "base/units.h"
#include "proc/process.h"

/* A recorder answers within seconds, unless it has been stopped. */
#define TIMEOUT_SECONDS 30

#define ANCESTORS_MAX 4096

/* Containers can share a network namespace, and so these names, while their pids differ. */
static int print_prefix(char *text, size_t size)
{
    struct stat pids = {0};

    (void)stat("/proc/self/ns/pid", &pids);
    return snprintf(text, size, "memrecorder/mark/%ju/", (uintmax_t)pids.st_ino);
}

static struct mr_socket_address address_of(const struct mr_listener *listener)
{
    char name[sizeof(struct sockaddr_un)];
    size_t length = (size_t)print_prefix(name, sizeof(name));

    (void)snprintf(name + length, sizeof(name) - length, "%u/%d/%d", listener->user,
                   listener->recorder, listener->target);
    return mr_socket_abstract(name);
}

/* With this option a socket that sends is also given a name, to which the answer can go. */
static int open_socket(void)
{
    const int on = 1;
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return -errno;
    (void)setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &on, sizeof(on));
    return fd;
}

/* A descriptor that comes with the message is closed. */
static ssize_t receive_message(int fd, struct iovec data, struct mr_socket_message *message)
{
    const ssize_t length = mr_socket_receive(fd, data, message);

    mr_closep(&message->memfd);
    return length;
}

static bool may_mark(uid_t sender, uid_t recorder)
{
    return sender == recorder || sender == 0;
}

int mr_marks_listen(pid_t target)
{
    struct mr_socket_address address =
        address_of(&(struct mr_listener){getuid(), getpid(), target});
    int fd = open_socket();

    if (fd < 0 || bind(fd, (struct sockaddr *)&address.name, address.length) == 0)
        return fd;

    int result = -errno;

    close(fd);
    return result;
}

void mr_marks_warn(struct mr_watch *watch, int failure)
{
    struct mr_warning warning = {.code = "marks_unavailable"};

    (void)snprintf(warning.message, sizeof(warning.message),
                   "'memrecorder mark' cannot reach this recording, which could not listen on an "
                   "abstract Unix socket: %s",
                   strerror(-failure));
    mr_watch_send(watch, (struct mr_event){.kind = MR_EVENT_WARNING, .warning = &warning});
}

static int begin_phase(struct mr_watch *watch, const char *name, pid_t sender)
{
    if (mr_watch_is_stopped(watch))
        return -ESHUTDOWN;
    /* One place is for start-up, and one is kept for the load. */
    if (mr_watch_phases(watch) >= MR_PHASES_MAX - 2)
        return -E2BIG;
    mr_watch_exclude(watch, sender);
    mr_watch_refresh(watch);
    mr_watch_send(watch, (struct mr_event){.kind = MR_EVENT_PHASE, .phase = name});
    return 0;
}

void mr_marks_serve(int *fd, struct mr_watch *watch)
{
    char name[MR_PHASE_NAME_BYTES] = "";
    struct mr_socket_message message;
    ssize_t length = receive_message(*fd, (struct iovec){name, sizeof(name) - 1}, &message);
    int answer;

    if (length == -ENOBUFS) {
        mr_marks_warn(watch, -ENOBUFS);
        mr_socket_closep(fd);
    }
    if (length < 0)
        return;
    if (!may_mark(message.sender.uid, getuid()))
        answer = -EPERM;
    else if ((size_t)length != strlen(name) || mr_marks_check_name(name, NULL) < 0)
        answer = -EINVAL;
    else
        answer = begin_phase(watch, name, message.sender.pid);
    sendto(*fd, &answer, sizeof(answer), MSG_DONTWAIT, (struct sockaddr *)&message.from.name,
           message.from.length);
}

/* 1000/4240/4242 */
static bool parse_listener(char *text, struct mr_listener *listener)
{
    uint64_t numbers[3];

    for (size_t i = 0; i < MR_COUNT_OF(numbers); i++)
        if (!text || mr_units_parse_count(strsep(&text, "/\n"), &numbers[i]) < 0 ||
            numbers[i] > (i == 0 ? UINT_MAX : INT_MAX))
            return false;
    *listener = (struct mr_listener){(uid_t)numbers[0], (pid_t)numbers[1], (pid_t)numbers[2]};
    return true;
}

/* 0000000000000000: 00000002 00000000 00000000 0002 01 81234 @memrecorder/mark/4026531836/0/7/8 */
static int list_listeners(struct mr_listeners *all)
{
    char prefix[64] = " @";
    char line[512];
    struct mr_listener listener;
    int result = 0;
    FILE *sockets = fopen("/proc/net/unix", "re");

    if (!sockets)
        return -errno;
    print_prefix(prefix + 2, sizeof(prefix) - 2);
    while (result == 0 && fgets(line, sizeof(line), sockets)) {
        char *name = strstr(line, prefix);

        if (!name || !parse_listener(name + strlen(prefix), &listener))
            continue;
        if (MR_APPEND(all, listener) < 0)
            result = -ENOMEM;
    }
    (void)fclose(sockets);
    return result;
}

/* Keeps the listeners of the nearest ancestor that has any. Returns false if none has. */
static bool keep_nearest(struct mr_listeners *listeners, pid_t pid)
{
    for (int depth = 0; pid > 0 && depth < ANCESTORS_MAX; depth++) {
        struct mr_status status = {0};
        size_t kept = 0;

        MR_FOR_EACH(listener, listeners)
            if (listener->target == pid || listener->recorder == pid)
                listeners->items[kept++] = *listener;
        if (kept > 0) {
            listeners->count = kept;
            return true;
        }
        (void)mr_status_peek(pid, &status);
        pid = status.ppid;
    }
    return false;
}

static int keep_only_target(struct mr_listeners *listeners, struct mr_error *error)
{
    char pids[256] = "";
    size_t kept = 0;
    bool several = false;

    MR_FOR_EACH(listener, listeners) {
        if (!may_mark(getuid(), listener->user))
            continue;
        size_t length = strlen(pids);
        (void)snprintf(pids + length, sizeof(pids) - length, "%s%d", kept ? ", " : "",
                       listener->target);
        listeners->items[kept++] = *listener;
        several |= listener->target != listeners->items[0].target;
    }
    listeners->count = kept;
    if (several)
        return mr_error_set(error, -ENOTUNIQ,
                            "several processes are being recorded; choose one with --pid: %s",
                            pids);
    return kept ? 0 : mr_error_set(error, -ESRCH, "no recording of yours is running");
}

int mr_marks_find(pid_t pid, struct mr_listeners *found, struct mr_error *error)
{
    int result = list_listeners(found);

    if (result < 0)
        return mr_error_set_errno(error, result, "cannot look for recordings in /proc/net/unix");
    if (keep_nearest(found, pid ? pid : getpid()))
        return 0;
    if (pid)
        return mr_error_set(error, -ESRCH, "no recording of process %d is running", pid);
    return keep_only_target(found, error);
}

int mr_marks_check_name(const char *name, struct mr_error *error)
{
    if (name[0] && strlen(name) < MR_PHASE_NAME_BYTES)
        return 0;
    return mr_error_set(error, -EINVAL, "a phase's name has 1 to %d bytes, and this has %zu",
                        MR_PHASE_NAME_BYTES - 1, strlen(name));
}

/* Returns the recorder's answer, or a negative errno if there is none. */
static int request_phase(const struct mr_listener *listener, const char *name)
{
    MR_CLEANUP(mr_process_close) struct mr_process recorder = MR_PROCESS_NONE;
    MR_CLEANUP(mr_socket_closep) int fd = open_socket();
    const struct timeval timeout = {.tv_sec = TIMEOUT_SECONDS};
    struct mr_socket_address address = address_of(listener);
    struct mr_socket_message reply;
    int answer = 0;

    if (fd < 0)
        return fd;
    /* A datagram socket does not report when its peer has gone, so we watch the process. */
    if (mr_process_open(&recorder, listener->recorder, NULL) == -ESRCH)
        return -ESHUTDOWN;
    if (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) < 0 ||
        connect(fd, (struct sockaddr *)&address.name, address.length) < 0 ||
        send(fd, name, strlen(name), MSG_NOSIGNAL) < 0)
        return errno == ECONNREFUSED || errno == EPIPE ? -ESHUTDOWN : -errno;

    struct pollfd fds[] = {{.fd = fd, .events = POLLIN}, {.fd = recorder.pidfd, .events = POLLIN}};

    if (TEMP_FAILURE_RETRY(poll(fds, MR_COUNT_OF(fds), TIMEOUT_SECONDS * 1000)) == 0)
        return -EAGAIN;
    if (receive_message(fd, (struct iovec){&answer, sizeof(answer)}, &reply) != sizeof(answer))
        return -ESHUTDOWN;
    if (reply.sender.pid != listener->recorder || reply.sender.uid != listener->user ||
        answer > 0 || answer == INT_MIN)
        return -EPROTO;
    return answer;
}

int mr_marks_send(const struct mr_listener *listener, const char *name, struct mr_error *error)
{
    int result = request_phase(listener, name);
    pid_t pid = listener->target;

    switch (result) {
    case 0:
        return 0;
    case -EPERM:
        return mr_error_set(error, result,
                            "not permitted: the recording of process %d belongs to user %u; run as "
                            "that user or as root",
                            pid, listener->user);
    case -ESHUTDOWN:
        return mr_error_set(error, result, "the recording of process %d has ended", pid);
    case -E2BIG:
        return mr_error_set(error, result,
                            "the recording of process %d has all the phases that it can hold", pid);
    case -EAGAIN:
        return mr_error_set(error, result,
                            "the recorder, process %d, gave no answer in %d s; is it stopped?",
                            listener->recorder, TIMEOUT_SECONDS);
    default:
        return mr_error_set_errno(error, result, "cannot reach the recording of process %d", pid);
    }
}
