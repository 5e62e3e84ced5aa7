#include <errno.h>
#include <semaphore.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "daemon/find/scan.h"

#define COUNT 70

static sem_t may_end; /* static, since a stalled thread outlives its test */
static unsigned answers[COUNT + 1];

static void reply(struct daemon_query *query)
{
    mr_buffer_printf(&query->text, "%d", query->pid);
}

static void stall(struct daemon_query *query)
{
    sem_wait(&may_end);
    reply(query);
}

static void note(void *context, const struct daemon_query *query)
{
    (void)context;
    assert_int_equal(strtol(query->text.data, NULL, 10), query->pid);
    answers[query->pid]++;
}

static int ask(struct daemon_query_runner *runner, pid_t pid, void (*run)(struct daemon_query *))
{
    return daemon_query_runner_submit(runner, &(struct daemon_query){.run = run, .pid = pid});
}

/* On a loaded machine any query may be taken for stalled. */
static void collect_until(struct daemon_query_runner *runner, size_t stalled)
{
    assert_int_equal(daemon_query_runner_finish(runner), 0);
    for (; runner->stalled.count > stalled; usleep(1000))
        daemon_query_runner_collect(runner);
}

static void those_that_stall_hold_up_no_other_and_are_answered_late(void **state)
{
    struct daemon_query_runner runner = {.answer = note};

    (void)state;
    for (pid_t pid = 1; pid <= COUNT; pid++)
        assert_int_equal(ask(&runner, pid, pid == 5 || pid == 6 ? stall : reply), 0);
    collect_until(&runner, 2);
    for (pid_t pid = 1; pid <= COUNT; pid++)
        assert_int_equal(answers[pid], pid != 5 && pid != 6);
    assert_int_equal(ask(&runner, 5, stall), -EBUSY);

    sem_post(&may_end);
    sem_post(&may_end);
    collect_until(&runner, 0);
    for (pid_t pid = 1; pid <= COUNT; pid++)
        assert_int_equal(answers[pid], 1);

    assert_int_equal(ask(&runner, 5, stall), 0);
    collect_until(&runner, 1);
    daemon_query_runner_free(&runner);
    assert_int_equal(answers[5], 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(those_that_stall_hold_up_no_other_and_are_answered_late),
    };

    sem_init(&may_end, 0, 0);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
