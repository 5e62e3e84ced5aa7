/* Descriptors: whole reads and writes, and epoll sets. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

int mr_io_write_all(int fd, const void *bytes, size_t length);

/* Reads up to size - 1 bytes of a small file and terminates them. The length, or -errno. */
ssize_t mr_io_read_file(int dir_fd, const char *path, char *text, size_t size);

/* Has the set poll `fd` for input. `tag` comes with its events, as `data.ptr`. 0 or -errno. */
int mr_io_epoll_add(int epoll_fd, int fd, void *tag);

/* To close `fd` is not enough while a copy of it is open. */
void mr_io_epoll_remove(int epoll_fd, int fd);
