#include "async.h"

#include <errno.h>
#include <stddef.h>
#include <sys/epoll.h>

int daemon_async_start(struct daemon_async *async, struct mr_job job, int epoll_fd, void *tag)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = tag};

    *async = (struct daemon_async){.context = job.context, .epoll_fd = epoll_fd};
    int result = job.context ? mr_worker_new(&async->worker, job) : -ENOMEM;
    if (result == 0 && epoll_ctl(epoll_fd, EPOLL_CTL_ADD, mr_worker_fd(async->worker), &event) < 0)
        result = -errno;
    if (result < 0)
        daemon_async_close(async);
    else
        mr_worker_start(async->worker);
    return result;
}

bool daemon_async_collect(struct daemon_async *async)
{
    return async->worker && mr_worker_collect(async->worker);
}

void daemon_async_close(struct daemon_async *async)
{
    if (async->worker)
        epoll_ctl(async->epoll_fd, EPOLL_CTL_DEL, mr_worker_fd(async->worker), NULL);
    mr_worker_freep(&async->worker);
    async->context = NULL;
}
