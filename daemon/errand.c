#include "errand.h"

#include <errno.h>
#include <stddef.h>
#include <sys/epoll.h>

int daemon_errand_start(struct daemon_errand *errand, struct mr_job job, int epoll_fd, void *tag)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = tag};

    *errand = (struct daemon_errand){.context = job.context, .epoll_fd = epoll_fd};
    int result = job.context ? mr_worker_new(&errand->worker, job) : -ENOMEM;
    if (result == 0 && epoll_ctl(epoll_fd, EPOLL_CTL_ADD, mr_worker_fd(errand->worker), &event) < 0)
        result = -errno;
    if (result < 0)
        daemon_errand_close(errand);
    else
        mr_worker_start(errand->worker);
    return result;
}

bool daemon_errand_collect(struct daemon_errand *errand)
{
    return errand->worker && mr_worker_collect(errand->worker);
}

void daemon_errand_close(struct daemon_errand *errand)
{
    if (errand->worker)
        epoll_ctl(errand->epoll_fd, EPOLL_CTL_DEL, mr_worker_fd(errand->worker), NULL);
    mr_worker_freep(&errand->worker);
    errand->context = NULL;
}
