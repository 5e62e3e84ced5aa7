#include "proc/mounts.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/array.h"
#include "base/text.h"
#include "proc/file_lines.h"

/* It is mounted nowhere, so only a file on it can tell its device. */
static bool is_internal_tmpfs(dev_t device)
{
    MR_CLEANUP(mr_closep) int fd = memfd_create("probe", MFD_CLOEXEC);
    struct stat status;
    return fd >= 0 && fstat(fd, &status) == 0 && status.st_dev == device;
}

/* "26 24 0:23 / /dev/shm rw,nosuid shared:3 - tmpfs tmpfs rw". Spaces in paths are escaped. */
static int is_tmpfs_line(void *device, char *line)
{
    const char *parent = strchr(line, ' ');
    const char *own = parent ? strchr(parent + 1, ' ') : NULL;
    const char *type = strstr(line, " - ");
    return own && type && mr_text_starts_with(own, device) &&
           (mr_text_starts_with(type, " - tmpfs ") || mr_text_starts_with(type, " - devtmpfs "));
}

/* 1, 0 or -errno. */
static int is_mounted_tmpfs(const struct mr_process *process, dev_t device)
{
    char wanted[32];
    snprintf(wanted, sizeof wanted, " %u:%u ", major(device), minor(device));
    return mr_file_lines_each(process, "mountinfo", is_tmpfs_line, wanted);
}

bool mr_mounts_is_tmpfs(struct mr_mounts *mounts, const struct mr_process *process, dev_t device)
{
    /* Every file system without a block device has major number 0. */
    if (device == 0 || major(device) != 0)
        return false;
    MR_FOR_EACH(known, mounts)
        if (known->device == device)
            return known->is_tmpfs;

    int answer = is_internal_tmpfs(device) ? 1 : is_mounted_tmpfs(process, device);
    struct mr_mount *mount = answer >= 0 ? MR_PUSH(mounts) : NULL;
    if (mount)
        *mount = (struct mr_mount){device, answer > 0};
    return answer > 0;
}

void mr_mounts_free(struct mr_mounts *mounts)
{
    free(mounts->items);
    *mounts = (struct mr_mounts){0};
}
