/* A worker whose descriptor is in the loop's epoll set for as long as the loop wants its result. */
#pragma once

#include "run/worker.h"

/* Zero it to start. */
struct daemon_errand {
    struct mr_worker *worker; /* NULL while there is none */
    void *context;            /* the job's */
    int epoll_fd;
};

/*
 * Starts the job. `tag` comes with the epoll event that tells its end. The errand owns the job's
 * context from here on, also if this fails; a NULL one gives -ENOMEM.
 */
int daemon_errand_start(struct daemon_errand *errand, struct mr_job job, int epoll_fd, void *tag);

bool daemon_errand_collect(struct daemon_errand *errand); /* true, once, when it has been done */

/* It does not wait: a job under way frees its own context. */
void daemon_errand_close(struct daemon_errand *errand);
