/* The processes of this machine. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "base/error.h"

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

/*
 * The one process whose command line matches a POSIX extended expression, leaving out ourselves,
 * our ancestors, zombies and kernel threads. -EINVAL: a bad expression. -ESRCH: no match.
 * -ENOTUNIQ: several, which the message lists, one a line.
 */
int mr_list_match(const char *pattern, pid_t *pid, struct mr_error *error);

/* The id that the kernel last gave to a process or a thread, or -errno. */
pid_t mr_list_last_pid(void);

/* False if no process or thread has this id. Much cheaper than to look for it in /proc. */
bool mr_list_has(pid_t id);
