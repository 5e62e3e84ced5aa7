/* Making the counts file and handing it over. Nothing here allocates or is a cancellation point. */
#pragma once

#include <string.h>

#include "track/shared.h"

/* Finds the real fcntl. */
void mr_memfd_start(void);

/* Maps a new counts file of zeroes, in place of the one before if there is one. NULL on failure. */
struct mr_counts_file *mr_memfd_map(struct mr_counts_file *before);

/*
 * Hands the file to the recorder that listens at `name`, and closes it, so that the program has
 * the descriptors that it would have untracked. With "" no recorder has launched the program, and
 * an O_PATH descriptor stays open for one that attaches later.
 */
void mr_memfd_publish(const char *name);

struct mr_fd_link {
    char path[32];
};

/* Makes /proc/self/fd/N without printf, which may allocate. `fd` must not be negative. */
static inline struct mr_fd_link mr_fd_link_of(int fd)
{
    struct mr_fd_link link = {"/proc/self/fd/"};
    const size_t first = strlen(link.path);
    size_t end = first + 1;

    for (int rest = fd; rest >= 10; rest /= 10)
        end++;
    for (int rest = fd; end > first; rest /= 10)
        link.path[--end] = (char)('0' + rest % 10);
    return link;
}
