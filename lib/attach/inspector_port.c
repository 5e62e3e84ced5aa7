/* Has Node open its inspector, and finds the port among the sockets that the process owns. */
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "attach/inspector.h"
#include "base/containers.h"
#include "base/io.h"

#define DEFAULT_PORT 9229
#define TCP_LISTEN 0xa
#define POLL_TIME (20 * MR_MILLISECOND)

/* Node fails to listen while another process has the port, so it is asked again. */
#define SIGNALS_MAX 8
#define SIGNAL_PERIOD MR_SECOND

struct listener {
    uint64_t inode;
    int port;
    bool is_owned; /* by the process */
};

struct listeners {
    struct listener *items;
    size_t count, capacity;
    int folder_fd; /* the process's descriptors */
};

static void free_listeners(struct listeners *listeners)
{
    free(listeners->items);
}

/* "0: 0100007F:240D 00000000:0000 0A 00000000:00000000 00:00000000 00000000 0 0 81234 ..." */
static int add_listener(void *context, char *line)
{
    struct listeners *listeners = context;
    char *fields[10], *rest = NULL;

    for (size_t i = 0; i < MR_COUNT_OF(fields); i++)
        if (!(fields[i] = strtok_r(i == 0 ? line : NULL, " ", &rest)))
            return 0;

    const uint32_t address = ntohl((uint32_t)strtoul(fields[1], &rest, 16));

    if (*rest != ':' || strtoul(fields[3], NULL, 16) != TCP_LISTEN ||
        (address != INADDR_LOOPBACK && address != INADDR_ANY))
        return 0;

    return MR_APPEND(listeners, (struct listener){strtoull(fields[9], NULL, 10),
                                                  (int)strtol(rest + 1, NULL, 16), false});
}

static int mark_owned(void *context, int fd)
{
    struct listeners *listeners = context;
    char name[16], link[32] = "";

    snprintf(name, sizeof name, "%d", fd);
    if (readlinkat(listeners->folder_fd, name, link, sizeof link - 1) < 0 ||
        strncmp(link, "socket:[", strlen("socket:[")) != 0)
        return 0;
    MR_FOR_EACH(listener, listeners)
        listener->is_owned |= listener->inode == strtoull(link + strlen("socket:["), NULL, 10);
    return 0;
}

/* The table is that of our own network namespace, since only those ports can be reached. */
static int list_listeners(struct listeners *listeners, const struct mr_process *process)
{
    MR_CLEANUP(mr_process_close) struct mr_process self = MR_PROCESS_NONE;
    MR_CLEANUP(mr_closep) int fd = mr_process_open_file(process, "fd", O_RDONLY | O_DIRECTORY);

    listeners->count = 0;
    listeners->folder_fd = fd;
    return MR_MIN(fd, 0)
               ?: mr_process_open(&self, getpid(), NULL)
               ?: mr_process_each_line(&self, "net/tcp", add_listener, listeners)
               ?: mr_io_each_number(fd, mark_owned, listeners);
}

/* Returns a port of the process's that is the default one or is not in `before`, or 0. */
static int pick_port(const struct listeners *now, const struct listeners *before)
{
    MR_FOR_EACH(listener, now) {
        bool is_new = true;

        MR_FOR_EACH(known, before)
            is_new &= known->inode != listener->inode;
        if (listener->is_owned && (is_new || listener->port == DEFAULT_PORT))
            return listener->port;
    }
    return 0;
}

/* The signal would kill a process that does not catch it. */
static int send_signal(const struct mr_process *process, struct mr_error *error)
{
    struct mr_status status;

    if (mr_status_read(process, &status) < 0)
        return mr_error_set(error, -ESRCH, "it has exited");
    if (!(status.caught_signals >> (SIGUSR1 - 1) & 1))
        return mr_error_set(error, -EPERM,
                            "it does not handle SIGUSR1, which opens the inspector of Node");
    if (syscall(SYS_pidfd_send_signal, process->pidfd, SIGUSR1, NULL, 0) < 0)
        return mr_error_set_errno(error, -errno, "it cannot be signalled");
    return 0;
}

int mr_inspector_find_port(struct mr_inspector *inspector, const struct mr_process *process,
                           struct mr_error *error)
{
    MR_CLEANUP(free_listeners) struct listeners before = {0};
    MR_CLEANUP(free_listeners) struct listeners now = {0};
    int result = list_listeners(&before, process), port = pick_port(&before, &before), signals = 0;

    for (int64_t next_signal = 0; result == 0 && port == 0;) {
        if (mr_clock_now() >= next_signal) {
            if (signals++ == SIGNALS_MAX)
                return mr_error_set(error, -ETIMEDOUT,
                                    "SIGUSR1 did not open its inspector. If port %d is taken, set "
                                    "NODE_OPTIONS=--inspect-port=0",
                                    DEFAULT_PORT);
            if ((result = send_signal(process, error)) < 0)
                return result;
            inspector->was_opened = true;
            next_signal = mr_clock_now() + SIGNAL_PERIOD;
        }
        (void)mr_process_sleep(process, POLL_TIME);
        result = list_listeners(&now, process);
        port = pick_port(&now, &before);
    }
    return result < 0 ? mr_error_set_errno(error, result, "its sockets cannot be listed") : port;
}
