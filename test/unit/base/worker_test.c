#include <semaphore.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/macros.h"
#include "base/worker.h"

/* A job that ends when the test says so. Static, since an abandoned thread outlives its test. */
static sem_t began, may_end, freed;

static void run(void *context)
{
    sem_post(&began);
    sem_wait(&may_end);
    ++*(int *)context;
}

static void note_free(void *context)
{
    (void)context;
    sem_post(&freed);
}

static void each_job_is_collected_once(void **state)
{
    MR_CLEANUP(mr_closep) int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    struct mr_worker *worker = NULL;
    int runs = 0;

    (void)state;
    assert_int_equal(mr_worker_new(&worker, (struct mr_job){run, note_free, &runs}), 0);
    assert_int_equal(mr_worker_add_to_epoll(worker, epoll_fd, &runs), 0);
    for (int i = 1; i <= 3; i++) {
        struct epoll_event event;

        mr_worker_start(worker);
        sem_wait(&began);
        assert_false(mr_worker_collect(worker));
        sem_post(&may_end);
        assert_int_equal(epoll_wait(epoll_fd, &event, 1, -1), 1);
        assert_ptr_equal(event.data.ptr, &runs);
        assert_true(mr_worker_collect(worker));
        assert_false(mr_worker_collect(worker));
        assert_int_equal(runs, i);
    }
    mr_worker_freep(&worker);
    assert_int_equal(sem_trywait(&freed), 0);
}

static void a_stuck_job_keeps_its_context_and_holds_nobody_up(void **state)
{
    static int runs;
    struct mr_worker *worker = NULL;

    (void)state;
    assert_int_equal(mr_worker_new(&worker, (struct mr_job){run, note_free, &runs}), 0);
    mr_worker_start(worker);
    sem_wait(&began);
    mr_worker_freep(&worker);
    assert_int_equal(sem_trywait(&freed), -1);
    sem_post(&may_end);
    sem_wait(&freed);
    assert_int_equal(runs, 1);
}

static void count_run(void *context)
{
    ++*(int *)context;
}

static void keep(void *context)
{
    (void)context;
}

/* True if a new worker gets a thread and finishes. */
static bool runs_one_job(void)
{
    struct mr_worker *worker = NULL;
    int runs = 0;

    if (mr_worker_new(&worker, (struct mr_job){count_run, keep, &runs}) < 0)
        return false;
    const bool finished = mr_worker_run(worker);
    mr_worker_freep(&worker);
    return finished && runs == 1;
}

static void stuck_jobs_delay_no_other(void **state)
{
    enum {
        STUCK = 20
    };
    struct mr_worker *workers[STUCK];
    int runs[STUCK] = {0};

    (void)state;
    for (int i = 0; i < STUCK; i++)
        assert_int_equal(mr_worker_new(&workers[i], (struct mr_job){run, keep, &runs[i]}), 0);
    for (int i = 0; i < STUCK; i++)
        mr_worker_start(workers[i]);
    for (int i = 0; i < STUCK; i++)
        sem_wait(&began);
    assert_true(runs_one_job());

    for (int i = 0; i < STUCK; i++)
        sem_post(&may_end);
    for (int i = 0; i < STUCK; i++) {
        assert_true(mr_worker_await(workers[i], INT64_MAX));
        mr_worker_freep(&workers[i]);
    }
}

static void a_child_of_fork_gets_threads_of_its_own(void **state)
{
    int status;

    (void)state;
#ifdef __SANITIZE_THREAD__
    skip(); /* it allows no new thread after such a fork */
#endif
    assert_true(runs_one_job());
    const pid_t child = fork();
    if (child == 0)
        _exit(!runs_one_job());
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_job_is_collected_once),
        cmocka_unit_test(a_stuck_job_keeps_its_context_and_holds_nobody_up),
        cmocka_unit_test(stuck_jobs_delay_no_other),
        cmocka_unit_test(a_child_of_fork_gets_threads_of_its_own),
    };

    sem_init(&began, 0, 0);
    sem_init(&may_end, 0, 0);
    sem_init(&freed, 0, 0);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
