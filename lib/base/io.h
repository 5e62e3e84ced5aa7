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

/*
 * Calls `visit` for each entry of an open folder whose name is a number, as in /proc, until it
 * returns nonzero. That value, 0 or -errno. Unlike opendir(), it allocates nothing.
 */
int mr_io_each_number(int folder_fd, int (*visit)(void *context, int number), void *context);
