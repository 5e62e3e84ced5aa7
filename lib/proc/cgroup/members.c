/* Walks a tree of cgroups, and lists its processes. */
#include "proc/cgroup/cgroup.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/containers.h"
#include "base/text.h"
#include "base/units.h"

#define PROCS "cgroup.procs"
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

void mr_pids_free(struct mr_pids *pids)
{
    free(pids->items);
    *pids = (struct mr_pids){0};
}

static int compare_pids(const void *a, const void *b)
{
    return *(const pid_t *)a - *(const pid_t *)b;
}

void mr_pids_sort(struct mr_pids *pids)
{
    size_t kept = 0;

    MR_SORT(pids, compare_pids);
    MR_FOR_EACH(pid, pids)
        if (kept == 0 || pids->items[kept - 1] != *pid)
            pids->items[kept++] = *pid;
    pids->count = kept;
}

bool mr_pids_has(const struct mr_pids *sorted, pid_t pid)
{
    return sorted->count > 0 &&
           bsearch(&pid, sorted->items, sorted->count, sizeof(pid_t), compare_pids);
}

struct walk {
    int (*visit)(void *context, int fd, const char *path);
    void *context;
    size_t groups;
    char path[(NAME_MAX + 1) * (MR_CGROUP_DEPTH_MAX + 1) + 1];
};

/* Closes `folder`. NOLINTNEXTLINE(misc-no-recursion): the depth is bounded */
static int walk_group(struct walk *walk, int folder, unsigned depth)
{
    const bool too_many = depth > MR_CGROUP_DEPTH_MAX || ++walk->groups > MR_CGROUP_GROUPS_MAX;
    const size_t length = strlen(walk->path);
    int result = too_many ? -E2BIG : walk->visit(walk->context, folder, walk->path);
    struct stat status;

    const bool is_done = result != 0 || (fstat(folder, &status) == 0 && status.st_nlink == 2);
    DIR *entries = is_done ? NULL : fdopendir(folder);
    if (!entries) {
        close(folder);
        return is_done ? MR_MIN(result, 0) : -ENOMEM;
    }
    for (const struct dirent *entry; result != -E2BIG && (entry = readdir(entries));) {
        if ((entry->d_type != DT_DIR && entry->d_type != DT_UNKNOWN) ||
            strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        const int below = openat(dirfd(entries), entry->d_name, FOLDER_FLAGS | O_NOFOLLOW);
        if (below >= 0) {
            snprintf(walk->path + length, sizeof(walk->path) - length, "/%s", entry->d_name);
            result = walk_group(walk, below, depth + 1) ?: result;
        } else if (errno != ENOENT && errno != ENOTDIR) {
            result = -errno;
        }
    }
    closedir(entries);
    return result;
}

int mr_cgroup_each(const char *folder, int (*visit)(void *context, int fd, const char *path),
                   void *context)
{
    const int fd = open(folder, FOLDER_FLAGS);

    return fd < 0 ? -errno : walk_group(&(struct walk){.visit = visit, .context = context}, fd, 0);
}

struct listing {
    struct mr_pids *pids;
    int foreign; /* the kernel lists a process of another pid namespace as 0 */
};

static int add_pid(struct listing *listing, char *line)
{
    uint64_t pid;

    line += mr_text_starts_with(line, MR_TEXT_BOM) ? strlen(MR_TEXT_BOM) : 0;
    line[strcspn(line, "\r\n")] = '\0';
    if (line[0] == '\0')
        return 0;
    if (mr_units_parse_count(line, &pid) < 0 || pid > INT32_MAX)
        return -EBADMSG;
    listing->foreign += pid == 0;
    return pid > 0 ? MR_APPEND(listing->pids, (pid_t)pid) : 0;
}

static int read_procs(void *listing, int folder, const char *path)
{
    int fd = openat(folder, PROCS, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    int result = file ? 0 : -errno;
    char line[32];

    (void)path;
    while (file && result == 0 && fgets(line, sizeof(line), file))
        result = add_pid(listing, line);
    if (file && result == 0 && ferror(file))
        result = -errno;
    if (file)
        (void)fclose(file);
    else
        mr_closep(&fd);

    /* A group may be removed meanwhile, and a threaded one leaves its processes to its parent. */
    return result == -ENOENT || result == -ENODEV || result == -EOPNOTSUPP ? 0 : result;
}

static int list_folder(const char *folder, struct mr_pids *pids)
{
    struct listing listing = {.pids = pids};

    pids->count = 0;

    const int result = mr_cgroup_each(folder, read_procs, &listing);

    mr_pids_sort(pids);
    return result < 0 ? result : listing.foreign;
}

int mr_cgroup_members(const struct mr_cgroup *cgroup, struct mr_pids *pids)
{
    return list_folder(cgroup->folder, pids);
}

static int fail_listing(const char *path, int result, struct mr_error *error)
{
    if (result == -E2BIG)
        return mr_error_set(error, result, "the cgroup %s has more than %d groups or %d levels",
                            path, MR_CGROUP_GROUPS_MAX, MR_CGROUP_DEPTH_MAX);
    if (result == -EBADMSG)
        return mr_error_set(error, result,
                            "in the cgroup %s, " PROCS " must have a process id on each line, in "
                            "plain ASCII",
                            path);
    return mr_error_set_errno(error, result, "cannot read the cgroup %s", path);
}

int mr_cgroup_fail_members(const struct mr_cgroup *cgroup, int result, struct mr_error *error)
{
    return fail_listing(cgroup->name.path, result, error);
}

void mr_cgroup_warn_of_members(struct mr_warnings *warnings, const struct mr_cgroup *cgroup,
                               size_t count, int foreign)
{
    if (foreign > 0)
        mr_warnings_add(warnings, "processes_not_seen",
                        "%d of the cgroup's processes %s in another pid namespace, so their memory "
                        "is not_seen. Run on the host, or share the pid namespace",
                        foreign, foreign == 1 ? "is" : "are");
    else if (count == 0)
        mr_warnings_add(warnings, "processes_not_seen",
                        "no process of the cgroup is to be seen: it is empty or a copy, or they "
                        "are in another pid namespace. There are only the cgroup's own figures");
    else if (mr_cgroup_is_copy(cgroup))
        mr_warnings_add(warnings, "cgroup_is_copy",
                        "this is a copy of a cgroup, and the ids in its " PROCS " were taken as "
                        "processes of this machine. If they are not, empty that file");
}

/* Fails with -EMEDIUMTYPE if the folder is there and is not a cgroup. */
static int check_group(char folder[PATH_MAX], const char *root, const char *path)
{
    if (snprintf(folder, PATH_MAX, "%s/%s", root, path) >= PATH_MAX)
        return -ENAMETOOLONG;

    MR_CLEANUP(mr_closep) int fd = open(folder, FOLDER_FLAGS);

    if (fd < 0)
        return -errno;
    return faccessat(fd, PROCS, F_OK, 0) == 0 ? 0 : -EMEDIUMTYPE;
}

int mr_cgroup_list(const char *path, struct mr_pids *pids, struct mr_error *error)
{
    /* systemctl and /proc/PID/cgroup give a leading slash. The last two are for version 1. */
    static const char *const roots[] = {"", MR_CGROUP_MOUNT, MR_CGROUP_MOUNT "/unified",
                                        MR_CGROUP_MOUNT "/memory"};
    char folder[PATH_MAX];
    int result = -ENOENT;

    for (size_t i = path[0] == '/' ? 0 : 1; i < MR_COUNT_OF(roots) && result < 0; i++) {
        const int checked = check_group(folder, roots[i], path);

        result = checked == -ENOENT ? result : checked;
    }
    pids->count = 0;
    if (result == 0)
        result = list_folder(folder, pids);

    if (result == -EMEDIUMTYPE)
        return mr_error_set(error, result, "%s is not a cgroup: it has no " PROCS, path);
    if (result < 0 && result != -ENOENT)
        return fail_listing(path, result, error);
    if (result > 0)
        return mr_error_set(error, -ESRCH,
                            "the cgroup %s has processes outside this pid namespace: "
                            "run the daemon in the host's",
                            path);
    return 0;
}
