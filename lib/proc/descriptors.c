#include "proc/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/stat.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "base/io.h"

#ifndef AT_STATX_DONT_SYNC
#define AT_STATX_DONT_SYNC 0x4000
#endif

#define BLOCK_BYTES 512

struct listing {
    int folder_fd, count;
    int (*visit)(void *context, const struct mr_open_file *file);
    void *context;
};

static int visit_descriptor(void *context, int number)
{
    struct listing *listing = context;
    struct statx status;
    char name[16];

    listing->count++;
    (void)snprintf(name, sizeof(name), "%d", number);
    /* The descriptor may have been closed meanwhile, and FUSE may refuse us its own files. */
    if (syscall(SYS_statx, listing->folder_fd, name, AT_STATX_DONT_SYNC,
                STATX_TYPE | STATX_INO | STATX_BLOCKS, &status) < 0)
        return errno == ENOSYS || errno == EPERM ? -errno : 0;
    if (!S_ISREG(status.stx_mode))
        return 0;

    const struct mr_open_file file = {
        .device = makedev(status.stx_dev_major, status.stx_dev_minor),
        .inode = status.stx_ino,
        .allocated = status.stx_blocks * BLOCK_BYTES,
    };
    return listing->visit(listing->context, &file);
}

int mr_descriptors_each_file(const struct mr_process *process,
                             int (*visit)(void *context, const struct mr_open_file *file),
                             void *context)
{
    MR_CLEANUP(mr_closep) int fd = mr_process_open_file(process, "fd", O_RDONLY | O_DIRECTORY);
    struct listing listing = {fd, 0, visit, context};

    const int result = fd < 0 ? fd : mr_io_each_number(fd, visit_descriptor, &listing);

    return result < 0 ? result : listing.count;
}
