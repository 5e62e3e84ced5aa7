#include "proc/scanner.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <cmocka.h>

#include "base/macros.h"
#include "proc/status.h"

static struct mr_scanner scanner;
static int lifeline[2], answers[2]; /* every child lives until the lifeline is closed */

static int set_up(void **state)
{
    (void)state;
    return prctl(PR_SET_CHILD_SUBREAPER, 1) || pipe(lifeline) || pipe(answers) ||
           mr_scanner_list(&scanner);
}

static int tear_down(void **state)
{
    (void)state;
    for (int i = 0; i < 2; i++) {
        close(lifeline[i]);
        close(answers[i]);
    }
    while (wait(NULL) > 0)
        continue;
    mr_scanner_free(&scanner);
    return 0;
}

static void *send_id_and_wait(void *unused)
{
    pid_t id = (pid_t)syscall(SYS_gettid);

    (void)unused;
    close(lifeline[1]);
    _exit(write(answers[1], &id, sizeof id) < 0 || read(lifeline[0], &id, 1) < 0);
}

static pid_t read_id(void)
{
    pid_t id = 0;

    assert_int_equal(read(answers[0], &id, sizeof id), sizeof id);
    return id;
}

/* Starts a child, which starts a grandchild. */
static pid_t start_family(pid_t *grandchild)
{
    const pid_t child = fork();

    if (child == 0) {
        (void)!fork();
        send_id_and_wait(NULL);
    }
    *grandchild = read_id() + read_id() - child;
    return child;
}

/* The parent in the last entry for `pid` from index `first` on, or -1. */
static pid_t parent_in(const struct mr_list *list, size_t first, pid_t pid)
{
    pid_t parent = -1;

    for (size_t i = first; i < list->count; i++)
        parent = list->items[i].pid == pid ? list->items[i].ppid : parent;
    return parent;
}

/* Where the kernel hides the newest id, an update may put its full list off. */
static void update(void)
{
    if (scanner.last_id == 0)
        mr_scanner_list(&scanner);
    else
        mr_scanner_update(&scanner);
}

static void each_reader_sees_the_new_processes(void **state)
{
    struct mr_scan_position early = {0}, late = {0};
    pid_t grandchild;

    (void)state;
    assert_int_equal(mr_scanner_take_new(&scanner, &early), 0);
    assert_int_equal(mr_scanner_take_new(&scanner, &early), scanner.list.count);

    const pid_t child = start_family(&grandchild);
    update();
    const size_t first = mr_scanner_take_new(&scanner, &early);
    assert_int_equal(parent_in(&scanner.list, first, child), getpid());
    assert_int_equal(parent_in(&scanner.list, first, grandchild), child);
    assert_int_equal(mr_scanner_take_new(&scanner, &late), 0);

    assert_int_equal(mr_scanner_list(&scanner), 0);
    assert_int_equal(mr_scanner_take_new(&scanner, &early), 0);
}

static void a_newborn_orphan_is_entered_with_its_new_parent(void **state)
{
    pid_t grandchild;
    const pid_t child = start_family(&grandchild);
    const uint64_t edition = scanner.edition;

    (void)state;
    update();
    if (scanner.edition != edition)
        skip(); /* the ids wrapped or are hidden, so none is tried twice */
    assert_int_equal(kill(child, SIGKILL), 0);
    assert_int_equal(waitpid(child, NULL, 0), child);
    update();
    assert_int_equal(parent_in(&scanner.list, 0, grandchild), getpid());
}

static void a_thread_is_no_process_but_keeps_its_process_listed(void **state)
{
    const pid_t child = fork();
    struct mr_status status;
    pthread_t thread;

    (void)state;
    if (child == 0) {
        pthread_create(&thread, NULL, send_id_and_wait, NULL);
        syscall(SYS_exit, 0);
    }
    const pid_t tid = read_id();
    while (mr_status_peek(child, &status) == 0)
        usleep(1000);
    update();
    assert_int_equal(parent_in(&scanner.list, 0, child), getpid());
    assert_int_equal(parent_in(&scanner.list, 0, tid), -1);
}

/* The scanner is put in the state that a wrap leaves: many forks, and no new id to try. */
static void a_whole_wrap_between_updates_hides_no_process(void **state)
{
    pid_t grandchild;

    (void)state;
    if (scanner.fork_limit == 0 || scanner.last_id == 0)
        skip(); /* there are too many ids for a wrap, or they are hidden */
    const pid_t child = start_family(&grandchild);
    scanner.tried_twice = scanner.last_id = MR_MAX(child, grandchild);
    scanner.fork_limit = 1;
    scanner.list_cost = 0;
    mr_scanner_update(&scanner);
    assert_int_equal(parent_in(&scanner.list, 0, child), getpid());
    assert_true(scanner.fork_limit > 1);
}

static void descendants_come_after_their_parents(void **state)
{
    pid_t grandchild;
    const pid_t child = start_family(&grandchild);
    struct mr_list list = {0};

    (void)state;
    assert_int_equal(mr_list_descendants(&list, getpid()), 0);
    assert_int_equal(list.count, 2);
    assert_int_equal(list.items[0].pid, child);
    assert_int_equal(list.items[1].pid, grandchild);

    assert_int_equal(mr_list_all(&list), 0);
    assert_true(mr_list_is_us_or_above(&list, getppid()));
    assert_false(mr_list_is_us_or_above(&list, child));
    free(list.items);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(each_reader_sees_the_new_processes),
        TEST(a_newborn_orphan_is_entered_with_its_new_parent),
        TEST(a_thread_is_no_process_but_keeps_its_process_listed),
        TEST(a_whole_wrap_between_updates_hides_no_process),
        TEST(descendants_come_after_their_parents),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
