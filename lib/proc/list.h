/* The processes of this machine. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct mr_listed {
    pid_t pid, ppid;
};

/* Zero it to start; free `items`. */
struct mr_list {
    struct mr_listed *items;
    size_t count, capacity;
};

/* Replaces `list` by all processes, sorted by pid. */
int mr_list_all(struct mr_list *list);

/* Is it this process, or one of its ancestors? */
bool mr_list_is_us_or_above(const struct mr_list *list, pid_t pid);

/* The id that the kernel last gave to a process or a thread, or -errno. */
pid_t mr_list_last_pid(void);

/* False if no process or thread has this id. Much cheaper than to look for it in /proc. */
bool mr_list_has(pid_t id);
