/*
 * The finder's reads that can block without end: a command line, behind its process's mmap lock,
 * and a pidfile, on a file system that does not answer. They run in batches on a thread. One that
 * stalls keeps that thread, the rest go on with another, and its answer is given when it comes.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "base/clock.h"

#define DAEMON_QUERY_TIMEOUT (250 * MR_MILLISECOND)
#define DAEMON_QUERY_STALLED_MAX 256

/* Tells one program in a process from the next, and one process from the next with its pid. */
struct daemon_image {
    uint64_t start_ticks, arguments_start;
};

/* A pidfile, and the process that it was found to be about. */
struct daemon_pidfile {
    pid_t pid;
    uint32_t scan; /* in which that was found */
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

    /* What was known before; and afterwards, what is. */
    struct daemon_image image;
    struct daemon_pidfile pidfile;

    int result;
    struct mr_buffer text; /* the command line, or what is wrong with the pidfile */
};

/* Result 1: `text` is the line. 0: it is in swap, and was read before. Or -errno. */
void daemon_query_command(struct daemon_query *query);

/* Result 0, and the pid is 0 if the service is down; or -errno, and `text` says why. */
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

/* The answer comes in this call or a later one. -EBUSY: the same is stalled. Or another -errno. */
int daemon_query_runner_ask(struct daemon_query_runner *runner, const struct daemon_query *query);

/* Gives the answers to all that was asked and does not stall. */
int daemon_query_runner_finish(struct daemon_query_runner *runner);

/* Gives the answers that have come late. */
void daemon_query_runner_collect(struct daemon_query_runner *runner);

void daemon_query_runner_free(struct daemon_query_runner *runner); /* does not wait */
