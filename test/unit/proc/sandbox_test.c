#include <fcntl.h>
#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/io.h"
#include "launch/launch.h"
#include "proc/sandbox.h"
#include "sandboxes.h"

#define PATIENCE (60 * MR_SECOND)

static struct mr_sandbox sandbox;

static void start(void (*serve)(int socket_fd))
{
    struct mr_error error;

    need_sandbox();
    if (mr_sandbox_start(&sandbox, serve, &error) < 0)
        fail_msg("the sandbox %s", error.message);
}

static int stop(void **state)
{
    (void)state;
    mr_sandbox_stop(&sandbox);
    return has_child() ? -1 : 0;
}

static ssize_t receive(void *bytes, size_t size)
{
    return mr_sandbox_receive(&sandbox, bytes, size, &(int64_t){PATIENCE});
}

/* Answers each message with the first byte of the file that came with it, or else with its own. */
static void echo(int socket_fd)
{
    for (char byte;;) {
        int fd;

        mr_sandbox_child_receive(socket_fd, &byte, 1, &fd);
        if (fd >= 0 && pread(fd, &byte, 1, 0) != 1)
            return;
        mr_sandbox_child_send(socket_fd, &byte, 1);
    }
}

static void assert_echoes(int fd, char expected)
{
    char byte = 0;

    assert_int_equal(mr_sandbox_send(&sandbox, "e", 1, fd), 0);
    assert_int_equal(receive(&byte, 1), 1);
    assert_int_equal(byte, expected);
}

static void assert_proc_has(const char *name, const char *wanted)
{
    char path[64], text[8192];

    snprintf(path, sizeof path, "/proc/%d/%s", sandbox.child.pid, name);
    assert_true(mr_io_read_file(AT_FDCWD, path, text, sizeof text) > 0);
    if (!strstr(text, wanted))
        fail_msg("%s lacks '%s':\n%s", path, wanted, text);
}

static void the_child_has_no_privileges(void **state)
{
    const unsigned uid = geteuid() ?: MR_SANDBOX_NOBODY;
    const unsigned gid = geteuid() ? getegid() : MR_SANDBOX_NOBODY;
    char text[128];
    struct stat status;

    (void)state;
    start(echo);
    snprintf(text, sizeof text, "Uid:\t%u\t%u\t%u\t%u\nGid:\t%u\t%u\t%u\t%u\n", uid, uid, uid, uid,
             gid, gid, gid, gid);
    assert_proc_has("status", text);
    assert_proc_has("status", "CapInh:\t0000000000000000\nCapPrm:\t0000000000000000\n"
                              "CapEff:\t0000000000000000\n");
    assert_proc_has("status", "CapAmb:\t0000000000000000\n");
    assert_proc_has("status", "NoNewPrivs:\t1\n");
    assert_proc_has("status", "Seccomp:\t2\n");
    assert_proc_has("oom_score_adj", "1000");
    assert_proc_has("limits", "Max cpu time              600                  600 ");

    /* The files of a process that is not dumpable belong to root. */
    snprintf(text, sizeof text, "/proc/%d/status", sandbox.child.pid);
    assert_int_equal(stat(text, &status), 0);
    assert_int_not_equal(status.st_uid, uid);
}

static int inherited_fd;

static int error_of(long result)
{
    return result < 0 ? errno : 0;
}

/* Without the filter, each of these would succeed or fail in another way. */
static void try_calls(int socket_fd)
{
    char byte;
    struct stat status;
    const int errors[] = {
        error_of(pread(inherited_fd, &byte, 1, 0)),
        error_of(write(STDERR_FILENO, "", 0)),
        error_of(open("/dev/null", O_RDONLY)),
        error_of(stat("/", &status)),
        error_of(socket(AF_UNIX, SOCK_DGRAM, 0)),
        error_of(kill(0, 0)),
        error_of(execv("", (char *[]){(char[]){""}, NULL})),
        error_of(syscall(SYS_clone, CLONE_THREAD, 0, 0, 0, 0)),
        error_of(prctl(PR_SET_PDEATHSIG, 0L, 0L, 0L, 0L)),
    };

    mr_sandbox_child_send(socket_fd, errors, sizeof errors);
}

static void the_child_reaches_no_file_socket_or_process(void **state)
{
    const int expected[] = {EBADF, EBADF, EPERM, EPERM, EPERM, EPERM, EPERM, EPERM, EPERM};
    int errors[MR_COUNT_OF(expected)];
    MR_CLEANUP(mr_closep) int fd = open("/proc/self/exe", O_RDONLY);

    (void)state;
    inherited_fd = fcntl(fd, F_DUPFD, 100);
    start(try_calls);
    close(inherited_fd);
    assert_int_equal(receive(errors, sizeof errors), sizeof errors);
    for (size_t i = 0; i < MR_COUNT_OF(errors); i++)
        assert_int_equal(errors[i], expected[i]);
}

static void the_child_reads_a_file_that_it_is_sent(void **state)
{
    MR_CLEANUP(mr_closep) int fd = open("/proc/self/exe", O_RDONLY);

    (void)state;
    start(echo);
    assert_echoes(fd, '\177');
    assert_echoes(-1, 'e');
}

static void crash(int socket_fd)
{
    (void)socket_fd;
    abort();
}

static void a_crash_is_an_error(void **state)
{
    (void)state;
    start(crash);
    assert_int_equal(receive(&(char){0}, 1), -EPIPE);
    assert_int_equal(mr_process_sleep(&sandbox.child, PATIENCE), -ESRCH);
    assert_int_equal(mr_sandbox_send(&sandbox, "e", 1, -1), -EPIPE);
}

static void spin(int socket_fd)
{
    for (volatile int forever = socket_fd; forever >= 0;)
        continue;
}

static void a_hang_times_out_and_its_cpu_time_is_ours(void **state)
{
    (void)state;
    start(spin);

    const int64_t thread = mr_clock_thread_cpu(), process = mr_clock_process_cpu();
    const int64_t used = mr_process_cpu_time(&sandbox.child) + 100 * MR_MILLISECOND;
    while (mr_process_cpu_time(&sandbox.child) < used) {
        int64_t time_left = 200 * MR_MILLISECOND;

        assert_int_equal(mr_sandbox_receive(&sandbox, &(char){0}, 1, &time_left), -ETIMEDOUT);
        assert_int_equal(time_left, 0);
    }
    mr_sandbox_stop(&sandbox);
    assert_true(mr_clock_thread_cpu() - thread >= 99 * MR_MILLISECOND);
    assert_true(mr_clock_process_cpu() - process >= 99 * MR_MILLISECOND);
}

static void take_memory(int socket_fd)
{
    const size_t piece = 256 * MR_MIB;
    uint64_t taken = 0;

    while (taken < 2 * MR_SANDBOX_MEMORY &&
           mmap(NULL, piece, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED)
        taken += piece;
    mr_sandbox_child_send(socket_fd, &taken, sizeof taken);
}

static void memory_is_limited(void **state)
{
    uint64_t taken;

    (void)state;
    start(take_memory);
    assert_int_equal(receive(&taken, sizeof taken), sizeof taken);
    assert_in_range(taken, MR_SANDBOX_MEMORY - 256 * MR_MIB, MR_SANDBOX_MEMORY);
}

static void a_long_message_is_refused(void **state)
{
    (void)state;
    start(take_memory);
    assert_int_equal(receive(&(char){0}, 1), -EMSGSIZE);
}

static void *start_echo(void *result)
{
    *(int *)result = mr_sandbox_start(&sandbox, echo, NULL);
    return NULL;
}

static void the_child_outlives_the_thread_that_started_it(void **state)
{
    pthread_t thread;
    int result = -1;

    (void)state;
    need_sandbox();
    assert_int_equal(pthread_create(&thread, NULL, start_echo, &result), 0);
    pthread_join(thread, NULL);
    assert_int_equal(result, 0);
    assert_int_equal(mr_process_sleep(&sandbox.child, 100 * MR_MILLISECOND), 0);
    assert_echoes(-1, 'e');
}

static void the_child_is_not_among_those_of_a_launch(void **state)
{
    (void)state;
    start(echo);
    assert_true(has_child());
    assert_int_equal(mr_launch_find_exited(), -ECHILD);
}

/* The child spins, so it does not notice that its socket has closed. */
static void the_child_dies_with_its_parent(void **state)
{
    int ends[2], status;
    pid_t orphan = 0;

    (void)state;
    need_sandbox();
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(prctl(PR_SET_CHILD_SUBREAPER, 1L, 0L, 0L, 0L), 0);
    const pid_t parent = fork();
    if (parent == 0)
        _exit(mr_sandbox_start(&sandbox, spin, NULL) < 0 ||
              mr_io_write_all(ends[1], &sandbox.child.pid, sizeof orphan) < 0);
    close(ends[1]);
    assert_int_equal(read(ends[0], &orphan, sizeof orphan), sizeof orphan);
    close(ends[0]);
    assert_int_equal(waitpid(parent, NULL, 0), parent);

    MR_CLEANUP(mr_closep) int pidfd = (int)syscall(SYS_pidfd_open, orphan, 0);
    const int died = poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, 60000);
    kill(orphan, SIGKILL);
    assert_int_equal(waitpid(orphan, &status, 0), orphan);
    assert_int_equal(died, 1);
    assert_int_equal(WTERMSIG(status), SIGKILL);
}

static atomic_bool is_churning;

static void churn_once(void)
{
    for (size_t size = 8; size < 512 * MR_KIB; size += size / 4) {
        void *volatile block = malloc(size);
        free(block);
    }
}

static void *churn(void *unused)
{
    while (is_churning)
        churn_once();
    return unused;
}

static void churn_and_echo(int socket_fd)
{
    churn_once();
    echo(socket_fd);
}

static void the_child_can_allocate_though_another_thread_did_at_the_fork(void **state)
{
    pthread_t thread;

    (void)state;
    need_sandbox();
    is_churning = true;
    assert_int_equal(pthread_create(&thread, NULL, churn, NULL), 0);
    for (int i = 0; i < 10; i++) {
        start(churn_and_echo);
        assert_echoes(-1, 'e');
        mr_sandbox_stop(&sandbox);
    }
    is_churning = false;
    pthread_join(thread, NULL);
}

#define TEST(name) cmocka_unit_test_teardown(name, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_child_has_no_privileges),
        TEST(the_child_reaches_no_file_socket_or_process),
        TEST(the_child_reads_a_file_that_it_is_sent),
        TEST(a_crash_is_an_error),
        TEST(a_hang_times_out_and_its_cpu_time_is_ours),
        TEST(memory_is_limited),
        TEST(a_long_message_is_refused),
        TEST(the_child_outlives_the_thread_that_started_it),
        TEST(the_child_is_not_among_those_of_a_launch),
        TEST(the_child_dies_with_its_parent),
        TEST(the_child_can_allocate_though_another_thread_did_at_the_fork),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
