#include "daemon/loop.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <sys/epoll.h>

#include "base/io.h"
#include "daemon/log.h"
#include "daemon/notify.h"
#include "daemon/service.h"
#include "launch/signals.h"

#define EVENTS_A_TURN 128
#define TRIM_PERIOD (2 * MR_SECOND)

struct loop {
    struct daemon_service service;
    struct mr_signals signals;
    int64_t next_trim;
    bool stopping;
};

/* Under nohup too: here a HUP is a request, and not a hang-up. */
void daemon_loop_hold_reloads(void)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    (void)signal(SIGHUP, SIG_DFL);
}

static int open_loop(struct loop *loop)
{
    struct daemon_shared *shared = &loop->service.shared;

    int result = mr_signals_open(&loop->signals);
    if (result < 0)
        return result;
    shared->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (shared->epoll_fd < 0)
        return -errno;
    result = mr_io_epoll_add(shared->epoll_fd, loop->signals.fd, NULL);
    return result < 0 ? result : daemon_meters_new(&shared->meters);
}

static void close_loop(struct loop *loop)
{
    if (daemon_service_close(&loop->service))
        daemon_meters_freep(&loop->service.shared.meters);
    mr_closep(&loop->service.shared.epoll_fd);
    mr_signals_close(&loop->signals);
}

static void read_signals(struct loop *loop)
{
    bool from_terminal;

    for (int number; (number = mr_signals_next(&loop->signals, &from_terminal));) {
        if (number == SIGHUP)
            daemon_service_reload(&loop->service);
        loop->stopping |= number == SIGTERM || number == SIGINT;
    }
}

/* Walks leave free memory in the middle of the heap, where glibc keeps it unless asked. */
static void trim_own_heap(struct loop *loop, int64_t now)
{
    if (now < loop->next_trim)
        return;
    loop->next_trim = now + TRIM_PERIOD;
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

static void note_archive(const struct daemon_shared *shared)
{
    struct daemon_archive_counts counts;

    if (shared->archive)
        counts = daemon_archive_counts(shared->archive);
    daemon_meters_note_archive(shared->meters, shared->archive ? &counts : NULL);
}

static int turn(struct loop *loop)
{
    struct daemon_service *service = &loop->service;
    struct epoll_event events[EVENTS_A_TURN];
    const int64_t now = mr_clock_now();
    bool own = false;

    trim_own_heap(loop, now);
    note_archive(&service->shared);
    mr_watch_group_tick(&service->shared.group, now);

    const int timeout = mr_clock_poll_timeout(daemon_target_set_tick(&service->targets, now));
    const int count = epoll_wait(service->shared.epoll_fd, events, EVENTS_A_TURN, timeout);
    if (count < 0)
        return errno == EINTR ? 0 : -errno;

    /* The targets come first, since a reload may free those that the events point to. */
    for (int i = 0; i < count; i++) {
        if (events[i].data.ptr)
            daemon_target_tick(events[i].data.ptr);
        else
            own = true;
    }
    if (own) {
        read_signals(loop);
        daemon_target_set_collect(&service->targets);
        daemon_service_collect(service);
    }
    return 0;
}

int daemon_loop_run(struct daemon_config *config, const char *path, struct mr_error *error)
{
    MR_CLEANUP(close_loop)
    struct loop loop = {.service = {.path = path, .shared.epoll_fd = -1}, .signals.fd = -1};

    int result = open_loop(&loop);
    if (result < 0)
        return mr_error_set_errno(error, result, "cannot start");
    result = daemon_service_open(&loop.service, config, error);
    if (result < 0)
        return result;

    while (result == 0 && !loop.stopping)
        result = turn(&loop);
    daemon_notify_stopping();
    if (result < 0)
        return mr_error_set_errno(error, result, "cannot wait for events");
    daemon_log(DAEMON_LOG_INFO, "stopping");
    return 0;
}
