#include "proc/cgroup.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/containers.h"
#include "base/units.h"

#define PROCS "cgroup.procs"
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)
#define DEPTH_MAX 32
#define GROUPS_MAX 4096

struct search {
    struct mr_pids *pids;
    size_t groups;
    bool has_foreign; /* the kernel lists a process of another pid namespace as 0 */
};

static int add_pid(struct search *search, char *line)
{
    uint64_t pid;

    line[strcspn(line, "\r\n")] = '\0';
    if (line[0] == '\0')
        return 0;
    if (mr_units_parse_count(line, &pid) < 0 || pid > INT32_MAX)
        return -EBADMSG;
    search->has_foreign |= pid == 0;
    if (!MR_RESERVE(search->pids, search->pids->count + 1))
        return -ENOMEM;
    if (pid > 0)
        search->pids->items[search->pids->count++] = (pid_t)pid;
    return 0;
}

static int read_procs(struct search *search, int folder)
{
    int fd = openat(folder, PROCS, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    int result = file ? 0 : -errno;
    char line[32];

    if (!file) {
        mr_closep(&fd);
        return result;
    }
    while (result == 0 && fgets(line, sizeof(line), file))
        result = add_pid(search, line);
    if (result == 0 && ferror(file))
        result = -errno;
    (void)fclose(file);
    return result;
}

/* Closes `folder`. NOLINTNEXTLINE(misc-no-recursion): the depth is bounded */
static int search_group(struct search *search, int folder, unsigned depth)
{
    const bool too_many = depth > DEPTH_MAX || ++search->groups > GROUPS_MAX;
    int result = too_many ? -E2BIG : read_procs(search, folder);
    struct stat status;

    /* A group may be removed meanwhile, and a threaded one leaves its processes to its parent. */
    if (result == -ENOENT || result == -ENODEV || result == -EOPNOTSUPP)
        result = 0;
    const bool is_leaf = fstat(folder, &status) == 0 && status.st_nlink == 2;
    DIR *entries = result < 0 || is_leaf ? NULL : fdopendir(folder);
    if (!entries) {
        close(folder);
        return result < 0 || is_leaf ? result : -ENOMEM;
    }
    for (const struct dirent *entry; result != -E2BIG && (entry = readdir(entries));) {
        if ((entry->d_type != DT_DIR && entry->d_type != DT_UNKNOWN) ||
            strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        const int below = openat(dirfd(entries), entry->d_name, FOLDER_FLAGS | O_NOFOLLOW);
        if (below >= 0) {
            const int failure = search_group(search, below, depth + 1);
            result = failure < 0 ? failure : result;
        } else if (errno != ENOENT && errno != ENOTDIR) {
            result = -errno;
        }
    }
    closedir(entries);
    return result;
}

/* Returns the descriptor, or -errno: -EMEDIUMTYPE if the folder is not a cgroup. */
static int open_group(const char *root, const char *path)
{
    char full[PATH_MAX];

    if (snprintf(full, sizeof(full), "%s/%s", root, path) >= (int)sizeof(full))
        return -ENAMETOOLONG;
    const int folder = open(full, FOLDER_FLAGS);
    if (folder < 0)
        return -errno;
    if (faccessat(folder, PROCS, F_OK, 0) == 0)
        return folder;
    close(folder);
    return -EMEDIUMTYPE;
}

int mr_cgroup_list(const char *path, struct mr_pids *pids, struct mr_error *error)
{
    /* systemctl and /proc/PID/cgroup give a leading slash. The last root is for hybrid mode. */
    static const char *const roots[] = {"", "/sys/fs/cgroup", "/sys/fs/cgroup/unified"};
    struct search search = {.pids = pids};
    int result = -ENOENT;

    for (size_t i = path[0] == '/' ? 0 : 1; i < MR_COUNT_OF(roots) && result < 0; i++) {
        const int folder = open_group(roots[i], path);

        result = folder == -ENOENT ? result : folder;
    }
    if (result >= 0)
        result = search_group(&search, result, 0);

    if (result == -EMEDIUMTYPE)
        return mr_error_set(error, result, "%s is not a cgroup: it has no " PROCS, path);
    if (result == -E2BIG)
        return mr_error_set(error, result, "the cgroup %s has more than %d groups or %d levels",
                            path, GROUPS_MAX, DEPTH_MAX);
    if (result < 0 && result != -ENOENT)
        return mr_error_set_errno(error, result, "cannot read the cgroup %s", path);
    if (search.has_foreign)
        return mr_error_set(error, -ESRCH,
                            "the cgroup %s has processes outside this pid namespace: "
                            "run the daemon in the host's",
                            path);
    return 0;
}
