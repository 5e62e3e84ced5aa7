#include "daemon/target_set.h"

#include <errno.h>
#include <string.h>

#include "base/array.h"

struct search {
    struct daemon_finder *finder;
    const struct daemon_found *found;
};

static void run_search(void *context)
{
    struct search *search = context;

    search->found = daemon_finder_scan(search->finder);
}

static void free_search(void *context)
{
    daemon_finder_freep(&((struct search *)context)->finder);
    free(context);
}

static int start_search(struct daemon_target_set *targets, const struct daemon_config *config,
                        int epoll_fd)
{
    struct search *search = calloc(1, sizeof(*search));

    if (search && daemon_finder_new(&search->finder, config) < 0)
        mr_freep(&search);
    return daemon_async_start(&targets->search, (struct mr_job){run_search, free_search, search},
                              epoll_fd, NULL);
}

static struct daemon_target **find(const struct daemon_target_set *targets, const char *name)
{
    MR_FOR_EACH(target, targets)
        if (*target && strcmp(daemon_target_name(*target), name) == 0)
            return target;
    return NULL;
}

int daemon_target_set_prepare(struct daemon_target_set *next,
                              const struct daemon_target_set *current,
                              const struct daemon_config *config, struct daemon_shared *shared)
{
    *next = (struct daemon_target_set){.next_search = INT64_MAX};
    if (config->targets.count == 0)
        return 0;
    next->items = calloc(config->targets.count, sizeof(struct daemon_target *));
    if (!next->items)
        return -ENOMEM;
    next->count = config->targets.count;

    for (size_t i = 0; i < next->count; i++) {
        const struct daemon_target_config *wanted = &config->targets.items[i];
        const int result =
            find(current, wanted->name) ? 0 : daemon_target_new(&next->items[i], wanted, shared);

        if (result < 0)
            return result;
    }
    return start_search(next, config, shared->epoll_fd);
}

void daemon_target_set_take_over(struct daemon_target_set *current, struct daemon_target_set *next,
                                 const struct daemon_config *config)
{
    for (size_t i = 0; i < next->count; i++) {
        struct daemon_target **kept = find(current, config->targets.items[i].name);

        if (!kept)
            continue;
        next->items[i] = *kept;
        *kept = NULL;
        daemon_target_configure(next->items[i], &config->targets.items[i]);
    }
    daemon_target_set_free(current);
    *current = *next;
    *next = (struct daemon_target_set){0};
}

void daemon_target_set_free(struct daemon_target_set *targets)
{
    daemon_async_close(&targets->search);
    MR_FOR_EACH(target, targets)
        daemon_target_freep(target);
    free(targets->items);
    *targets = (struct daemon_target_set){0};
}

void daemon_target_set_collect(struct daemon_target_set *targets)
{
    if (!daemon_async_collect(&targets->search))
        return;

    const struct search *search = targets->search.context;
    const int64_t now = mr_clock_now();

    for (size_t i = 0; i < targets->count; i++)
        daemon_target_offer(targets->items[i], &search->found[i]);
    /* On a beat, when the watches wake too. */
    targets->next_search = now - now % MR_WATCH_GROUP_BEAT + DAEMON_FINDER_PERIOD;
}

int64_t daemon_target_set_tick(struct daemon_target_set *targets, int64_t now)
{
    if (now >= targets->next_search) {
        targets->next_search = INT64_MAX;
        mr_worker_start(targets->search.worker);
    }

    int64_t deadline = targets->next_search;

    MR_FOR_EACH(target, targets) {
        if (now >= daemon_target_deadline(*target))
            daemon_target_tick(*target);

        const int64_t next = daemon_target_deadline(*target);
        deadline = MR_MIN(deadline, next);
    }
    return deadline;
}
