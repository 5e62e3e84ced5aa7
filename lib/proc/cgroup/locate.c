/* Finds the folder of a cgroup, from a path or from a process. */
#include "proc/cgroup/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/vfs.h>

#include "base/io.h"
#include "base/text.h"

#define V1_MOUNT MR_CGROUP_MOUNT "/memory"

static bool has_file(const char *folder, const char *name)
{
    char path[PATH_MAX];

    return snprintf(path, sizeof(path), "%s/%s", folder, name) < PATH_MAX &&
           faccessat(AT_FDCWD, path, F_OK, AT_EACCESS) == 0;
}

const char *mr_cgroup_root(void)
{
    return has_file(V1_MOUNT, "memory.usage_in_bytes") ? V1_MOUNT : MR_CGROUP_MOUNT;
}

/* Fails with -EMEDIUMTYPE for a folder that lacks the memory controller's files. */
static int try_folder(struct mr_cgroup *cgroup, const char *root, const char *path)
{
    char *folder = cgroup->folder;
    const size_t size = sizeof(cgroup->folder);

    if ((size_t)snprintf(folder, size, "%s%s%s", root, root[0] && path[0] != '/' ? "/" : "",
                         path) >= size)
        return -ENAMETOOLONG;
    if (!has_file(folder, "."))
        return -errno;
    cgroup->is_v1 = has_file(folder, "memory.usage_in_bytes");
    return cgroup->is_v1 || has_file(folder, "memory.current") ? 0 : -EMEDIUMTYPE;
}

static int refuse_folder(const struct mr_cgroup *cgroup, struct mr_error *error)
{
    const char *folder = cgroup->folder;

    if (mr_cgroup_is_copy(cgroup))
        return mr_error_set(error, -EMEDIUMTYPE,
                            "%s is neither a cgroup nor a copy of one: it has no memory.current or "
                            "memory.usage_in_bytes",
                            folder);
    if (has_file(folder, "memory.stat"))
        return mr_error_set(error, -EMEDIUMTYPE,
                            "the kernel keeps no total for the root cgroup: name one below it, or "
                            "see them all with 'memrecorder top'");
    return mr_error_set(error, -EMEDIUMTYPE,
                        "the memory controller is off for %s: write +memory to its parent's "
                        "cgroup.subtree_control, or set MemoryAccounting=yes",
                        folder);
}

int mr_cgroup_find(struct mr_cgroup *cgroup, const char *typed, struct mr_error *error)
{
    *cgroup = (struct mr_cgroup){.name.is_target = true};
    snprintf(cgroup->name.path, sizeof(cgroup->name.path), "%s", typed);

    const int as_folder = try_folder(cgroup, "", typed);
    int result = as_folder == 0 ? 0 : try_folder(cgroup, mr_cgroup_root(), typed);

    if (result == -ENOENT && as_folder != -ENOENT)
        result = try_folder(cgroup, "", typed);
    if (result == -EMEDIUMTYPE)
        return refuse_folder(cgroup, error);
    if (result == -ENOENT)
        return mr_error_set(error, result,
                            "there is no cgroup %s, as a folder or under %s. /proc/PID/cgroup has "
                            "the path of a process's",
                            typed, mr_cgroup_root());
    return result < 0 ? mr_error_set_errno(error, result, "cannot use the cgroup %s", typed) : 0;
}

/* The lines are such as "4:memory:/docker/1f3a" in version 1, and "0::/system.slice" in 2. */
int mr_cgroup_path_of(pid_t pid, char *path, size_t size)
{
    char name[32], text[8192], *rest = text;
    int result = -ENOENT;

    snprintf(name, sizeof(name), "/proc/%d/cgroup", pid);
    if (mr_io_read_file(AT_FDCWD, name, text, sizeof(text)) < 0)
        return -ESRCH;
    while (rest) {
        char *line = strsep(&rest, "\n");
        const char *controllers = strsep(&line, ":") && line ? strsep(&line, ":") : "";
        const bool has_memory = strstr(controllers, "memory");

        if (line && (has_memory || !controllers[0]))
            result = (size_t)snprintf(path, size, "%s", line) < size ? 0 : -ENAMETOOLONG;
        if (has_memory)
            break;
    }
    return result;
}

bool mr_cgroup_is_copy(const struct mr_cgroup *cgroup)
{
    struct statfs system;

    return statfs(cgroup->folder, &system) == 0 && system.f_type != CGROUP2_SUPER_MAGIC &&
           system.f_type != CGROUP_SUPER_MAGIC;
}

/* A path does not tell where its hierarchy is mounted, so the group must list the process. */
static bool try_member(struct mr_cgroup *cgroup, const char *root, const char *path, pid_t pid)
{
    MR_CLEANUP(mr_pids_free) struct mr_pids pids = {0};

    return try_folder(cgroup, root, path) == 0 && mr_cgroup_members(cgroup, &pids) >= 0 &&
           mr_pids_has(&pids, pid);
}

/* A container's own cgroup is mounted as its root. The process could have put anything there. */
static bool try_in_root_of(struct mr_cgroup *cgroup, pid_t pid)
{
    char root[64];

    snprintf(root, sizeof(root), "/proc/%d/root" MR_CGROUP_MOUNT, pid);
    return (try_folder(cgroup, root, "memory") == 0 || try_folder(cgroup, root, "") == 0) &&
           !mr_cgroup_is_copy(cgroup) &&
           try_member(cgroup, root, cgroup->is_v1 ? "memory" : "", pid);
}

int mr_cgroup_of_process(struct mr_cgroup *cgroup, pid_t pid, bool may_wait)
{
    char *path = cgroup->name.path, nearest[sizeof(cgroup->name.path)];

    *cgroup = (struct mr_cgroup){0};

    const int result = mr_cgroup_path_of(pid, path, sizeof(cgroup->name.path));

    if (result < 0)
        return result;

    /* A group without the controller is charged to the nearest one above it that has it. */
    strcpy(nearest, path); /* NOLINT(clang-analyzer-security.insecureAPI.strcpy): equal sizes */
    int found = mr_text_starts_with(path, "/..") ? -ENOENT : -EMEDIUMTYPE;

    for (char *end = strchr(nearest, '\0'); end && found == -EMEDIUMTYPE;
         end = strrchr(nearest, '/')) {
        *end = '\0';
        found = try_folder(cgroup, mr_cgroup_root(), nearest);
    }
    if (found == 0 && strlen(nearest) > 1)
        return 0;
    if (found != -EMEDIUMTYPE && try_member(cgroup, mr_cgroup_root(), "", pid))
        return 0;
    return found == -ENOENT && may_wait && try_in_root_of(cgroup, pid) ? 0 : -ENOENT;
}
