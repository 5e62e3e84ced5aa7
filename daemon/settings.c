#include "settings.h"

#include <errno.h>
#include <string.h>

#include "log.h"
#include "notify.h"

#define TEXTFILE_PERIOD (5 * MR_SECOND)
#define RETIRING_PATIENCE (6 * MR_SECOND) /* longer than an archive takes to close */

/* A config on its way in. Once it is in force, this holds what it has replaced. */
struct change {
    const char *path, *old_state_dir;
    struct daemon_config config;
    struct daemon_archive *archive;   /* only if state_dir differs */
    struct daemon_textfile *textfile; /* only if that differs */
    int result;
    struct mr_error error;
};

static bool same_path(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static void close_change(struct change *change)
{
    daemon_textfile_freep(&change->textfile);
    daemon_archive_freep(&change->archive);
    daemon_config_free(&change->config);
}

static int open_archive(struct change *change)
{
    const struct daemon_config *config = &change->config;

    if (!config->state_dir || same_path(config->state_dir, change->old_state_dir))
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

static int move_server(struct daemon_settings *settings, struct change *change)
{
    const struct daemon_listen *old = &settings->config.listen;
    const struct daemon_listen *new = &change->config.listen;
    struct daemon_meters *meters = settings->commons.meters;
    struct daemon_http *http = NULL;
    struct mr_error error;

    if (settings->http && daemon_listen_equal(old, new))
        return 0;

    int result = listen_at(&http, new, meters, &change->error);
    /* We may be in our own way, as when 127.0.0.1 becomes 0.0.0.0 on one port. */
    if (result == -EADDRINUSE && settings->http &&
        old->address.v4.sin_port == new->address.v4.sin_port) {
        daemon_http_freep(&settings->http);
        result = listen_at(&http, new, meters, &change->error);
        if (result < 0 && listen_at(&settings->http, old, meters, &error) < 0)
            daemon_log(DAEMON_LOG_ERROR, "%s", error.message);
    }
    if (result < 0)
        return result;
    daemon_http_freep(&settings->http);
    settings->http = http;
    return 0;
}

#define SWAP(a, b)                   \
    do {                             \
        __typeof__(a) swapped = (a); \
        (a) = (b);                   \
        (b) = swapped;               \
    } while (0)

static int apply(struct daemon_settings *settings, struct change *change)
{
    MR_CLEANUP(daemon_roster_free) struct daemon_roster roster = {0};
    struct daemon_commons *commons = &settings->commons;
    const struct daemon_config *config = &change->config;
    const bool same_textfile = same_path(config->textfile, settings->config.textfile);

    int result = daemon_roster_prepare(&roster, &settings->roster, config, commons);
    if (result < 0)
        return mr_error_set_errno(&change->error, result, "cannot set up the targets");
    if (config->textfile && !same_textfile)
        result = daemon_textfile_new(&change->textfile, config->textfile, TEXTFILE_PERIOD,
                                     commons->meters, &change->error);
    if (result == 0)
        result = move_server(settings, change);
    if (result < 0)
        return result;

    /* Nothing fails from here on. */
    if (!same_textfile)
        SWAP(settings->textfile, change->textfile);
    if (!same_path(config->state_dir, settings->config.state_dir))
        SWAP(commons->archive, change->archive);
    else if (commons->archive)
        daemon_archive_set_caps(commons->archive, &config->caps);
    commons->crowd.budget = config->cpu_budget;
    daemon_roster_take_over(&settings->roster, &roster, config);
    SWAP(settings->config, change->config);
    return 0;
}

static void announce(const struct daemon_settings *settings, const char *verb)
{
    const size_t count = settings->roster.count;

    daemon_log(DAEMON_LOG_INFO, "%s: %zu target%s in %s", verb, count, count == 1 ? "" : "s",
               settings->path);
}

int daemon_settings_open(struct daemon_settings *settings, struct daemon_config *config,
                         struct mr_error *error)
{
    MR_CLEANUP(close_change) struct change change = {0};

    SWAP(change.config, *config);

    int result = open_archive(&change);
    if (result == 0)
        result = apply(settings, &change);
    if (result < 0)
        return mr_error_set(error, result, "%s", change.error.message);
    announce(settings, "ready");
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

static void end_reload(struct daemon_settings *settings, const char *failure)
{
    daemon_meters_note_reload(settings->commons.meters, !failure);
    if (failure)
        daemon_log(DAEMON_LOG_ERROR, "not reloaded, and the old config stays in force: %s",
                   failure);
    else
        announce(settings, "reloaded");
    daemon_notify_ready();
}

void daemon_settings_reload(struct daemon_settings *settings)
{
    settings->reload_wanted = settings->loading.worker || settings->retiring.worker;
    if (settings->reload_wanted)
        return;
    daemon_notify_reloading();
    if (strcmp(settings->path, "-") == 0) {
        end_reload(settings, "it came from standard input, which cannot be read again");
        return;
    }

    struct change *change = malloc(sizeof(*change));
    if (change)
        *change =
            (struct change){.path = settings->path, .old_state_dir = settings->config.state_dir};

    const int result =
        daemon_errand_start(&settings->loading, (struct mr_job){load, free_change, change},
                            settings->commons.epoll_fd, NULL);
    if (result < 0)
        end_reload(settings, strerror(-result));
}

static void finish_loading(struct daemon_settings *settings)
{
    struct change *change = settings->loading.context;

    if (change->result == 0)
        change->result = apply(settings, change);
    end_reload(settings, change->result < 0 ? change->error.message : NULL);

    /* If no thread can be had for what is left over, the loop closes it. */
    struct change *leftover =
        change->archive || change->textfile ? calloc(1, sizeof(*change)) : NULL;
    if (leftover) {
        SWAP(leftover->archive, change->archive);
        SWAP(leftover->textfile, change->textfile);
        (void)daemon_errand_start(&settings->retiring,
                                  (struct mr_job){retire, free_change, leftover},
                                  settings->commons.epoll_fd, NULL);
    }
    daemon_errand_close(&settings->loading);
}

void daemon_settings_collect(struct daemon_settings *settings)
{
    if (daemon_errand_collect(&settings->retiring))
        daemon_errand_close(&settings->retiring);
    if (daemon_errand_collect(&settings->loading))
        finish_loading(settings);
    if (settings->reload_wanted)
        daemon_settings_reload(settings);
}

bool daemon_settings_close(struct daemon_settings *settings)
{
    const int64_t limit = mr_clock_now() + RETIRING_PATIENCE;

    daemon_errand_close(&settings->loading);
    daemon_http_freep(&settings->http);
    daemon_roster_free(&settings->roster);
    mr_crowd_free(&settings->commons.crowd);
    daemon_archive_freep(&settings->commons.archive);
    daemon_textfile_freep(&settings->textfile);
    daemon_config_free(&settings->config);

    const bool retired =
        !settings->retiring.worker || mr_worker_await(settings->retiring.worker, limit);
    daemon_errand_close(&settings->retiring);
    return retired;
}
