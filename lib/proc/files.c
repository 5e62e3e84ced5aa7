#include "proc/files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define ANY_INODE 0

/*
 * Takes over an O_PATH descriptor, or passes on an error. The target chooses these paths, and
 * opening a device or a FIFO could block or act, so the file is looked at before it is opened.
 */
static int open_regular(int found, uint64_t inode)
{
    MR_CLEANUP(mr_closep) int path_fd = found;
    struct stat status;
    if (path_fd < 0)
        return path_fd;
    if (fstat(path_fd, &status) < 0)
        return -errno;
    /* On btrfs and overlayfs the device differs from the one in smaps, so it cannot be checked. */
    if (inode != ANY_INODE && status.st_ino != inode)
        return -ENOENT;
    if (!S_ISREG(status.st_mode))
        return -EINVAL;

    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", path_fd);
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

static int find_at(int dir_fd, const char *path)
{
    int fd = openat(dir_fd, path, O_PATH | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

static int find_in_root(const struct mr_process *process, const char *path)
{
    if (path[0] != '/')
        return -ENOENT;
    MR_CLEANUP(mr_closep) int root = mr_process_open_file(process, "root", O_PATH | O_DIRECTORY);
    if (root < 0)
        return root;

    /* Otherwise an absolute link in a container would lead to our own files. */
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
    int fd = (int)syscall(SYS_openat2, root, path, &how, sizeof how);
    if (fd >= 0)
        return fd;
    if (errno != ENOSYS && errno != EPERM)
        return -errno;
    while (*path == '/')
        path++;
    return find_at(root, path);
}

int mr_files_open_mapped(const struct mr_process *process, const struct mr_mapping *mapping)
{
    if (mapping->inode == 0 || mapping->name[0] != '/')
        return -ENOENT;

    /* This one reaches a deleted file too, but needs CAP_SYS_ADMIN or CAP_CHECKPOINT_RESTORE. */
    char name[64];
    snprintf(name, sizeof name, "map_files/%" PRIx64 "-%" PRIx64, mapping->start, mapping->end);
    int fd = open_regular(find_at(process->dir_fd, name), mapping->inode);
    if (fd >= 0)
        return fd;

    int in_root = open_regular(find_in_root(process, mapping->name), mapping->inode);
    if (in_root >= 0)
        return in_root;

    /* After a plain chroot, smaps gives the path from our root. */
    fd = open_regular(find_at(AT_FDCWD, mapping->name), mapping->inode);
    if (fd < 0)
        fd = open_regular(mr_process_open_file(process, "exe", O_PATH), mapping->inode);
    return fd >= 0 ? fd : in_root;
}

int mr_files_open_path(const struct mr_process *process, const char *path)
{
    return open_regular(find_in_root(process, path), ANY_INODE);
}
