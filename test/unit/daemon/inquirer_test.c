#include <errno.h>
#include <semaphore.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "inquiry.h"

#define COUNT 70

static sem_t may_end; /* static, since a stalled thread outlives its test */
static unsigned answers[COUNT + 1];

static void reply(struct daemon_inquiry *inquiry)
{
    mr_buffer_printf(&inquiry->text, "%d", inquiry->pid);
}

static void stall(struct daemon_inquiry *inquiry)
{
    sem_wait(&may_end);
    reply(inquiry);
}

static void note(void *context, const struct daemon_inquiry *inquiry)
{
    (void)context;
    assert_int_equal(strtol(inquiry->text.data, NULL, 10), inquiry->pid);
    answers[inquiry->pid]++;
}

static int ask(struct daemon_inquirer *inquirer, pid_t pid, void (*run)(struct daemon_inquiry *))
{
    return daemon_inquirer_ask(inquirer, &(struct daemon_inquiry){.run = run, .pid = pid});
}

/* On a loaded machine any inquiry may be taken for stalled. */
static void collect_until(struct daemon_inquirer *inquirer, size_t stalled)
{
    assert_int_equal(daemon_inquirer_finish(inquirer), 0);
    for (; inquirer->stalled.count > stalled; usleep(1000))
        daemon_inquirer_collect(inquirer);
}

static void those_that_stall_hold_up_no_other_and_are_answered_late(void **state)
{
    struct daemon_inquirer inquirer = {.answer = note};

    (void)state;
    for (pid_t pid = 1; pid <= COUNT; pid++)
        assert_int_equal(ask(&inquirer, pid, pid == 5 || pid == 6 ? stall : reply), 0);
    collect_until(&inquirer, 2);
    for (pid_t pid = 1; pid <= COUNT; pid++)
        assert_int_equal(answers[pid], pid != 5 && pid != 6);
    assert_int_equal(ask(&inquirer, 5, stall), -EBUSY);

    sem_post(&may_end);
    sem_post(&may_end);
    collect_until(&inquirer, 0);
    for (pid_t pid = 1; pid <= COUNT; pid++)
        assert_int_equal(answers[pid], 1);

    assert_int_equal(ask(&inquirer, 5, stall), 0);
    collect_until(&inquirer, 1);
    daemon_inquirer_free(&inquirer);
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
