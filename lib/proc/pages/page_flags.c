#include "proc/pages/page_flags.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

int mr_page_flags_open(void)
{
    int fd = open("/proc/kpageflags", O_RDONLY | O_CLOEXEC);

    return fd < 0 ? -errno : fd;
}

int mr_page_flags_test(int fd, uint64_t frame, unsigned flag)
{
    uint64_t flags;
    ssize_t got = pread(fd, &flags, sizeof flags, (off_t)(frame * sizeof flags));

    if (got != sizeof flags)
        return got < 0 ? -errno : -EIO;
    return (int)(flags >> flag & 1);
}
