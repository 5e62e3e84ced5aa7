#include "base/io.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdalign.h>
#include <sys/epoll.h>
#include <sys/syscall.h>

#include "base/macros.h"

int mr_io_write_all(int fd, const void *bytes, size_t length)
{
    for (const char *at = bytes; length > 0;) {
        ssize_t written = write(fd, at, length);

        if (written >= 0) {
            at += written;
            length -= (size_t)written;
        } else if (errno == EAGAIN) {
            /* A launched command shares our standard streams, and Node makes them non-blocking. */
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            return -errno;
        }
    }
    return 0;
}

ssize_t mr_io_read_file(int dir_fd, const char *path, char *text, size_t size)
{
    MR_CLEANUP(mr_closep) int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    size_t length = 0;

    if (fd < 0)
        return -errno;
    while (length + 1 < size) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, text + length, size - 1 - length));

        if (got < 0)
            return -errno;
        if (got == 0)
            break;
        length += (size_t)got;
    }
    text[length] = '\0';
    return (ssize_t)length;
}

int mr_io_epoll_add(int epoll_fd, int fd, void *tag)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = tag};

    return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

void mr_io_epoll_remove(int epoll_fd, int fd)
{
    (void)epoll_ctl(epoll_fd, EPOLL_CTL_DEL, fd, NULL);
}

int mr_io_each_number(int folder_fd, int (*visit)(void *context, int number), void *context)
{
    alignas(struct dirent) char entries[4096];
    ssize_t length;

    while ((length = syscall(SYS_getdents64, folder_fd, entries, sizeof entries)) > 0) {
        for (ssize_t at = 0; at < length;) {
            const struct dirent *entry = (const void *)(entries + at);
            char *end;
            const int number = (int)strtol(entry->d_name, &end, 10);
            const int result = *end == '\0' ? visit(context, number) : 0;

            if (result != 0)
                return result;
            at += entry->d_reclen;
        }
    }
    return length < 0 ? -errno : 0;
}
