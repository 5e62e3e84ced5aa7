#include "proc/files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

/* glibc 2.31 does not name it. */
#ifndef SYS_openat2
#define SYS_openat2 __NR_openat2
#endif

/* Their files pass for regular ones, but a read may wait, consume a log or reach a device. */
static bool is_kernel_interface(int fd)
{
    static const unsigned long types[] = {PROC_SUPER_MAGIC, SYSFS_MAGIC,      DEBUGFS_MAGIC,
                                          TRACEFS_MAGIC,    SECURITYFS_MAGIC, EFIVARFS_MAGIC};
    struct statfs system;

    if (fstatfs(fd, &system) < 0)
        return false;
    for (size_t i = 0; i < MR_COUNT_OF(types); i++)
        if ((uint32_t)system.f_type == types[i])
            return true;
    return false;
}

int mr_files_reopen(int fd, int access)
{
    char path[32];

    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    /* Without O_NONBLOCK, the holder of a lease could make us wait. */
    const int opened = open(path, access | O_NONBLOCK | O_CLOEXEC);
    return opened < 0 ? -errno : opened;
}

/* Takes over an O_PATH descriptor, or passes on an error. */
static int open_regular(int found, uint64_t inode)
{
    MR_CLEANUP(mr_closep) int path_fd = found;
    struct stat status;
    if (path_fd < 0)
        return path_fd;
    if (fstat(path_fd, &status) < 0)
        return -errno;
    /* On btrfs and overlayfs the device differs from the one in smaps, so it cannot be checked. */
    if (inode != MR_ANY_INODE && status.st_ino != inode)
        return -ENOENT;
    if (!S_ISREG(status.st_mode) || is_kernel_interface(path_fd))
        return -EINVAL;
    return mr_files_reopen(path_fd, O_RDONLY);
}

int mr_files_open_at(int dir_fd, const char *path, uint64_t inode)
{
    const int found = openat(dir_fd, path, O_PATH | O_CLOEXEC);
    return found < 0 ? -errno : open_regular(found, inode);
}

int mr_files_find_in_root(const struct mr_process *process, const char *path, int flags)
{
    if (path[0] != '/')
        return -ENOENT;
    MR_CLEANUP(mr_closep) int root = mr_process_open_file(process, "root", O_PATH | O_DIRECTORY);
    if (root < 0)
        return root;

    /* Otherwise an absolute link in a container would lead to our own files. */
    struct open_how how = {.flags = (unsigned)(O_PATH | O_CLOEXEC | (flags & ~O_NOFOLLOW)),
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    int fd = (int)syscall(SYS_openat2, root, path, &how, sizeof how);
    if (fd < 0 && (errno == ENOSYS || errno == EPERM))
        fd = openat(root, path + strspn(path, "/"), O_PATH | O_CLOEXEC | flags);
    return fd < 0 ? -errno : fd;
}

int mr_files_open_mapped(const struct mr_process *process, const struct mr_mapping *mapping)
{
    if (mapping->inode == 0 || mapping->name[0] != '/')
        return -ENOENT;

    /* This one reaches a deleted file too, but needs CAP_SYS_ADMIN or CAP_CHECKPOINT_RESTORE. */
    char name[64];
    snprintf(name, sizeof name, "map_files/%" PRIx64 "-%" PRIx64, mapping->start, mapping->end);
    int fd = mr_files_open_at(process->dir_fd, name, mapping->inode);
    if (fd >= 0)
        return fd;

    int in_root = open_regular(mr_files_find_in_root(process, mapping->name, 0), mapping->inode);
    if (in_root >= 0)
        return in_root;

    /* After a plain chroot, smaps gives the path from our root. */
    fd = mr_files_open_at(AT_FDCWD, mapping->name, mapping->inode);
    if (fd < 0)
        fd = open_regular(mr_process_open_file(process, "exe", O_PATH), mapping->inode);
    return fd >= 0 ? fd : in_root;
}

int mr_files_open_path(const struct mr_process *process, const char *path)
{
    return open_regular(mr_files_find_in_root(process, path, 0), MR_ANY_INODE);
}
