/* Descriptors: whole reads and writes, and epoll sets. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

int mr_io_write_all(int fd, const void *bytes, size_t length);

/* Reads up to size - 1 bytes of a small file and terminates them. Returns the length or -errno. */
ssize_t mr_io_read_file(int dir_fd, const char *path, char *text, size_t size);

/* Makes the set report input on `fd`, with `tag` as `data.ptr`. Returns 0 or -errno. */
int mr_io_epoll_add(int epoll_fd, int fd, void *tag);

/* Closing `fd` does not remove it from the set while a duplicate of it is open. */
void mr_io_epoll_remove(int epoll_fd, int fd);

/*
 * Calls `visit` for each entry of an open folder whose name is a number, as in /proc, until it
 * returns nonzero. Returns that value, 0 or -errno. Unlike opendir(), it allocates nothing.
 */
int mr_io_each_number(int folder_fd, int (*visit)(void *context, int number), void *context);
