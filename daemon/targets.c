#include "daemon/targets.h"

#include <errno.h>
#include <string.h>

#include "base/containers.h"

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

void daemon_targets_free(struct daemon_targets *targets)
{
    mr_worker_freep(&targets->search);
    MR_FOR_EACH(target, targets)
        daemon_target_freep(target);
    free(targets->items);
    *targets = (struct daemon_targets){0};
}

static struct daemon_target **find_target(const struct daemon_targets *targets, const char *name)
{
    MR_FOR_EACH(target, targets)
        if (*target && strcmp(daemon_target_name(*target), name) == 0)
            return target;
    return NULL;
}

int daemon_targets_prepare(struct daemon_targets *next, const struct daemon_targets *running,
                           const struct daemon_config *config, struct daemon_shared *shared)
{
    *next = (struct daemon_targets){.next_search = INT64_MAX};
    if (config->targets.count == 0)
        return 0;
    next->items = calloc(config->targets.count, sizeof(struct daemon_target *));
    if (!next->items)
        return -ENOMEM;
    next->count = config->targets.count;

    for (size_t i = 0; i < next->count; i++) {
        const struct daemon_target_config *wanted = &config->targets.items[i];
        const int result = find_target(running, wanted->name)
                               ? 0
                               : daemon_target_new(&next->items[i], wanted, NULL, shared);
        if (result < 0)
            return result;
    }

    struct search *search = calloc(1, sizeof(*search));
    if (search && daemon_finder_new(&search->finder, config) < 0)
        mr_freep(&search);
    mr_scanner_update(&shared->group.scanner);
    if (search)
        daemon_finder_prepare(search->finder, &shared->group.scanner);
    return daemon_start_job(&next->search, (struct mr_job){run_search, free_search, search}, shared,
                            NULL);
}

void daemon_targets_replace(struct daemon_targets *running, struct daemon_targets *next,
                            const struct daemon_config *config)
{
    for (size_t i = 0; i < next->count; i++) {
        struct daemon_target **kept = find_target(running, config->targets.items[i].name);

        if (!kept)
            continue;
        MR_SWAP_VALUES(next->items[i], *kept);
        daemon_target_configure(next->items[i], &config->targets.items[i]);
    }
    MR_SWAP_VALUES(*running, *next);
}

void daemon_targets_collect(struct daemon_targets *targets)
{
    if (!targets->search || !mr_worker_collect(targets->search))
        return;

    const struct search *search = mr_worker_context(targets->search);
    const int64_t now = mr_clock_now();

    for (size_t i = 0; i < targets->count; i++)
        daemon_target_offer(targets->items[i], &search->found[i]);
    /* The next search starts with a period of the group, when the watches wake too. */
    targets->next_search = now - now % MR_GROUP_PERIOD + DAEMON_FINDER_PERIOD;
}

int64_t daemon_targets_tick(struct daemon_targets *targets, const struct mr_scanner *scanner,
                            int64_t now)
{
    if (now >= targets->next_search) {
        const struct search *search = mr_worker_context(targets->search);

        daemon_finder_prepare(search->finder, scanner);
        targets->next_search = INT64_MAX;
        mr_worker_start(targets->search);
    }

    int64_t deadline = targets->next_search;

    MR_FOR_EACH(target, targets) {
        const int64_t next = daemon_target_tick_if_due(*target, now);

        deadline = MR_MIN(deadline, next);
    }
    return deadline;
}
