#include "daemon/service.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "daemon/log.h"
#include "daemon/notify.h"

#define TEXTFILE_PERIOD (5 * MR_SECOND)
#define RETIRING_TIMEOUT (6 * MR_SECOND) /* longer than an archive takes to close */

/* A config on its way in. Once it is in force, this holds what it has replaced. */
struct change {
    const char *path, *old_state_dir;
    struct daemon_config config;
    struct daemon_archive *archive;   /* only if state_dir differs */
    struct daemon_textfile *textfile; /* only if that differs */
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

static int move_server(struct daemon_service *service, struct change *change)
{
    const struct daemon_listen *old = &service->config.listen;
    const struct daemon_listen *new = &change->config.listen;
    struct daemon_meters *meters = service->shared.meters;
    struct daemon_http *http = NULL;
    struct mr_error error;

    if (service->http && daemon_listen_equal(old, new))
        return 0;

    int result = listen_at(&http, new, meters, &change->error);
    /* We may be in our own way, as when 127.0.0.1 becomes 0.0.0.0 on one port. */
    if (result == -EADDRINUSE && service->http &&
        old->address.v4.sin_port == new->address.v4.sin_port) {
        daemon_http_freep(&service->http);
        result = listen_at(&http, new, meters, &change->error);
        if (result < 0 && listen_at(&service->http, old, meters, &error) < 0)
            daemon_log(DAEMON_LOG_ERROR, "%s", error.message);
    }
    if (result < 0)
        return result;
    daemon_http_freep(&service->http);
    service->http = http;
    return 0;
}

#define SWAP(a, b)                   \
    do {                             \
        __typeof__(a) swapped = (a); \
        (a) = (b);                   \
        (b) = swapped;               \
    } while (0)

static int apply(struct daemon_service *service, struct change *change)
{
    MR_CLEANUP(daemon_target_set_free) struct daemon_target_set targets = {0};
    struct daemon_shared *shared = &service->shared;
    const struct daemon_config *config = &change->config;
    const bool same_textfile = mr_text_equal(config->textfile, service->config.textfile);

    int result = daemon_target_set_prepare(&targets, &service->targets, config, shared);
    if (result < 0)
        return mr_error_set_errno(&change->error, result, "cannot set up the targets");
    if (config->textfile && !same_textfile)
        result = daemon_textfile_new(&change->textfile, config->textfile, TEXTFILE_PERIOD,
                                     shared->meters, &change->error);
    if (result == 0)
        result = move_server(service, change);
    if (result < 0)
        return result;

    /* Nothing fails from here on. */
    if (!same_textfile)
        SWAP(service->textfile, change->textfile);
    if (!mr_text_equal(config->state_dir, service->config.state_dir))
        SWAP(shared->archive, change->archive);
    else if (shared->archive)
        daemon_archive_set_caps(shared->archive, &config->caps);
    shared->group.budget = config->cpu_budget;
    daemon_target_set_take_over(&service->targets, &targets, config);
    SWAP(service->config, change->config);
    return 0;
}

static void announce(const struct daemon_service *service, const char *verb)
{
    const size_t count = service->targets.count;

    daemon_log(DAEMON_LOG_INFO, "%s: %zu target%s in %s", verb, count, count == 1 ? "" : "s",
               service->path);
}

int daemon_service_open(struct daemon_service *service, struct daemon_config *config,
                        struct mr_error *error)
{
    MR_CLEANUP(close_change) struct change change = {0};

    SWAP(change.config, *config);

    int result = open_archive(&change);
    if (result == 0)
        result = apply(service, &change);
    if (result < 0)
        return mr_error_set(error, result, "%s", change.error.message);
    announce(service, "ready");
    daemon_notify_ready();
    return 0;
}

static void load(void *context)
{
    struct change *change = context;

    change->result = daemon_config_load(&change->config, change->path, &change->error);
    if (change->result == 0)
        change->result = open_archive(change);
}

static void retire(void *change)
{
    close_change(change);
}

static void free_change(void *change)
{
    close_change(change);
    free(change);
}

static void end_reload(struct daemon_service *service, const char *failure)
{
    daemon_meters_note_reload(service->shared.meters, !failure);
    if (failure)
        daemon_log(DAEMON_LOG_ERROR, "not reloaded, and the old config stays in force: %s",
                   failure);
    else
        announce(service, "reloaded");
    daemon_notify_ready();
}

void daemon_service_reload(struct daemon_service *service)
{
    service->reload_wanted = service->loading.worker || service->retiring.worker;
    if (service->reload_wanted)
        return;
    daemon_notify_reloading();
    if (strcmp(service->path, "-") == 0) {
        end_reload(service, "it came from standard input, which cannot be read again");
        return;
    }

    struct change *change = malloc(sizeof(*change));
    if (change)
        *change =
            (struct change){.path = service->path, .old_state_dir = service->config.state_dir};

    const int result =
        daemon_async_start(&service->loading, (struct mr_job){load, free_change, change},
                           service->shared.epoll_fd, NULL);
    if (result < 0)
        end_reload(service, strerror(-result));
}

static void finish_loading(struct daemon_service *service)
{
    struct change *change = service->loading.context;

    if (change->result == 0)
        change->result = apply(service, change);
    end_reload(service, change->result < 0 ? change->error.message : NULL);

    /* If no thread can be had for what is left over, the loop closes it. */
    struct change *leftover =
        change->archive || change->textfile ? calloc(1, sizeof(*change)) : NULL;
    if (leftover) {
        SWAP(leftover->archive, change->archive);
        SWAP(leftover->textfile, change->textfile);
        (void)daemon_async_start(&service->retiring, (struct mr_job){retire, free_change, leftover},
                                 service->shared.epoll_fd, NULL);
    }
    daemon_async_close(&service->loading);
}

void daemon_service_collect(struct daemon_service *service)
{
    if (daemon_async_collect(&service->retiring))
        daemon_async_close(&service->retiring);
    if (daemon_async_collect(&service->loading))
        finish_loading(service);
    if (service->reload_wanted)
        daemon_service_reload(service);
}

bool daemon_service_close(struct daemon_service *service)
{
    const int64_t limit = mr_clock_now() + RETIRING_TIMEOUT;

    daemon_async_close(&service->loading);
    daemon_http_freep(&service->http);
    daemon_target_set_free(&service->targets);
    mr_watch_group_free(&service->shared.group);
    daemon_archive_freep(&service->shared.archive);
    daemon_textfile_freep(&service->textfile);
    daemon_config_free(&service->config);

    const bool retired =
        !service->retiring.worker || mr_worker_await(service->retiring.worker, limit);
    daemon_async_close(&service->retiring);
    return retired;
}
