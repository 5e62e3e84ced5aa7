#include "proc/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/array.h"
#include "base/text.h"

/* It is mounted nowhere, so only a file on it can tell its device. */
static bool is_internal_tmpfs(dev_t device)
{
    MR_CLEANUP(mr_closep) int fd = memfd_create("probe", MFD_CLOEXEC);
    struct stat status;
    return fd >= 0 && fstat(fd, &status) == 0 && status.st_dev == device;
}

/* "26 24 0:23 / /dev/shm rw,nosuid shared:3 - tmpfs tmpfs rw". Spaces in paths are escaped. */
static bool is_tmpfs_line(const char *line, const char *device)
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
    int fd = mr_process_open_file(process, "mountinfo", O_RDONLY);
    if (fd < 0)
        return fd;
    FILE *file = fdopen(fd, "r");
    if (!file) {
        close(fd);
        return -ENOMEM;
    }
    char wanted[32];
    snprintf(wanted, sizeof wanted, " %u:%u ", major(device), minor(device));
    MR_CLEANUP(mr_freep) char *line = NULL;
    size_t size = 0;
    bool found = false;
    while (!found && getline(&line, &size, file) > 0)
        found = is_tmpfs_line(line, wanted);
    fclose(file);
    return found;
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
