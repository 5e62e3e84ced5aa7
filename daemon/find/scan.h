/* The two parts that a finder's scan is built on: queries, and the table of processes. */
#pragma once

#include "base/buffer.h"
#include "base/clock.h"
#include "proc/scanner.h"

/*
 * A query is a read that can block without end: a command line, behind its process's mmap lock,
 * and a pidfile, on a file system that does not answer. They run in batches on a thread. One that
 * stalls keeps that thread, the rest go on with another, and its answer is given when it comes.
 */

#define DAEMON_QUERY_TIMEOUT (250 * MR_MILLISECOND)
#define DAEMON_QUERY_STALLED_MAX 256

/* Identifies a program in a process: it changes with an exec, and when the pid is reused. */
struct daemon_image {
    uint64_t start_ticks, arguments_start;
};

/* A pidfile that was accepted, and the process that it names. */
struct daemon_pidfile {
    pid_t pid;
    uint32_t scan; /* the scan that accepted it */
    uint64_t start_ticks;
    int64_t written; /* on the wall clock */
};

struct daemon_query {
    void (*run)(struct daemon_query *query);
    uint32_t scan;
    pid_t pid;            /* for a command line */
    const char *path;     /* for a pidfile; it lives until exit */
    size_t target;        /* whose pidfile it is */
    bool is_same_process; /* the pid is still the same process's */
    bool any_owner;       /* the pidfile may name another user's process */

    /* These hold the last known state, and the query updates them. */
    struct daemon_image image;
    struct daemon_pidfile pidfile;

    int result;
    struct mr_buffer text; /* the command line, or what is wrong with the pidfile */
};

/* Sets `result` to 1 with the line in `text`; to 0 if a known line is in swap; or to -errno. */
void daemon_query_command(struct daemon_query *query);

/* Sets `result` to 0, with a pid of 0 if the service is down; or to -errno, and `text` to why. */
void daemon_query_pidfile(struct daemon_query *query);

/* Set `answer` and `context`, and zero the rest. */
struct daemon_query_runner {
    void (*answer)(void *context, const struct daemon_query *query);
    void *context;

    /* The rest is private. */
    struct daemon_batch *batch;
    struct {
        struct daemon_batch **items;
        size_t count, capacity;
    } stalled;
};

/* `answer` is called now or in a later call. Returns -EBUSY if the same query is still stalled. */
int daemon_query_runner_submit(struct daemon_query_runner *runner,
                               const struct daemon_query *query);

/* Runs the submitted queries, and calls `answer` for each that does not stall. */
int daemon_query_runner_finish(struct daemon_query_runner *runner);

/* Calls `answer` for each stalled query that has ended since. */
void daemon_query_runner_collect(struct daemon_query_runner *runner);

void daemon_query_runner_free(struct daemon_query_runner *runner); /* does not wait */

/*
 * The machine's processes, from one scan to the next. One that has not run has kept its command
 * line and its user, and its CPU clock tells that for a fraction of the cost of any file in /proc.
 */
struct daemon_process {
    pid_t pid;
    uint32_t first_seen; /* a scan's number. From then on, the pid has surely been this process's */
    bool is_unread;      /* it has run since the finder last cleared this */

    /* Private. */
    bool has_status, is_live;
    clockid_t clock;
    pid_t parent;
    uid_t user;
    uint32_t parent_seen;
    uint64_t inode;
    int64_t cpu;

    /* The finder's fields are kept when `first_seen` changes, since the process may be the same. */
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
    struct mr_scan_position position;
};

/* A scan calls both. The second marks the processes that have run, and drops those that exited. */
int daemon_process_table_add_new(struct daemon_process_table *table,
                                 const struct mr_scanner *scanner);
void daemon_process_table_refresh(struct daemon_process_table *table);

void daemon_process_table_free(struct daemon_process_table *table);

/* Both return NULL if the table has no such process. */
struct daemon_process *daemon_process_table_find(const struct daemon_process_table *table,
                                                 pid_t pid);
struct daemon_process *daemon_process_table_parent(const struct daemon_process_table *table,
                                                   struct daemon_process *process);

/* False for a zombie or a kernel thread. `user` may be DAEMON_ANY_USER. */
bool daemon_process_table_runs_as(const struct daemon_process_table *table,
                                  struct daemon_process *process, uid_t user);
