#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/units.h"
#include "proc/command.h"
#include "proc/maps/smaps.h"
#include "proc/privilege.h"
#include "proc/process.h"
#include "proc/status.h"
#include "watch/lookup.h"

#define ODD_NAME "a) R\n\\n \xff"

/* It runs `body`, and goes on from each pause_child() when we call resume_child(). */
static struct mr_process child;
static int to_child[2], from_child[2];

static void pause_child(void)
{
    char byte = '\n';
    if (write(from_child[1], &byte, 1) != 1 || read(to_child[0], &byte, 1) != 1)
        _exit(1);
}

static void await_child(void)
{
    char byte;
    assert_int_equal(read(from_child[0], &byte, 1), 1);
}

static void resume_child(void)
{
    assert_int_equal(write(to_child[1], "\n", 1), 1);
}

static void start_child(void (*body)(void))
{
    assert_int_equal(pipe2(to_child, O_CLOEXEC), 0);
    assert_int_equal(pipe2(from_child, O_CLOEXEC), 0);
    pid_t pid = fork();
    if (pid == 0) {
        close(to_child[1]);
        body();
        _exit(0);
    }
    close(to_child[0]);
    close(from_child[1]);
    await_child();
    assert_int_equal(mr_process_open(&child, pid, NULL), 0);
}

static int end_child(void **state)
{
    (void)state;
    if (child.pid > 0) {
        kill(child.pid, SIGKILL);
        waitpid(child.pid, NULL, 0);
        close(to_child[1]);
        close(from_child[0]);
    }
    mr_process_close(&child);
    return 0;
}

static void take_odd_name(void)
{
    static gid_t groups[2000];
    for (gid_t i = 0; i < MR_COUNT_OF(groups); i++)
        groups[i] = 100000 + i;
    setgroups(MR_COUNT_OF(groups), groups); /* as root: status then outgrows a page */
    prctl(PR_SET_NAME, ODD_NAME);
    pause_child();
}

static void an_odd_name_shifts_no_field(void **state)
{
    MR_CLEANUP(mr_closep) int fd = -1;
    struct mr_status status;
    struct mr_stat stat;
    (void)state;
    start_child(take_odd_name);
    assert_int_equal(mr_status_reread(&child, &fd, &status), 0);
    assert_string_equal(status.name, ODD_NAME);
    assert_int_equal(status.ppid, getpid());
    assert_int_equal(status.threads, 1);
    assert_int_equal(status.metrics[MR_RSS], status.rss);
    assert_int_equal(status.metrics[MR_PSS], MR_ABSENT);
    assert_int_equal(status.rss, status.rss_anon + status.rss_file + status.rss_shmem);
    assert_int_equal(mr_stat_read(&child, &stat), 0);
    assert_int_equal(stat.ppid, getpid());
    assert_true(stat.flags & MR_TASK_FORKED_NO_EXEC);
    assert_true(stat.minor_faults > 0);
}

static void a_zombie_gives_errors_and_not_zeros(void **state)
{
    MR_CLEANUP(mr_closep) int fd = -1;
    MR_CLEANUP(mr_space_free) struct mr_space space = {0};
    struct mr_status status;
    struct mr_totals totals;
    struct mr_process again;
    struct mr_error error;
    siginfo_t info;
    (void)state;
    start_child(pause_child);
    assert_int_equal(mr_status_reread(&child, &fd, &status), 0);
    assert_false(mr_process_is_gone(&child));

    resume_child();
    assert_int_equal(waitid(P_PID, (id_t)child.pid, &info, WEXITED | WNOWAIT), 0);
    assert_true(mr_process_is_gone(&child));
    assert_int_equal(mr_status_reread(&child, &fd, &status), -ESRCH);
    assert_int_equal(status.ppid, getpid());
    assert_int_equal(mr_smaps_read(&child, &space), -ESRCH);
    assert_int_equal(mr_rollup_read(&child, &totals), -ESRCH);
    assert_int_equal(mr_process_open(&again, child.pid, &error), -ESRCH);
    assert_non_null(strstr(error.message, "zombie"));
}

static void *wait_in_thread(void *unused)
{
    prctl(PR_SET_NAME, "worker");
    pause_child();
    return unused;
}

static void leave_a_thread_behind(void)
{
    pthread_t thread;
    prctl(PR_SET_NAME, "leader");
    pthread_create(&thread, NULL, wait_in_thread, NULL);
    syscall(SYS_exit, 0);
}

static int pick_other_thread(void *unused, pid_t tid)
{
    (void)unused;
    return tid == child.pid ? 0 : tid;
}

static void a_process_outlives_its_main_thread(void **state)
{
    MR_CLEANUP(mr_closep) int fd = -1;
    MR_CLEANUP(mr_space_free) struct mr_space space = {0};
    struct mr_status status;
    struct mr_totals totals;
    struct mr_totals sums;
    struct mr_stat stat;
    (void)state;
    start_child(leave_a_thread_behind);
    while (mr_stat_read(&child, &stat) == 0 && stat.state != 'Z')
        usleep(1000);

    assert_int_equal(mr_status_reread(&child, &fd, &status), 0);
    assert_string_equal(status.name, "leader");
    assert_int_equal(mr_smaps_read(&child, &space), 0);
    assert_int_equal(mr_rollup_read(&child, &totals), 0);
    mr_totals_of_space(&sums, &space);
    assert_in_range(totals.metrics[MR_RSS], sums.metrics[MR_RSS], sums.metrics[MR_RSS] + MR_MIB);

    struct mr_process thread;
    struct mr_error error;
    pid_t tid = mr_process_each_thread(&child, pick_other_thread, NULL);
    assert_int_equal(mr_process_open(&thread, tid, &error), -EINVAL);
    assert_non_null(strstr(error.message, "is a thread of"));
}

static void become_a_shell(void)
{
    char title[64];
    snprintf(title, sizeof title, "caf\xc3\xa9-%d", getpid());
    pause_child();
    dup2(to_child[0], STDIN_FILENO);
    dup2(from_child[1], STDOUT_FILENO);
    execl("/bin/sh", "sh", "-c", "echo; read line", title, NULL);
}

static void an_exec_is_noticed(void **state)
{
    MR_CLEANUP(mr_space_ref_close) struct mr_space_ref ref = MR_SPACE_REF_NONE;
    MR_CLEANUP(mr_target_free) struct mr_target target = {0};
    (void)state;
    start_child(become_a_shell);
    assert_int_equal(mr_space_ref_open(&ref, &child), 0);
    assert_true(mr_space_ref_is_current(&ref, &child));

    resume_child();
    await_child();
    assert_false(mr_space_ref_is_current(&ref, &child));
    assert_false(mr_process_is_gone(&child));
    assert_int_equal(mr_command_peek(&child, &target), 0);
    assert_string_equal(target.command[2], "echo; read line");
    assert_null(target.command[4]);
}

static void a_name_finds_one_process_and_never_us(void **state)
{
    char pattern[64];
    pid_t pid = 0;
    (void)state;
    start_child(become_a_shell);
    resume_child();
    await_child();
    snprintf(pattern, sizeof pattern, "line caf\xc3\xa9-(%d|none)$", child.pid);
    assert_int_equal(mr_lookup_name(pattern, &pid, NULL), 0);
    assert_int_equal(pid, child.pid);
    assert_int_equal(mr_lookup_name("(", &pid, NULL), -EINVAL);

    pid = 0;
    mr_lookup_name("process_test$", &pid, NULL);
    assert_int_not_equal(pid, getpid());
}

static void the_rollup_gives_null_for_what_it_lacks(void **state)
{
    struct mr_totals totals;
    (void)state;
    assert_int_equal(mr_rollup_parse("Pss: 4 kB\n", &totals), -EBADMSG);
    assert_int_equal(mr_rollup_parse("Rss: 64 kB\nPss: 40 kB\nSwapPss: 4 kB\nAnonymous: 32 kB\n"
                                     "AnonHugePages: 8 kB\nPrivate_Clean: 4 kB\n",
                                     &totals),
                     0);
    assert_int_equal(totals.metrics[MR_PSS], 40 * MR_KIB);
    assert_int_equal(totals.metrics[MR_HUGE_PAGES], 8 * MR_KIB);
    assert_int_equal(totals.metrics[MR_USS], MR_ABSENT);
    assert_int_equal(totals.metrics[MR_ANON_SWAP], MR_ABSENT);
    assert_int_equal(mr_rollup_parse("Rss: 64 kB\nPss_Anon: 16 kB\nSwapPss: 4 kB\n", &totals), 0);
    assert_int_equal(totals.metrics[MR_ANON_SWAP], 20 * MR_KIB);
}

static void join_many_groups(void)
{
    static gid_t groups[20000];

    for (size_t i = 0; i < MR_COUNT_OF(groups); i++)
        groups[i] = (gid_t)i;
    if (setgroups(MR_COUNT_OF(groups), groups) < 0 || setegid(7) < 0 || seteuid(9) < 0)
        _exit(1);
    (void)signal(SIGQUIT, _exit);
    pause_child();
}

static void a_long_line_of_status_hides_no_other(void **state)
{
    struct mr_status status;
    (void)state;
    if (geteuid() != 0 || mr_privilege_in_user_namespace())
        skip(); /* setgroups needs root */
    start_child(join_many_groups);
    assert_int_equal(mr_status_read(&child, &status), 0);
    assert_int_equal(status.uid, 9);
    assert_int_equal(status.gid, 7);
    assert_int_equal(status.inner_pid, child.pid);
    assert_true(status.caught_signals & 1U << (SIGQUIT - 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(an_odd_name_shifts_no_field, end_child),
        cmocka_unit_test_teardown(a_zombie_gives_errors_and_not_zeros, end_child),
        cmocka_unit_test_teardown(a_process_outlives_its_main_thread, end_child),
        cmocka_unit_test_teardown(a_long_line_of_status_hides_no_other, end_child),
        cmocka_unit_test(the_rollup_gives_null_for_what_it_lacks),
        cmocka_unit_test_teardown(an_exec_is_noticed, end_child),
        cmocka_unit_test_teardown(a_name_finds_one_process_and_never_us, end_child),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
