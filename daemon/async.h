/* A worker whose descriptor is in the loop's epoll set for as long as the loop wants its result. */
#pragma once

#include "watch/worker.h"

/* Zero it to start. */
struct daemon_async {
    struct mr_worker *worker; /* NULL while there is none */
    void *context;            /* the job's */
    int epoll_fd;
};

/*
 * Starts the job. `tag` comes with the epoll event that tells its end. It owns the job's
 * context from here on, also if this fails; a NULL one gives -ENOMEM.
 */
int daemon_async_start(struct daemon_async *async, struct mr_job job, int epoll_fd, void *tag);

bool daemon_async_collect(struct daemon_async *async); /* true, once, when it has been done */

/* It does not wait: a job under way frees its own context. */
void daemon_async_close(struct daemon_async *async);
