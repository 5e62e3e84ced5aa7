#include "watch/worker.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/macros.h"
#include "base/thread.h"

struct mr_worker {
    struct mr_job job;
    pthread_t thread;
    int done_fd;
    bool busy; /* as the owner sees it */

    pthread_mutex_t lock;
    pthread_cond_t wake;
    bool running;   /* from the start of a job to its end */
    bool quit;      /* there will be no more jobs */
    bool abandoned; /* nobody will join the thread, so it cleans up */
};

static void destroy(struct mr_worker *worker)
{
    worker->job.free(worker->job.context);
    mr_closep(&worker->done_fd);
    pthread_cond_destroy(&worker->wake);
    pthread_mutex_destroy(&worker->lock);
    free(worker);
}

static void *work(void *argument)
{
    struct mr_worker *worker = argument;

    pthread_mutex_lock(&worker->lock);
    while (!worker->quit) {
        if (!worker->running) {
            pthread_cond_wait(&worker->wake, &worker->lock);
            continue;
        }
        pthread_mutex_unlock(&worker->lock);
        worker->job.run(worker->job.context);
        pthread_mutex_lock(&worker->lock);
        worker->running = false;
        eventfd_write(worker->done_fd, 1);
    }
    bool abandoned = worker->abandoned;
    pthread_mutex_unlock(&worker->lock);

    if (abandoned)
        destroy(worker);
    return NULL;
}

int mr_worker_new(struct mr_worker **worker, struct mr_job job)
{
    struct mr_worker *made = malloc(sizeof(*made));

    if (!made) {
        job.free(job.context);
        return -ENOMEM;
    }
    *made = (struct mr_worker){
        .job = job,
        .done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .wake = PTHREAD_COND_INITIALIZER,
    };
    int result = made->done_fd < 0 ? -errno : mr_thread_start(&made->thread, work, made);
    if (result < 0) {
        destroy(made);
        return result;
    }
    *worker = made;
    return 0;
}

void mr_worker_freep(struct mr_worker **worker)
{
    struct mr_worker *freed = *worker;

    *worker = NULL;
    if (!freed)
        return;

    pthread_t thread = freed->thread;
    pthread_mutex_lock(&freed->lock);
    bool abandoned = freed->running;
    freed->abandoned = abandoned;
    freed->quit = true;
    pthread_cond_signal(&freed->wake);
    pthread_mutex_unlock(&freed->lock);

    if (abandoned) {
        pthread_detach(thread);
    } else {
        pthread_join(thread, NULL);
        destroy(freed);
    }
}

void mr_worker_start(struct mr_worker *worker)
{
    worker->busy = true;
    pthread_mutex_lock(&worker->lock);
    worker->running = true;
    pthread_mutex_unlock(&worker->lock);
    pthread_cond_signal(&worker->wake);
}

bool mr_worker_is_busy(const struct mr_worker *worker)
{
    return worker->busy;
}

int mr_worker_fd(const struct mr_worker *worker)
{
    return worker->done_fd;
}

bool mr_worker_collect(struct mr_worker *worker)
{
    eventfd_t count;

    if (!worker->busy || eventfd_read(worker->done_fd, &count) < 0)
        return false;
    /* The lock is what makes the job's writes visible here. */
    pthread_mutex_lock(&worker->lock);
    worker->busy = worker->running;
    pthread_mutex_unlock(&worker->lock);
    return true;
}

bool mr_worker_await(struct mr_worker *worker, int64_t limit)
{
    struct pollfd done = {.fd = worker->done_fd, .events = POLLIN};

    while (worker->busy) {
        if (mr_worker_collect(worker))
            return true;
        const int timeout = mr_clock_poll_timeout(limit);
        if (timeout == 0)
            break;
        (void)poll(&done, 1, timeout);
    }
    return false;
}

bool mr_worker_run(struct mr_worker *worker)
{
    struct mr_stall stall = mr_stall_of(worker->thread);

    mr_worker_start(worker);
    while (!mr_worker_await(worker, mr_clock_now() + MR_STALL_STEP))
        if (mr_stall_step(&stall) >= MR_WORKER_STALL_MAX)
            return false;
    return true;
}
