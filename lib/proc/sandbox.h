/*
 * A forked child for code that parses untrusted files. It has no privileges, and can only compute,
 * read the descriptors that it is sent, and answer on its socket. It has a copy of our memory.
 *
 * It is the child of a thread of its own, which reaps it. So a wait with __WNOTHREAD, on any other
 * thread, does not see it.
 */
#pragma once

#include <pthread.h>

#include "base/units.h"
#include "proc/process.h"

#define MR_SANDBOX_NOBODY 65534
#define MR_SANDBOX_MEMORY (3 * MR_GIB) /* of address space, beyond what it inherits */
#define MR_SANDBOX_CPU_SECONDS 600     /* in its whole life */

/* Zero it to start. One thread at a time may use it, and that thread pays for its CPU time. */
struct mr_sandbox {
    struct mr_process child; /* its pid is not positive unless it was started; it has no `dir_fd` */

    /* The rest is private. */
    int socket_fd;
    pthread_t keeper;
    int64_t charged_cpu;
};

/*
 * Starts a child that runs `serve` once it is confined. If any part of that fails, `serve` does not
 * run, and the message says which part, as in "cannot set its limits: ...".
 */
int mr_sandbox_start(struct mr_sandbox *sandbox, void (*serve)(int socket_fd),
                     struct mr_error *error);

/* Kills the child, if there is one, and waits until it is reaped, unless it is stuck. */
void mr_sandbox_stop(struct mr_sandbox *sandbox);

/* Sends a message, with `fd` unless that is negative. Never waits. -EPIPE: the child is dead. */
int mr_sandbox_send(const struct mr_sandbox *sandbox, const void *bytes, size_t size, int fd);

/*
 * Waits for a message, and returns its length; -EPIPE if the child is dead; -EMSGSIZE; or
 * -ETIMEDOUT. It takes the wait out of `time_left` in steps, so that a stop of ours does not count.
 */
ssize_t mr_sandbox_receive(struct mr_sandbox *sandbox, void *bytes, size_t size,
                           int64_t *time_left);

/* For the child, which these end if the parent has gone. `*fd` is -1 if no descriptor came. */
void mr_sandbox_child_receive(int socket_fd, void *bytes, size_t size, int *fd);
void mr_sandbox_child_send(int socket_fd, const void *bytes, size_t size);
