#include "daemon/async.h"

#include <errno.h>
#include <stddef.h>

#include "base/io.h"

int daemon_async_start(struct daemon_async *async, struct mr_job job, int epoll_fd, void *tag)
{
    *async = (struct daemon_async){.context = job.context, .epoll_fd = epoll_fd};
    int result = job.context ? mr_worker_new(&async->worker, job) : -ENOMEM;
    if (result == 0)
        result = mr_io_epoll_add(epoll_fd, mr_worker_fd(async->worker), tag);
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
        mr_io_epoll_remove(async->epoll_fd, mr_worker_fd(async->worker));
    mr_worker_freep(&async->worker);
    async->context = NULL;
}
