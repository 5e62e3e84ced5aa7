/* The path in /proc that leads to a descriptor's file, made without printf, which may allocate. */
#pragma once

#include <string.h>

struct mr_fd_link {
    char path[32];
};

/* `fd` must not be negative. */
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
