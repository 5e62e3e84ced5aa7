#include "watch/host.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>

#include "analyze/curve/processes.h"
#include "base/containers.h"
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "proc/cgroup/containers.h"
#include "watch/watch.h"

#define ROWS_MAX 4096
#define EVENTS_MAX 64

/* A first walk does not wait for the CPU budget, so rows begin a few at a time. */
#define FIRST_WALKS_MAX 2
#define FIRST_WALK_TIMEOUT (2 * MR_SECOND)

/* Growth is taken over one to two of these. */
#define GROWTH_PERIOD (30 * MR_SECOND)

struct level {
    int64_t time;
    uint64_t rss;
};

struct row {
    struct mr_host_row shown;
    char key[sizeof(((struct mr_cgroup_name *)NULL)->path)]; /* a cgroup's path, or a name */
    struct mr_watch *watch;
    int64_t started_at; /* 0 while it waits for its turn */
    bool is_walked, has_levels;
    struct mr_tree_sum sum;
    struct level older, newer;
};

struct mr_host {
    struct row **items;
    size_t count, capacity;
    struct mr_sampling sampling;
    struct mr_watch_group group;
    struct mr_scan_position scanned;
    int epoll_fd;
    int failure; /* why a process could not be watched, or 0 */
    bool is_walked;
};

/* The first walk corrects RSS, so the growth counts from there. */
static void add_light(struct row *row, int64_t time)
{
    const struct level now = {time, mr_running_sum_bytes(row->sum.rss)};

    row->shown.rss = now.rss;
    if (!row->is_walked || now.rss == MR_ABSENT)
        return;
    if (!row->has_levels || time - row->newer.time >= GROWTH_PERIOD) {
        row->older = row->has_levels ? row->newer : now;
        row->newer = now;
    }
    row->has_levels = true;
    if (time - row->older.time >= MR_GROUP_PERIOD / 2)
        row->shown.growth =
            ((double)now.rss - (double)row->older.rss) / mr_clock_seconds(time - row->older.time);
}

static void add_heavy(struct row *row, const struct mr_heavy *heavy)
{
    const double whole = (double)heavy->metrics[MR_RSS];
    const bool is_covered = (double)heavy->unreadable <= (1 - MR_COVERAGE_MIN) * whole;
    struct mr_host_row *shown = &row->shown;

    row->is_walked = true;
    shown->pss = is_covered ? heavy->metrics[MR_PSS] : MR_ABSENT;
    shown->classified = heavy->classified && shown->pss != MR_ABSENT;
    if (!heavy->estimated)
        shown->runtime = heavy->runtime;
    if (shown->classified)
        shown->walked = mr_walked_pss_of(heavy->categories, heavy->copied, heavy->metrics);
    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        shown->categories[i] = heavy->categories[i].pss;
}

static int take_event(void *context, const struct mr_event *event)
{
    struct row *row = context;
    struct mr_host_row *shown = &row->shown;

    if (mr_tree_sum_take(&row->sum, event) < 0)
        return -ENOMEM;
    shown->processes = row->sum.joined;
    if (event->kind == MR_EVENT_START && shown->kind == MR_HOST_ROW_PROGRAM)
        shown->cgroup = event->start->cgroup;
    else if (event->kind == MR_EVENT_LIGHT)
        add_light(row, event->time);
    else if (event->kind == MR_EVENT_HEAVY)
        add_heavy(row, event->heavy);
    else if (event->kind == MR_EVENT_CGROUP)
        shown->charges = *event->cgroup;

    /* A script may execute the program that it is there for. */
    if (event->kind == MR_EVENT_JOIN && shown->kind == MR_HOST_ROW_PROGRAM &&
        shown->processes == 1) {
        snprintf(shown->name.text, sizeof(shown->name.text), "%s", event->join.name);
        snprintf(row->key, sizeof(row->key), "%s", event->join.name);
    }
    return 0;
}

static void free_rowp(struct row **row)
{
    if (!*row)
        return;
    mr_watch_freep(&(*row)->watch);
    mr_tree_sum_free(&(*row)->sum);
    mr_freep((void *)row);
}

/* Cuts the path after its last service. user@UID.service only holds a user's other units. */
static bool cut_at_service(char *path)
{
    for (char *slash; (slash = strrchr(path, '/')); *slash = '\0')
        if (mr_text_ends_with(slash, ".service"))
            return !mr_text_starts_with(slash, "/user@");
    return false;
}

static enum mr_host_row_kind find_owner(pid_t pid, struct mr_cgroup_name *cgroup)
{
    *cgroup = (struct mr_cgroup_name){.is_target = true};
    if (mr_cgroup_path_of(pid, cgroup->path, sizeof(cgroup->path)) < 0)
        return MR_HOST_ROW_PROGRAM;
    if (mr_container_in_path(cgroup))
        return MR_HOST_ROW_CONTAINER;
    return cut_at_service(cgroup->path) ? MR_HOST_ROW_SERVICE : MR_HOST_ROW_PROGRAM;
}

static int add_row(struct mr_host *host, pid_t pid, enum mr_host_row_kind kind, const char *key,
                   struct mr_cgroup_name *name)
{
    MR_CLEANUP(free_rowp) struct row *row = calloc(1, sizeof(*row));
    struct mr_cgroup cgroup;

    if (!row || host->count == ROWS_MAX || !MR_RESERVE(host, host->count + 1))
        return host->count == ROWS_MAX ? -E2BIG : -ENOMEM;
    if (kind == MR_HOST_ROW_CONTAINER)
        mr_container_read_names(name);
    row->shown = (struct mr_host_row){.kind = kind,
                                      .name = mr_cgroup_title(name),
                                      .rss = MR_ABSENT,
                                      .pss = MR_ABSENT,
                                      .growth = NAN,
                                      .cgroup = *name,
                                      .charges = mr_cgroup_sample_absent()};
    snprintf(row->key, sizeof(row->key), "%s", key);
    if (kind != MR_HOST_ROW_CONTAINER)
        snprintf(row->shown.name.text, sizeof(row->shown.name.text), "%s",
                 kind == MR_HOST_ROW_SERVICE ? mr_text_base_name(key) : key);

    const bool has_cgroup =
        kind != MR_HOST_ROW_PROGRAM && mr_container_open(&cgroup, name, NULL) == 0;
    const struct mr_watch_options options = {
        .pid = pid,
        .cgroup = has_cgroup ? &cgroup : NULL,
        .sampling = host->sampling,
        .group = &host->group,
        .sink = {take_event, row},
    };
    const int result = mr_watch_new(&row->watch, &options, NULL);

    if (result == 0) {
        host->items[host->count++] = row;
        row = NULL;
    }
    return result;
}

/* A process stays in the row that it was first put in. */
static int add_process(struct mr_host *host, pid_t pid)
{
    struct mr_cgroup_name cgroup;
    struct mr_status status;

    MR_FOR_EACH(row, host)
        if (mr_watch_has_member((*row)->watch, pid))
            return 0;
    if (pid == getpid() || mr_status_peek(pid, &status) < 0)
        return 0;

    const enum mr_host_row_kind kind = find_owner(pid, &cgroup);
    const char *key = kind == MR_HOST_ROW_PROGRAM ? status.name : cgroup.path;

    MR_FOR_EACH(row, host)
        if ((*row)->shown.kind == kind && strcmp((*row)->key, key) == 0)
            return mr_watch_adopt((*row)->watch, pid, NULL);
    return add_row(host, pid, kind, key, &cgroup);
}

static void add_new_processes(struct mr_host *host)
{
    const struct mr_scanner *scanner = &host->group.scanner;

    for (size_t i = mr_scanner_take_new(scanner, &host->scanned); i < scanner->list.count; i++) {
        const int result = add_process(host, scanner->list.items[i].pid);

        if (result < 0 && result != -ESRCH && result != -EINVAL)
            host->failure = result;
    }
}

/* Returns when the row is to be ticked again. `walking` counts the first walks under way. */
static int64_t tick_row(struct mr_host *host, struct row *row, int64_t now, unsigned *walking)
{
    if (!row->started_at && *walking < FIRST_WALKS_MAX) {
        row->started_at = now;
        host->failure =
            mr_io_epoll_add(host->epoll_fd, mr_watch_fd(row->watch), row) ?: host->failure;
        (void)mr_watch_start(row->watch);
        mr_watch_tick(row->watch);
    }
    if (!row->started_at)
        return INT64_MAX;
    if (now >= mr_watch_deadline(row->watch))
        mr_watch_tick(row->watch);
    *walking += !row->is_walked && now - row->started_at < FIRST_WALK_TIMEOUT &&
                !mr_watch_is_empty(row->watch);
    return mr_watch_deadline(row->watch);
}

int mr_host_turn(struct mr_host *host, int64_t limit)
{
    struct epoll_event events[EVENTS_MAX];
    const int64_t now = mr_clock_now();
    unsigned walking = 0;
    size_t kept = 0;

    mr_watch_group_tick(&host->group, now);
    add_new_processes(host);
    limit = MR_MIN(limit, now + MR_GROUP_PERIOD);
    MR_FOR_EACH(row, host) {
        const int64_t deadline = tick_row(host, *row, now, &walking);

        limit = MR_MIN(limit, deadline);
        if (mr_watch_is_empty((*row)->watch))
            free_rowp(row);
        else
            host->items[kept++] = *row;
    }
    host->count = kept;
    if (walking == 0 && !host->is_walked) {
        host->is_walked = true;
        return host->group.scanner.failure;
    }

    const int count = epoll_wait(host->epoll_fd, events, EVENTS_MAX, mr_clock_poll_timeout(limit));

    for (int i = 0; i < count; i++)
        mr_watch_tick(((struct row *)events[i].data.ptr)->watch);
    return count < 0 && errno != EINTR ? -errno : 0;
}

bool mr_host_is_walked(const struct mr_host *host)
{
    return host->is_walked;
}

static int largest_first(const void *left, const void *right)
{
    const struct mr_host_row *a = left, *b = right;
    const uint64_t first = a->pss == MR_ABSENT ? a->rss : a->pss;
    const uint64_t second = b->pss == MR_ABSENT ? b->rss : b->pss;

    return (first < second) - (first > second) ?: strcmp(a->name.text, b->name.text);
}

int mr_host_read(const struct mr_host *host, struct mr_host_table *table)
{
    size_t unread = 0;

    mr_host_table_free(table);
    if (!MR_RESERVE(table, host->count + 1))
        return -ENOMEM;
    MR_FOR_EACH(row, host) {
        if ((*row)->shown.rss == MR_ABSENT || (*row)->shown.processes == 0)
            continue;
        table->items[table->count++] = (*row)->shown;
        unread += (*row)->shown.pss == MR_ABSENT;
    }
    qsort(table->items, table->count, sizeof(*table->items), largest_first);
    if (unread > 0)
        mr_warnings_add(&table->warnings, "not_permitted",
                        "%zu of %zu rows have only their RSS, as their pages could not be "
                        "examined%s",
                        unread, table->count, geteuid() == 0 ? "" : "; run this as root");
    if (host->failure)
        mr_warnings_add(&table->warnings, "incomplete_tree", "some processes are left out: %s",
                        host->failure == -E2BIG ? "there are more than 4,096 rows"
                                                : strerror(-host->failure));
    return 0;
}

int mr_host_new(struct mr_host **host, const struct mr_sampling *sampling)
{
    struct mr_host *made = *host = calloc(1, sizeof(*made));

    if (!made)
        return -ENOMEM;
    made->sampling = *sampling;
    made->sampling.children = false;
    made->group.budget = sampling->cpu_budget;
    made->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    return made->epoll_fd < 0 ? -errno : 0;
}

void mr_host_freep(struct mr_host **host)
{
    if (!*host)
        return;
    MR_FOR_EACH(row, *host)
        free_rowp(row);
    free((void *)(*host)->items);
    mr_watch_group_free(&(*host)->group);
    mr_closep(&(*host)->epoll_fd);
    mr_freep((void *)host);
}
