#include "base/worker.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "base/io.h"
#include "base/macros.h"

/* A thread that finds this many others idle exits, which gives its stack back. */
#define IDLE_THREADS_MAX 2

struct mr_worker {
    struct mr_job job;
    int done_fd, epoll_fd;
    bool busy;

    /* These are under the pool's lock. */
    enum {
        IDLE,
        QUEUED,
        RUNNING
    } state;
    bool abandoned;
    pthread_t thread; /* while it is RUNNING */
    struct mr_worker *next_queued;
};

static struct pool {
    pthread_mutex_t lock;
    pthread_cond_t wake;
    struct mr_worker *queue, *last_queued;
    unsigned idle_threads;
} pool;

int mr_thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};
    sigset_t blocked, before;

    sigfillset(&blocked);
    for (size_t i = 0; i < MR_COUNT_OF(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    const int failure = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return -failure;
}

struct mr_stall mr_stall_of(pthread_t thread)
{
    struct mr_stall stall = {.clock =
                                 CLOCK_MONOTONIC}; /* the fallback, which never reports a stall */

    pthread_getcpuclockid(thread, &stall.clock);
    return stall;
}

int64_t mr_stall_step(struct mr_stall *stall)
{
    const int64_t before = stall->cpu;
    struct timespec time = {0};

    clock_gettime(stall->clock, &time);
    stall->cpu = mr_clock_from_timespec(time);
    stall->length = stall->cpu == before ? stall->length + MR_STALL_STEP : 0;
    return stall->length;
}

/* A child of fork has none of the parent's threads. */
static void reset_pool(void)
{
    pool = (struct pool){.lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};
}

static void set_up_pool(void)
{
    reset_pool();
    pthread_atfork(NULL, NULL, reset_pool);
}

static void destroy(struct mr_worker *worker)
{
    worker->job.free(worker->job.context);
    mr_closep(&worker->done_fd);
    free(worker);
}

static int reserve_thread(void);

/*
 * The caller holds the pool's lock, which is released while the job runs. Each thread wakes one
 * more for the jobs that it leaves, so hundreds of short jobs at once do not need a thread each.
 */
static void run_next_job(void)
{
    struct mr_worker *worker = pool.queue;

    pool.queue = worker->next_queued;
    pool.idle_threads--;
    worker->state = RUNNING;
    worker->thread = pthread_self();
    if (pool.queue) {
        (void)reserve_thread();
        pthread_cond_signal(&pool.wake);
    }
    pthread_mutex_unlock(&pool.lock);
    worker->job.run(worker->job.context);
    pthread_mutex_lock(&pool.lock);

    worker->state = IDLE;
    if (worker->abandoned) {
        pthread_mutex_unlock(&pool.lock);
        destroy(worker);
        pthread_mutex_lock(&pool.lock);
    } else {
        eventfd_write(worker->done_fd, 1);
    }
    pool.idle_threads++;
}

static void *run_pool_thread(void *unused)
{
    pthread_mutex_lock(&pool.lock);
    while (pool.queue || pool.idle_threads <= IDLE_THREADS_MAX) {
        if (pool.queue)
            run_next_job();
        else
            pthread_cond_wait(&pool.wake, &pool.lock);
    }
    pool.idle_threads--;
    pthread_mutex_unlock(&pool.lock);
    return unused;
}

/* Makes sure that a thread is idle. The caller holds the lock. */
static int reserve_thread(void)
{
    pthread_t thread;

    if (pool.idle_threads > 0)
        return 0;
    const int result = mr_thread_start(&thread, run_pool_thread, NULL);
    if (result < 0)
        return result;
    pthread_detach(thread);
    pool.idle_threads++;
    return 0;
}

int mr_worker_new(struct mr_worker **worker, struct mr_job job)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (!job.context)
        return -ENOMEM;
    struct mr_worker *made = malloc(sizeof(*made));
    if (!made) {
        job.free(job.context);
        return -ENOMEM;
    }
    *made = (struct mr_worker){
        .job = job, .done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), .epoll_fd = -1};

    /* A limit on threads is reported here, because mr_worker_start() cannot fail. */
    int result = made->done_fd < 0 ? -errno : 0;
    pthread_once(&once, set_up_pool);
    pthread_mutex_lock(&pool.lock);
    if (result == 0)
        result = reserve_thread();
    pthread_mutex_unlock(&pool.lock);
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
    if (freed->epoll_fd >= 0)
        mr_io_epoll_remove(freed->epoll_fd, freed->done_fd);

    pthread_mutex_lock(&pool.lock);
    const bool abandoned = freed->abandoned = freed->state != IDLE;
    pthread_mutex_unlock(&pool.lock);
    if (!abandoned)
        destroy(freed);
}

void *mr_worker_context(const struct mr_worker *worker)
{
    return worker->job.context;
}

int mr_worker_add_to_epoll(struct mr_worker *worker, int epoll_fd, void *tag)
{
    const int result = mr_io_epoll_add(epoll_fd, worker->done_fd, tag);

    if (result == 0)
        worker->epoll_fd = epoll_fd;
    return result;
}

void mr_worker_start(struct mr_worker *worker)
{
    worker->busy = true;
    pthread_mutex_lock(&pool.lock);
    (void)reserve_thread(); /* without one, the job waits for the next thread that is free */
    const bool is_first = !pool.queue;

    *(is_first ? &pool.queue : &pool.last_queued->next_queued) = worker;
    pool.last_queued = worker;
    worker->next_queued = NULL;
    worker->state = QUEUED;
    pthread_mutex_unlock(&pool.lock);
    if (is_first)
        pthread_cond_signal(&pool.wake);
}

bool mr_worker_is_busy(const struct mr_worker *worker)
{
    return worker->busy;
}

bool mr_worker_is_done(const struct mr_worker *worker)
{
    if (!worker->busy)
        return false;

    /* The lock is also what makes the job's writes visible here. */
    pthread_mutex_lock(&pool.lock);
    const bool done = worker->state == IDLE;
    pthread_mutex_unlock(&pool.lock);
    return done;
}

bool mr_worker_collect(struct mr_worker *worker)
{
    eventfd_t count;

    if (!mr_worker_is_done(worker))
        return false;
    eventfd_read(worker->done_fd, &count);
    worker->busy = false;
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
    struct mr_stall stall = {0};
    int64_t stalled = 0;

    mr_worker_start(worker);
    while (!mr_worker_await(worker, mr_clock_now() + MR_STALL_STEP)) {
        pthread_mutex_lock(&pool.lock);
        if (worker->state == RUNNING) {
            stall.clock = mr_stall_of(worker->thread).clock;
            stalled = mr_stall_step(&stall);
        } else if (pool.idle_threads == 0) {
            stalled += MR_STALL_STEP;
        }
        pthread_mutex_unlock(&pool.lock);
        if (stalled >= MR_WORKER_STALL_MAX)
            return false;
    }
    return true;
}
