/* Whole reads and writes on descriptors. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

int mr_io_write_all(int fd, const void *bytes, size_t length);

/* Reads up to size - 1 bytes of a small file and terminates them. The length, or -errno. */
ssize_t mr_io_read_file(int dir_fd, const char *path, char *text, size_t size);
