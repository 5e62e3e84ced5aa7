/* Finds containers in the tree of cgroups. */
#include "proc/cgroup/containers.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/containers.h"
#include "base/input/names.h"
#include "proc/status.h"

#define ID_LENGTH 64
#define MATCHES_SHOWN 8

void mr_containers_free(struct mr_containers *containers)
{
    free(containers->items);
    *containers = (struct mr_containers){0};
}

/*
 * Returns the id in a component such as "ID", "docker-ID.scope" or "pod.slice:cri-containerd:ID",
 * or NULL. "libpod-conmon-ID.scope" has the monitor of a container, and not the container.
 */
static const char *id_in(const char *component, size_t length)
{
    static const char scope[] = ".scope", monitor[] = "conmon-";

    if (length > strlen(scope) &&
        !strncmp(component + length - strlen(scope), scope, strlen(scope)))
        length -= strlen(scope);
    if (length < ID_LENGTH || memmem(component, length, monitor, strlen(monitor)))
        return NULL;

    const char *id = component + length - ID_LENGTH;
    const bool stands_apart = id == component || id[-1] == '-' || id[-1] == ':';

    return stands_apart && strspn(id, "0123456789abcdef") == ID_LENGTH ? id : NULL;
}

bool mr_container_in_path(struct mr_cgroup_name *name)
{
    for (char *at = name->path; *at;) {
        at += strspn(at, "/");

        const size_t length = strcspn(at, "/");
        const char *id = id_in(at, length);

        at += length;
        if (id) {
            snprintf(name->id, sizeof(name->id), "%.*s", ID_LENGTH, id);
            *at = '\0';
            return true;
        }
    }
    return false;
}

static int add_if_container(void *context, int fd, const char *path)
{
    struct mr_containers *containers = context;
    struct mr_cgroup_name name = {.is_target = true};

    (void)fd;
    if ((size_t)snprintf(name.path, sizeof(name.path), "%s", path) >= sizeof(name.path))
        return 1;
    if (!mr_container_in_path(&name))
        return 0;
    if (MR_APPEND(containers, name) < 0)
        return -ENOMEM;
    return 1;
}

/* A group that we may not enter is another user's. */
int mr_containers_list(struct mr_containers *containers)
{
    containers->count = 0;

    const int result = mr_cgroup_each(mr_cgroup_root(), add_if_container, containers);

    return result == -EACCES ? 0 : result;
}

int mr_container_open(struct mr_cgroup *cgroup, const struct mr_cgroup_name *name,
                      struct mr_error *error)
{
    char folder[sizeof(cgroup->folder)];

    snprintf(folder, sizeof(folder), "%s%s", mr_cgroup_root(), name->path);

    const int result = mr_cgroup_find(cgroup, folder, error);

    cgroup->name = *name;
    return result;
}

/* The kubelet leaves no file for a sandbox, so one that has no name is known by its program. */
bool mr_container_is_sandbox(const struct mr_cgroup_name *name)
{
    MR_CLEANUP(mr_pids_free) struct mr_pids pids = {0};
    struct mr_cgroup cgroup;
    struct mr_status status;

    if (name->pod[0] || name->container[0])
        return !name->container[0] || (name->pod[0] && strcmp(name->container, "POD") == 0);
    return mr_container_open(&cgroup, name, NULL) == 0 && mr_cgroup_members(&cgroup, &pids) == 0 &&
           pids.count == 1 && mr_status_peek(pids.items[0], &status) == 0 &&
           strcmp(status.name, "pause") == 0;
}

void mr_container_identify(struct mr_cgroup *cgroup)
{
    struct mr_cgroup_name name = cgroup->name;

    if (!mr_container_in_path(&name))
        return;
    mr_container_read_names(&name);
    memcpy(name.path, cgroup->name.path, sizeof(name.path));
    cgroup->name = name;
}

enum match {
    NO_MATCH,
    BY_ID,
    BY_POD,
    BY_NAME, /* a name such as "db" wins over an id that starts with it */
};

static enum match match(const struct mr_cgroup_name *name, const char *typed)
{
    const struct mr_cgroup_title title = mr_cgroup_title(name);
    const size_t length = strlen(typed);

    if (strcmp(title.text, typed) == 0 || strcmp(name->container, typed) == 0)
        return BY_NAME;
    if (name->pod[0] && length == strlen(name->pod_namespace) + 1 + strlen(name->pod) &&
        strncmp(title.text, typed, length) == 0)
        return BY_POD;
    return mr_text_starts_with(name->id, typed) ? BY_ID : NO_MATCH;
}

/* Where a runtime has not removed it yet, a container that has ended still has its cgroup. */
static bool has_processes(const struct mr_cgroup_name *name)
{
    MR_CLEANUP(mr_pids_free) struct mr_pids pids = {0};
    struct mr_cgroup cgroup;

    return mr_container_open(&cgroup, name, NULL) < 0 || mr_cgroup_members(&cgroup, &pids) != 0 ||
           pids.count > 0;
}

/* Moves the best matches to the front. Returns how many there are. */
static size_t rank_matches(struct mr_containers *all, const char *typed)
{
    size_t count = 0;
    int best = 0;

    MR_FOR_EACH(name, all) {
        mr_container_read_names(name);

        const enum match how = match(name, typed);

        if (how == NO_MATCH || (how != BY_ID && mr_container_is_sandbox(name)))
            continue;

        const int rank = (int)how + (has_processes(name) ? BY_NAME : 0);
        const struct mr_cgroup_name moved = *name;

        if (rank < best)
            continue;
        count = rank > best ? 0 : count;
        best = rank;
        *name = all->items[count];
        all->items[count++] = moved;
    }
    return count;
}

static int refuse(const struct mr_containers *all, size_t matches, const char *typed,
                  struct mr_error *error)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer list = {0};
    const size_t count = matches ?: all->count;

    if (count == 0)
        return mr_error_set(error, -ESRCH,
                            "there is no container '%s': %s has none. Inside a container, give "
                            "--cgroup / for that container, or --pid for a neighbour's process",
                            typed, mr_cgroup_root());
    for (size_t i = 0; i < MR_MIN(count, MATCHES_SHOWN); i++) {
        const struct mr_cgroup_title title = mr_cgroup_title(&all->items[i]);

        mr_buffer_printf(&list, "\n  %.12s  %.*s", all->items[i].id,
                         (int)MR_MIN(strcspn(title.text, "\n"), 80), title.text);
    }
    if (count > MATCHES_SHOWN)
        mr_buffer_printf(&list, "\n  and %zu more", count - MATCHES_SHOWN);
    if (matches > 0)
        return mr_error_set(error, -ENOTUNIQ, "%zu containers match '%.80s'; pick one by its id:%s",
                            matches, typed, mr_buffer_text(&list));
    return mr_error_set(error, -ESRCH, "there is no container '%.80s'%s. These are here:%s", typed,
                        geteuid() == 0 ? "" : ", or only root may read its name",
                        mr_buffer_text(&list));
}

int mr_container_find(struct mr_cgroup *cgroup, const char *typed, struct mr_error *error)
{
    MR_CLEANUP(mr_containers_free) struct mr_containers all = {0};
    const int result = mr_containers_list(&all);

    if (result < 0 && result != -ENOENT)
        return mr_error_set_errno(error, result, "cannot search %s for containers",
                                  mr_cgroup_root());

    const size_t count = rank_matches(&all, typed);

    if (count == 0 || (count > 1 && match(all.items, typed) != BY_POD))
        return refuse(&all, count, typed, error);

    struct mr_cgroup_name name = all.items[0];

    if (count > 1) {
        *strrchr(name.path, '/') = '\0';
        name.id[0] = name.container[0] = '\0';
    }
    return mr_container_open(cgroup, &name, error);
}
