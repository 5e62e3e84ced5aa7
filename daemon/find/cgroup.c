#include "daemon/find/cgroup.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/array.h"

#define PROCS "cgroup.procs"
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)
#define PIDS_MAX (4 * 1024 * 1024) /* the kernel's PID_MAX_LIMIT */

struct walk {
    struct daemon_pids *pids;
    size_t groups;
    bool has_foreign; /* the kernel lists a process of another pid namespace as 0 */
};

static int read_procs(struct walk *walk, int folder)
{
    MR_CLEANUP(mr_closep) int fd = openat(folder, PROCS, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    char text[4096];
    ssize_t length;
    pid_t pid = -1;

    if (fd < 0)
        return -errno;
    do {
        length = read(fd, text, sizeof(text));
        if (length < 0)
            return -errno;
        if (length == 0)
            text[0] = '\n';
        for (ssize_t i = 0; i < MR_MAX(length, 1); i++) {
            if (text[i] >= '0' && text[i] <= '9' && pid <= PIDS_MAX) {
                pid = MR_MAX(pid, 0) * 10 + (text[i] - '0');
                continue;
            }
            if (text[i] != '\n' && text[i] != '\r')
                return -EBADMSG;
            if (pid > 0 && !MR_RESERVE(walk->pids, walk->pids->count + 1))
                return -ENOMEM;
            if (pid > 0)
                walk->pids->items[walk->pids->count++] = pid;
            walk->has_foreign |= pid == 0;
            pid = -1;
        }
    } while (length > 0);
    return 0;
}

/* Closes `folder`. NOLINTNEXTLINE(misc-no-recursion): the depth is bounded */
static int walk_group(struct walk *walk, int folder, unsigned depth)
{
    const bool too_many =
        depth > DAEMON_CGROUP_DEPTH_MAX || ++walk->groups > DAEMON_CGROUP_GROUPS_MAX;
    int result = too_many ? -E2BIG : read_procs(walk, folder);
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
            const int failure = walk_group(walk, below, depth + 1);
            result = failure < 0 ? failure : result;
        } else if (errno != ENOENT && errno != ENOTDIR) {
            result = -errno;
        }
    }
    closedir(entries);
    return result;
}

/* The descriptor, or -errno: -EMEDIUMTYPE for a folder that is no group. */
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

int daemon_cgroup_list(const char *path, struct daemon_pids *pids, struct mr_error *error)
{
    /* /proc/PID/cgroup and systemctl give a group a leading slash. The last is for hybrid mode. */
    static const char *const roots[] = {"", "/sys/fs/cgroup", "/sys/fs/cgroup/unified"};
    struct walk walk = {.pids = pids};
    int result = -ENOENT;

    for (size_t i = path[0] == '/' ? 0 : 1; i < MR_COUNT_OF(roots) && result < 0; i++) {
        const int folder = open_group(roots[i], path);

        result = folder == -ENOENT ? result : folder;
    }
    if (result >= 0)
        result = walk_group(&walk, result, 0);

    if (result == -EMEDIUMTYPE)
        return mr_error_set(error, result, "%s is not a cgroup: it has no " PROCS, path);
    if (result == -E2BIG)
        return mr_error_set(error, result, "the cgroup %s has more than %d groups or %d levels",
                            path, DAEMON_CGROUP_GROUPS_MAX, DAEMON_CGROUP_DEPTH_MAX);
    if (result < 0 && result != -ENOENT)
        return mr_error_set_errno(error, result, "cannot read the cgroup %s", path);
    if (walk.has_foreign)
        return mr_error_set(error, -ESRCH,
                            "the cgroup %s has processes outside this pid namespace: "
                            "run the daemon in the host's",
                            path);
    return 0;
}
