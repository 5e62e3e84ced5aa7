/*
 * The machine's processes, from one scan to the next. One that has not run has kept its command
 * line and its user, and its CPU clock tells that for a fraction of the cost of any file in /proc.
 */
#pragma once

#include "daemon/find/query.h"

struct daemon_process {
    pid_t pid;
    uint32_t first_seen; /* a scan's number. From then on, the pid has surely been this process's */
    bool is_unread;      /* it has run since the finder last cleared this */

    /* Private. */
    bool has_clock, has_status, is_live;
    clockid_t clock;
    pid_t parent;
    uid_t user;
    uint32_t last_seen, parent_seen;
    uint64_t inode;
    int64_t cpu;

    /* The finder's. They outlast a change of `first_seen`, which may be a false alarm. */
    uint32_t last_read; /* a scan's number */
    bool is_kernel;
    struct daemon_image image;
    uint64_t line_hash;
    struct {
        uint16_t *items; /* the targets whose pattern matches */
        size_t count, capacity;
    } matches;
};

/* Zero it to start. */
struct daemon_process_table {
    struct daemon_process *items; /* by pid */
    size_t count, capacity;
    uint32_t scan; /* from 1 */

    /* Private. */
    pid_t last_pid, earlier_pid; /* given out by the last scan, and by the one before */
    uint64_t forks;
};

int daemon_process_table_scan(struct daemon_process_table *table);
void daemon_process_table_free(struct daemon_process_table *table);

/* Both may give NULL. */
struct daemon_process *daemon_process_table_find(const struct daemon_process_table *table,
                                                 pid_t pid);
struct daemon_process *daemon_process_table_parent(const struct daemon_process_table *table,
                                                   struct daemon_process *process);

/* False for a zombie or a kernel thread. `user` may be DAEMON_ANY_USER. */
bool daemon_process_table_runs_as(const struct daemon_process_table *table,
                                  struct daemon_process *process, uid_t user);
