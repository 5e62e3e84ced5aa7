#include "daemon/containers.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/containers.h"
#include "daemon/log.h"
#include "proc/cgroup/containers.h"

/* A runtime may write a container's names after making its cgroup, so they get this many tries. */
#define NAMING_TRIES 2

/* A container that was killed stays this long, so that Prometheus sees its count of kills. */
#define KILLED_STAYS (300 * MR_SECOND)

#define HASH_DIGITS 8

struct daemon_container {
    char name[DAEMON_NAME_MAX + 1];
    uint64_t title_hash;
    char id[sizeof(((struct mr_cgroup_name *)NULL)->id)]; /* of its latest run */
    struct daemon_target *target;
};

/* The search runs on a worker, since the runtimes' files may be on any file system. */

struct known {
    struct mr_cgroup_name name;
    unsigned tries_left;
    bool is_sandbox;
};

struct known_list {
    struct known *items;
    size_t count, capacity;
};

struct search {
    struct known_list known;
    int result;
};

static struct known learn(const struct known_list *earlier, const struct mr_cgroup_name *listed)
{
    struct known known = {*listed, NAMING_TRIES, false};

    MR_FOR_EACH(same, earlier)
        if (strcmp(same->name.id, listed->id) == 0 && strcmp(same->name.path, listed->path) == 0)
            known = *same;
    if (known.tries_left > 0) {
        known.tries_left = mr_container_read_names(&known.name) ? 0 : known.tries_left - 1;
        known.is_sandbox = mr_container_is_sandbox(&known.name);
    }
    return known;
}

static void run_search(void *context)
{
    MR_CLEANUP(mr_containers_free) struct mr_containers listed = {0};
    struct search *search = context;
    struct known_list now = {0};

    search->result = mr_containers_list(&listed);
    if (!MR_RESERVE(&now, listed.count)) {
        search->result = -ENOMEM;
        return;
    }
    MR_FOR_EACH(name, &listed)
        now.items[now.count++] = learn(&search->known, name);
    free(search->known.items);
    search->known = now;
}

static void free_search(void *context)
{
    free(((struct search *)context)->known.items);
    free(context);
}

/* The targets */

static bool is_configured(const struct daemon_config *config, const char *name)
{
    MR_FOR_EACH(target, &config->targets)
        if (strcmp(target->name, name) == 0)
            return true;
    return false;
}

static bool is_taken(const struct daemon_containers *containers, const struct daemon_config *config,
                     const char *name)
{
    MR_FOR_EACH(container, containers)
        if (strcmp((*container)->name, name) == 0)
            return true;
    return is_configured(config, name);
}

/* Makes "shop_api-7d4b9_app" of "shop/api-7d4b9/app". Returns false if that is too long. */
static bool make_plain(char name[DAEMON_NAME_MAX + 1], const char *title)
{
    const bool fits = snprintf(name, DAEMON_NAME_MAX + 1, "%s", title) <= DAEMON_NAME_MAX;

    for (char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && (at == name || !strchr(".@-", *at)))
            *at = at == name ? '0' : '_';
    return fits;
}

static void append_hash(char name[DAEMON_NAME_MAX + 1], uint64_t hash)
{
    snprintf(name + strnlen(name, DAEMON_NAME_MAX - HASH_DIGITS - 1), HASH_DIGITS + 2,
             "@%0*" PRIx32, HASH_DIGITS, (uint32_t)hash);
}

static uint64_t hash_of(const char *text)
{
    return mr_index_hash(text, strlen(text));
}

static int add_container(struct daemon_containers *containers, const struct mr_cgroup_name *name,
                         const struct daemon_config *config, struct daemon_shared *shared)
{
    const struct mr_cgroup_title title = mr_cgroup_title(name);
    MR_CLEANUP(mr_freep) struct daemon_container *made = calloc(1, sizeof(*made));

    if (containers->count == DAEMON_TARGETS_MAX)
        return -E2BIG;
    if (!made || !MR_RESERVE(containers, containers->count + 1))
        return -ENOMEM;
    made->title_hash = hash_of(title.text);
    if (!make_plain(made->name, title.text))
        append_hash(made->name, made->title_hash);
    if (is_taken(containers, config, made->name))
        append_hash(made->name, hash_of(name->path));
    if (is_taken(containers, config, made->name))
        return -EEXIST;

    const struct daemon_target_config settings = daemon_config_of_container(config, made->name);
    const int result = daemon_target_new(&made->target, &settings, name, shared);

    if (result == 0) {
        containers->items[containers->count++] = made;
        made = NULL;
    }
    return result;
}

/* Returns the target that follows this container, or else one of its name that is free; or NULL. */
static struct daemon_container *find_container(const struct daemon_containers *containers,
                                               const struct mr_cgroup_name *name)
{
    const uint64_t hash = hash_of(mr_cgroup_title(name).text);
    struct daemon_container *idle = NULL;

    MR_FOR_EACH(container, containers) {
        if ((*container)->title_hash != hash)
            continue;
        if (strcmp((*container)->id, name->id) == 0)
            return *container;
        if (!idle && !daemon_target_is_running((*container)->target))
            idle = *container;
    }
    return idle;
}

/* A container whose processes are all in another pid namespace still has the cgroup's figures. */
static int follow(struct daemon_containers *containers, const struct mr_cgroup_name *name,
                  const struct daemon_config *config, struct daemon_shared *shared)
{
    MR_CLEANUP(mr_pids_free) struct mr_pids pids = {0};
    struct daemon_container *container = find_container(containers, name);
    struct mr_cgroup cgroup;

    if (container && daemon_target_is_running(container->target))
        return 0;

    const int foreign = mr_container_open(&cgroup, name, NULL) ?: mr_cgroup_members(&cgroup, &pids);
    pid_t first = pids.count > 0 ? pids.items[0] : 0;

    if (foreign < 0)
        return foreign == -ENOENT ? 0 : foreign;
    if (foreign == 0 && pids.count == (size_t)mr_pids_has(&pids, getpid()))
        return 0;

    const int result = container ? 0 : add_container(containers, name, config, shared);

    if (result < 0)
        return result;
    container = container ?: containers->items[containers->count - 1];
    memcpy(container->id, name->id, sizeof(container->id));
    daemon_target_offer(container->target,
                        &(struct daemon_found){.items = &first, .count = 1, .cgroup = &cgroup});
    return 0;
}

static void forget(struct daemon_containers *containers, size_t index)
{
    struct daemon_container *container = containers->items[index];

    daemon_target_freep(&container->target);
    free(container);
    containers->items[index] = containers->items[--containers->count];
}

static void forget_ended(struct daemon_containers *containers, int64_t now)
{
    for (size_t i = containers->count; i-- > 0;) {
        const struct daemon_target *target = containers->items[i]->target;
        const int64_t killed_at = daemon_target_killed_at(target);

        if (!daemon_target_is_running(target) && (!killed_at || now - killed_at > KILLED_STAYS))
            forget(containers, i);
    }
}

static void log_failure(struct daemon_containers *containers, int failure)
{
    const char *cause = strerror(-failure);

    if (failure == -E2BIG)
        cause = "there are more than 1,024 containers, or more than 4,096 cgroups";
    else if (failure == -EMEDIUMTYPE)
        cause = "the memory controller is off for a container's cgroup";
    if (failure < 0 && failure != containers->logged_failure)
        daemon_log(DAEMON_LOG_ERROR, "cannot follow every container in %s: %s", mr_cgroup_root(),
                   cause);
    containers->logged_failure = failure;
}

void daemon_containers_collect(struct daemon_containers *containers,
                               const struct daemon_config *config, struct daemon_shared *shared)
{
    if (!containers->search || !mr_worker_collect(containers->search))
        return;

    const struct search *search = mr_worker_context(containers->search);
    const int64_t now = mr_clock_now();
    int failure = search->result;

    /* A reload that failed has left its search behind. */
    if (!config->containers) {
        daemon_containers_free(containers);
        return;
    }
    MR_FOR_EACH(known, &search->known)
        if (known->tries_left == 0 && !known->is_sandbox)
            failure = follow(containers, &known->name, config, shared) ?: failure;
    forget_ended(containers, now);
    log_failure(containers, failure);
    containers->next_search = now - now % MR_GROUP_PERIOD + DAEMON_FINDER_PERIOD;
}

int daemon_containers_prepare(struct daemon_containers *containers,
                              const struct daemon_shared *shared)
{
    if (containers->search)
        return 0;

    const struct mr_job job = {run_search, free_search, calloc(1, sizeof(struct search))};

    containers->next_search = INT64_MAX;
    return daemon_start_job(&containers->search, job, shared, NULL);
}

/* A container whose name a section has taken comes back under another at the next search. */
void daemon_containers_configure(struct daemon_containers *containers,
                                 const struct daemon_config *config)
{
    if (!config->containers)
        daemon_containers_free(containers);
    for (size_t i = containers->count; i-- > 0;) {
        const struct daemon_container *container = containers->items[i];
        const struct daemon_target_config settings =
            daemon_config_of_container(config, container->name);

        if (is_configured(config, container->name))
            forget(containers, i);
        else
            daemon_target_configure(container->target, &settings);
    }
}

int64_t daemon_containers_tick(struct daemon_containers *containers, int64_t now)
{
    if (!containers->search)
        return INT64_MAX;
    if (now >= containers->next_search) {
        containers->next_search = INT64_MAX;
        mr_worker_start(containers->search);
    }

    int64_t deadline = containers->next_search;

    MR_FOR_EACH(container, containers) {
        const int64_t next = daemon_target_tick_if_due((*container)->target, now);

        deadline = MR_MIN(deadline, next);
    }
    return deadline;
}

void daemon_containers_free(struct daemon_containers *containers)
{
    mr_worker_freep(&containers->search);
    while (containers->count > 0)
        forget(containers, containers->count - 1);
    free((void *)containers->items);
    *containers = (struct daemon_containers){0};
}
