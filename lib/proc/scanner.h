/*
 * Finds the processes of this machine. It reads only /proc/PID/status, which takes none of a
 * process's locks, so a process that is stuck does not hold it up.
 *
 * Never list on a worker: libproc2 leaks 260 KB of thread-local buffers when a thread exits.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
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

/* Replaces `list` by the descendants of `root`, less this process. A parent precedes its child. */
int mr_list_descendants(struct mr_list *list, pid_t root);

/* Returns true if `pid` is this process or one of its ancestors. `all` is from mr_list_all(). */
bool mr_list_is_us_or_above(const struct mr_list *all, pid_t pid);

/*
 * Follows new processes without listing /proc each time. The kernel gives out ids in order, so
 * after one full list it is enough to try the ids that it has given out since. Zero it to start.
 * It is for one thread, and for any number of readers.
 */
struct mr_scanner {
    /*
     * The last full list, and then the processes started since. An entry stays after its process
     * has exited. A new process that gets another parent is entered again.
     */
    struct mr_list list;
    int failure;   /* of the last full list, or 0 */
    pid_t last_id; /* the newest id at the last update; 0 if the kernel does not tell */

    /* The rest is private. */
    bool wants_list;           /* the last list failed, or some ids could not be followed */
    uint64_t edition;          /* counts the full lists */
    pid_t tried_twice;         /* the newest id that needs no more tries */
    size_t first_tried_once;   /* the entries from here on get their second try next */
    int64_t listed, list_cost; /* when the last full list was made, and its CPU time */
    uint64_t fork_limit; /* the ids may have wrapped once the machine's forks reach this; or 0 */
    int64_t next_wrap_check;
    int loadavg_fd; /* it is read at each light sample, and to open it costs more than to read it */
    bool is_open;
};

/* How much of a scanner's list one reader has seen. Zero it to see the whole list again. */
struct mr_scan_position {
    uint64_t edition;
    size_t count;
};

/* Adds the new processes. It makes a full list at first, and later only when it must. */
void mr_scanner_update(struct mr_scanner *scanner);

/* Makes a full list now, and returns `failure`. */
int mr_scanner_list(struct mr_scanner *scanner);

/* Returns true if a caller may skip an update when none of its own processes has forked. */
bool mr_scanner_may_skip(const struct mr_scanner *scanner);

/* Returns the index of the first entry that the reader has not seen, and marks all as seen. */
size_t mr_scanner_take_new(const struct mr_scanner *scanner, struct mr_scan_position *position);

void mr_scanner_free(struct mr_scanner *scanner);
