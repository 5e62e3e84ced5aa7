/*
 * A config is put in force whole or not at all, at the start and on each reload. On a reload, a
 * worker reads the file and opens or closes the state_dir, since those can block.
 */
#include "daemon/loop.h"

#include <errno.h>
#include <inttypes.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>

#include "base/containers.h"
#include "base/io.h"
#include "base/text.h"
#include "daemon/containers.h"
#include "daemon/log.h"
#include "daemon/metrics/export.h"
#include "daemon/targets.h"
#include "launch/self.h"

#define EVENTS_MAX 128
#define TRIM_PERIOD (2 * MR_SECOND)
#define TEXTFILE_PERIOD (5 * MR_SECOND)
#define CLOSE_OLD_TIMEOUT (6 * MR_SECOND) /* longer than an archive takes to close */

/* An epoll event's pointer is a target, or NULL for all else. */
struct loop {
    const char *path;
    struct daemon_config config;
    struct daemon_shared shared;
    struct daemon_targets targets;
    struct daemon_containers containers;
    struct daemon_http *http;
    struct daemon_textfile *textfile;
    struct mr_signals signals;
    struct mr_worker *reload; /* runs twice: it loads a config, then closes the old one */
    bool is_closing_old, wants_reload, wants_stop;
    int64_t next_trim;
};

/* Configs */

/* A config that is about to be applied. Afterwards the struct holds the config it replaced. */
struct change {
    const char *path, *old_state_dir;
    struct daemon_config config;
    struct daemon_archive *archive;   /* only if state_dir differs */
    struct daemon_textfile *textfile; /* only if that differs */
    bool is_loaded;
    int result;
    struct mr_error error;
};

static void close_change(struct change *change)
{
    daemon_textfile_freep(&change->textfile);
    daemon_archive_freep(&change->archive);
    daemon_config_free(&change->config);
}

static int open_archive(struct change *change)
{
    const struct daemon_config *config = &change->config;

    if (!config->state_dir || mr_text_equal(config->state_dir, change->old_state_dir))
        return 0;
    return daemon_archive_new(&change->archive, config->state_dir, &config->caps, &change->error);
}

static int listen_at(struct daemon_http **http, const struct daemon_listen *listen,
                     struct daemon_meters *meters, struct mr_error *error)
{
    return listen->length
               ? daemon_http_new(http, &listen->address.any, listen->length, meters, error)
               : 0;
}

static int move_server(struct loop *loop, struct change *change)
{
    const struct daemon_listen *old = &loop->config.listen;
    const struct daemon_listen *new = &change->config.listen;
    struct daemon_meters *meters = loop->shared.meters;
    struct daemon_http *http = NULL;
    struct mr_error error;

    if (loop->http && daemon_listen_equal(old, new))
        return 0;

    int result = listen_at(&http, new, meters, &change->error);
    /* Our old socket may hold the port, as when 127.0.0.1 becomes 0.0.0.0 on one port. */
    if (result == -EADDRINUSE && loop->http &&
        old->address.v4.sin_port == new->address.v4.sin_port) {
        daemon_http_freep(&loop->http);
        result = listen_at(&http, new, meters, &change->error);
        if (result < 0 && listen_at(&loop->http, old, meters, &error) < 0)
            daemon_log(DAEMON_LOG_ERROR, "%s", error.message);
    }
    if (result < 0)
        return result;
    daemon_http_freep(&loop->http);
    loop->http = http;
    return 0;
}

static int apply_config(struct loop *loop, struct change *change)
{
    MR_CLEANUP(daemon_targets_free) struct daemon_targets targets = {0};
    struct daemon_shared *shared = &loop->shared;
    const struct daemon_config *config = &change->config;
    const bool same_textfile = mr_text_equal(config->textfile, loop->config.textfile);

    int result = daemon_targets_prepare(&targets, &loop->targets, config, shared);
    if (result == 0 && config->containers)
        result = daemon_containers_prepare(&loop->containers, shared);
    if (result == 0 && change->archive)
        result = mr_io_epoll_add(shared->epoll_fd, daemon_archive_fd(change->archive), NULL);
    if (result < 0)
        return mr_error_set_errno(&change->error, result, "cannot set up the targets");
    if (config->textfile && !same_textfile)
        result = daemon_textfile_new(&change->textfile, config->textfile, TEXTFILE_PERIOD,
                                     shared->meters, &change->error);
    if (result == 0)
        result = move_server(loop, change);
    if (result < 0)
        return result;

    /* Nothing fails from here on. */
    if (!same_textfile)
        MR_SWAP_VALUES(loop->textfile, change->textfile);
    if (!mr_text_equal(config->state_dir, loop->config.state_dir))
        MR_SWAP_VALUES(shared->archive, change->archive);
    else if (shared->archive)
        daemon_archive_set_caps(shared->archive, &config->caps);
    shared->group.budget = config->defaults.settings.sampling.cpu_budget;
    daemon_targets_replace(&loop->targets, &targets, config);
    MR_SWAP_VALUES(loop->config, change->config);
    daemon_containers_configure(&loop->containers, &loop->config);
    return 0;
}

static void announce_ready(const struct loop *loop, const char *verb)
{
    const size_t count = loop->targets.count;

    daemon_log(DAEMON_LOG_INFO, "%s: %zu target%s in %s%s", verb, count, count == 1 ? "" : "s",
               loop->path, loop->config.containers ? ", and every container" : "");
    daemon_notify("READY=1");
}

static void run_reload(void *context)
{
    struct change *change = context;

    if (change->is_loaded) {
        close_change(change);
        return;
    }
    change->is_loaded = true;
    change->result = daemon_config_load(&change->config, change->path, &change->error);
    if (change->result == 0)
        change->result = open_archive(change);
}

static void free_change(void *change)
{
    close_change(change);
    free(change);
}

static void end_reload(struct loop *loop, const char *failure)
{
    daemon_meters_note_reload(loop->shared.meters, !failure);
    if (!failure) {
        announce_ready(loop, "reloaded");
        return;
    }
    daemon_log(DAEMON_LOG_ERROR, "not reloaded, and the old config stays in force: %s", failure);
    daemon_notify("READY=1");
}

static void begin_reload(struct loop *loop)
{
    char state[64];

    loop->wants_reload = false;
    (void)snprintf(state, sizeof(state), "RELOADING=1\nMONOTONIC_USEC=%" PRId64,
                   mr_clock_now() / MR_MICROSECOND);
    daemon_notify(state);
    if (strcmp(loop->path, "-") == 0) {
        end_reload(loop, "it came from standard input, which cannot be read again");
        return;
    }

    struct change *change = malloc(sizeof(*change));
    if (change)
        *change = (struct change){.path = loop->path, .old_state_dir = loop->config.state_dir};

    const int result = daemon_start_job(
        &loop->reload, (struct mr_job){run_reload, free_change, change}, &loop->shared, NULL);
    if (result < 0)
        end_reload(loop, strerror(-result));
}

static void collect_reload(struct loop *loop)
{
    if (!loop->reload || !mr_worker_collect(loop->reload))
        return;
    loop->is_closing_old = !loop->is_closing_old;
    if (!loop->is_closing_old) {
        mr_worker_freep(&loop->reload);
        return;
    }

    struct change *change = mr_worker_context(loop->reload);
    if (change->result == 0)
        change->result = apply_config(loop, change);
    end_reload(loop, change->result < 0 ? change->error.message : NULL);
    if (change->archive)
        mr_io_epoll_remove(loop->shared.epoll_fd, daemon_archive_fd(change->archive));
    mr_worker_start(loop->reload);
}

/* The loop */

/* nohup ignores SIGHUP. That is undone, since the signal asks for a reload. */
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
    struct daemon_shared *shared = &loop->shared;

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
    const int64_t limit = mr_clock_now() + CLOSE_OLD_TIMEOUT;

    daemon_http_freep(&loop->http);
    daemon_targets_free(&loop->targets);
    daemon_containers_free(&loop->containers);
    mr_watch_group_free(&loop->shared.group);
    daemon_archive_freep(&loop->shared.archive);
    daemon_textfile_freep(&loop->textfile);
    daemon_config_free(&loop->config);

    /* An old textfile whose thread is stuck may still use the meters. */
    if (!loop->is_closing_old || mr_worker_await(loop->reload, limit))
        daemon_meters_freep(&loop->shared.meters);
    mr_worker_freep(&loop->reload);
    mr_closep(&loop->shared.epoll_fd);
    mr_signals_close(&loop->signals);
}

static void read_signals(struct loop *loop)
{
    bool from_terminal;

    for (int number; (number = mr_signals_next(&loop->signals, &from_terminal));) {
        loop->wants_reload |= number == SIGHUP;
        loop->wants_stop |= number == SIGTERM || number == SIGINT;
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

static int64_t tick_archive(const struct daemon_shared *shared, int64_t now)
{
    if (!shared->archive) {
        daemon_meters_note_archive(shared->meters, NULL);
        return INT64_MAX;
    }

    const int64_t deadline = daemon_archive_tick(shared->archive, now);
    const struct daemon_archive_counts counts = daemon_archive_counts(shared->archive);
    daemon_meters_note_archive(shared->meters, &counts);
    return deadline;
}

static int run_turn(struct loop *loop)
{
    struct epoll_event events[EVENTS_MAX];
    const int64_t now = mr_clock_now();
    bool has_own_event = false;

    trim_own_heap(loop, now);
    mr_watch_group_tick(&loop->shared.group, now);

    const int64_t targets_due =
        daemon_targets_tick(&loop->targets, &loop->shared.group.scanner, now);
    const int64_t containers_due = daemon_containers_tick(&loop->containers, now);
    const int64_t archive_due = tick_archive(&loop->shared, now);
    const int timeout =
        mr_clock_poll_timeout(MR_MIN(MR_MIN(targets_due, containers_due), archive_due));
    const int count = epoll_wait(loop->shared.epoll_fd, events, EVENTS_MAX, timeout);
    if (count < 0)
        return errno == EINTR ? 0 : -errno;

    /* The targets come first, since a reload may free those that the events point to. */
    for (int i = 0; i < count; i++) {
        if (events[i].data.ptr)
            daemon_target_tick(events[i].data.ptr);
        else
            has_own_event = true;
    }
    if (!has_own_event)
        return 0;
    read_signals(loop);
    daemon_targets_collect(&loop->targets);
    daemon_containers_collect(&loop->containers, &loop->config, &loop->shared);
    collect_reload(loop);
    if (loop->wants_reload && !loop->reload)
        begin_reload(loop);
    return 0;
}

static int apply_first_config(struct loop *loop, struct daemon_config *config,
                              struct mr_error *error)
{
    MR_CLEANUP(close_change) struct change change = {0};

    MR_SWAP_VALUES(change.config, *config);
    const int result = open_archive(&change) ?: apply_config(loop, &change);
    if (result < 0)
        return mr_error_set(error, result, "%s", change.error.message);
    announce_ready(loop, "ready");
    return 0;
}

int daemon_loop_run(struct daemon_config *config, const char *path, struct mr_error *error)
{
    MR_CLEANUP(close_loop)
    struct loop loop = {.path = path, .shared.epoll_fd = -1, .signals.fd = -1};

    int result = open_loop(&loop);
    if (result < 0)
        return mr_error_set_errno(error, result, "cannot start");
    result = apply_first_config(&loop, config, error);
    if (result < 0)
        return result;

    while (result == 0 && !loop.wants_stop)
        result = run_turn(&loop);
    daemon_notify("STOPPING=1");
    if (result < 0)
        return mr_error_set_errno(error, result, "cannot wait for events");
    daemon_log(DAEMON_LOG_INFO, "stopping");
    return 0;
}
