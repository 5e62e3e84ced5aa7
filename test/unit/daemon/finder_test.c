#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

#include <cmocka.h>

#include "daemon/find/finder.h"

#define NOBODY 65534
#define SCANS_MAX 3000

/* This program again, as "SCRATCH/old", obeying one letter at a time until its input ends. */
struct subject {
    pid_t pid;
    int fd;
};

static char scratch[32];
static struct subject subjects[64];
static size_t subject_count;
static struct mr_scanner scanner;
static struct daemon_finder *finder;
static char problem[1024]; /* the last that was reported */
static unsigned problems;

static void *wait_for_end_of_input(void *unused)
{
    char letter;

    while (read(STDIN_FILENO, &letter, 1) > 0)
        continue;
    return unused;
}

static int run_subject(char *title)
{
    pthread_t thread;
    pid_t answer = getpid();
    char letter;

    while (write(STDIN_FILENO, &answer, sizeof(answer)) > 0 && read(STDIN_FILENO, &letter, 1) > 0) {
        if (letter == 't' || letter == 'e')
            (void)stpcpy(strrchr(title, '/'), "/new");
        if (letter == 'e')
            execl("/proc/self/exe", title, "subject", NULL);
        if (letter == 'f' && (answer = fork()) == 0)
            _exit(wait_for_end_of_input(NULL) != NULL);
        if (letter == 'u' && setuid(NOBODY) < 0)
            break;
        if (letter == 'm' && pthread_create(&thread, NULL, wait_for_end_of_input, NULL) == 0)
            syscall(SYS_exit, 0);
    }
    _exit(0);
}

static pid_t read_answer(struct subject subject)
{
    pid_t answer = 0;

    assert_int_equal(read(subject.fd, &answer, sizeof(answer)), sizeof(answer));
    return answer;
}

static pid_t send_command(struct subject subject, char letter)
{
    assert_int_equal(write(subject.fd, &letter, 1), 1);
    return letter == 'm' ? 0 : read_answer(subject);
}

static struct subject start(void)
{
    char title[64];
    int ends[2];

    (void)snprintf(title, sizeof(title), "%s/old", scratch);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    const pid_t pid = fork();
    if (pid == 0) {
        dup2(ends[1], STDIN_FILENO);
        execl("/proc/self/exe", title, "subject", NULL);
        _exit(1);
    }
    close(ends[1]);
    subjects[subject_count] = (struct subject){pid, ends[0]};
    read_answer(subjects[subject_count]);
    return subjects[subject_count++];
}

static void make_zombie(struct subject subject)
{
    siginfo_t info;

    kill(subject.pid, SIGKILL);
    assert_int_equal(waitid(P_PID, (id_t)subject.pid, &info, WEXITED | WNOWAIT), 0);
}

MR_PRINTF(2, 3) static void put(const char *path, const char *format, ...)
{
    FILE *file = fopen(path, "we");
    va_list arguments;

    assert_non_null(file);
    va_start(arguments, format);
    (void)vfprintf(file, format, arguments);
    va_end(arguments);
    assert_int_equal(fclose(file), 0);
}

/* Every value starts with the scratch folder's name, so that no other process matches. */
static void watch(const char *key, const char *rest)
{
    MR_CLEANUP(daemon_config_free) struct daemon_config config = {0};
    struct mr_error error;

    put("conf", "[target a]\n%s = %s/%s\n", key, scratch, rest);
    if (daemon_config_load(&config, "conf", &error) < 0)
        fail_msg("%s", error.message);
    daemon_finder_freep(&finder);
    assert_int_equal(daemon_finder_new(&finder, &config), 0);
}

static const struct daemon_found *scan(void)
{
    mr_scanner_update(&scanner);
    daemon_finder_prepare(finder, &scanner);
    const struct daemon_found *found = daemon_finder_scan(finder);

    if (found->problem) {
        (void)snprintf(problem, sizeof(problem), "%s", found->problem);
        problems++;
    }
    return found;
}

static void scan_often(void)
{
    for (int i = 0; i < 8; i++)
        scan();
}

/* Scans until just these, or fewer for each 0, are found: a loaded machine may delay an answer. */
static void expect(pid_t a, pid_t b)
{
    for (int i = 0; i < SCANS_MAX; i++, usleep(1000)) {
        const struct daemon_found *found = scan();

        if (!found->failing && found->count == (size_t)(a != 0) + (b != 0) &&
            (!a || found->items[0] == (b ? MR_MIN(a, b) : a)) &&
            (!b || found->items[1] == MR_MAX(a, b)))
            return;
    }
    fail_msg("%d and %d were not found; last problem: %s", a, b, problem);
}

static void expect_problem(const char *words)
{
    problem[0] = '\0';
    for (int i = 0; i < SCANS_MAX && !strstr(problem, words); i++, usleep(1000))
        assert_int_equal(scan()->count, 0);
    if (!strstr(problem, words))
        fail_msg("'%s' is not in '%s'", words, problem);
}

static void matches_come_and_go_and_a_zombie_is_none(void **state)
{
    (void)state;
    watch("name", "old subject$");
    expect(0, 0);
    const struct subject first = start(), second = start();
    expect(first.pid, second.pid);
    make_zombie(first);
    expect(second.pid, 0);
}

static void a_late_exec_or_title_is_noticed_among_many_that_run(void **state)
{
    (void)state;
    watch("name", "new");
    while (subject_count < 50)
        start();
    scan_often();
    send_command(subjects[48], 't');
    send_command(subjects[49], 'e');
    for (int i = 0; i < SCANS_MAX; i++) {
        for (size_t j = 0; j < subject_count; j++)
            send_command(subjects[j], ' ');
        if (scan()->count == 2)
            break;
    }
    assert_int_equal(scan()->count, 2);
    expect(subjects[48].pid, subjects[49].pid);
}

static void a_descendant_is_a_root_only_when_it_must_be(void **state)
{
    const struct subject parent = start();
    const pid_t child = send_command(parent, 'f');

    (void)state;
    watch("name", "old\nchildren = no");
    expect(parent.pid, child);
    watch("name", "old");
    scan_often();
    expect(parent.pid, 0);
    make_zombie(parent);
    expect(child, 0);
}

static void an_orphan_that_the_scanner_enters_twice_is_found_once(void **state)
{
    (void)state;
    watch("name", "old");
    expect(0, 0);
    const struct subject parent = start();
    const pid_t child = send_command(parent, 'f');
    mr_scanner_update(&scanner);
    make_zombie(parent);
    expect(child, 0);
    assert_int_equal(scan()->count, 1);
}

static void a_process_without_its_main_thread_still_matches(void **state)
{
    const struct subject subject = start();
    char path[32], size = '1';

    (void)state;
    send_command(subject, 'm');
    (void)snprintf(path, sizeof(path), "/proc/%d/statm", subject.pid);
    MR_CLEANUP(mr_closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
    while (pread(fd, &size, 1, 0) == 1 && size != '0')
        usleep(1000);
    watch("name", "old");
    expect(subject.pid, 0);
}

static void the_user_is_followed_as_it_changes(void **state)
{
    (void)state;
    if (geteuid() != 0)
        skip();
    const struct subject subject = start();
    watch("name", "old\nuser = 65534");
    scan_often();
    expect(0, 0);
    send_command(subject, 'u');
    expect(subject.pid, 0);
}

static void a_pidfile_is_read_as_programs_write_it(void **state)
{
    const struct subject first = start(), second = start();

    (void)state;
    watch("pidfile", "pid");
    expect(0, 0);
    put("pid", "%d", first.pid);
    expect(first.pid, 0);
    put("pid", "\xef\xbb\xbf  %d \r\n/var/lib/data\r\n", second.pid);
    expect(second.pid, 0);
    make_zombie(second);
    expect(0, 0);
    put("pid", "\n");
    expect(0, 0);
    put("pid", "%d\n", getpid());
    expect(0, 0);
}

static void a_bad_pidfile_is_reported_once(void **state)
{
    const struct subject subject = start();
    static const char *const junk[] = {"secret", "-1", "0", "1 2", "1x", "99999999999999999999999"};

    (void)state;
    for (size_t i = 0; i < MR_COUNT_OF(junk); i++) {
        watch("pidfile", "pid");
        put("pid", "%s\n", junk[i]);
        expect_problem("its first line is not a pid");
    }
    problems = 0;
    assert_true(scan()->failing);
    assert_int_equal(problems, 0);

    put("pid", "%d\n", subject.pid);
    const struct timespec earlier = {.tv_sec = time(NULL) - 3600};
    assert_int_equal(utimensat(AT_FDCWD, "pid", (struct timespec[]){earlier, earlier}, 0), 0);
    expect_problem("is stale");
    assert_int_equal(truncate("pid", 1 << 30), 0);
    expect_problem(strerror(EFBIG));
    assert_int_equal(unlink("pid") || mkfifo("pid", 0600), 0);
    expect_problem("not a regular file");
}

static void a_users_pidfile_names_only_that_users_process(void **state)
{
    (void)state;
    if (geteuid() != 0)
        skip();
    const struct subject subject = start();
    put("real", "%d\n", subject.pid);
    assert_int_equal(symlink("real", "pid") || lchown("pid", NOBODY, NOBODY), 0);
    watch("pidfile", "pid");
    expect_problem("belongs to uid 65534");
    watch("pidfile", "pid\nuser = 0");
    expect(subject.pid, 0);
    send_command(subject, 'u');
    watch("pidfile", "pid");
    expect(subject.pid, 0);
}

static void a_cgroup_has_its_subgroups(void **state)
{
    const struct subject first = start(), second = start(), outsider = start();

    (void)state;
    watch("cgroup", "g");
    expect(0, 0);
    assert_int_equal(mkdir("g", 0700) || mkdir("g/a", 0700) || mkdir("g/a/b", 0700), 0);
    expect_problem("is not a cgroup");
    put("cgroup.procs", "%d\n", outsider.pid);
    assert_int_equal(symlink("..", "g/up"), 0);
    put("g/cgroup.procs", "%d\n%d\n%d\n", second.pid, getpid(), send_command(first, 'f'));
    put("g/a/b/cgroup.procs", "%d\n%d", second.pid, first.pid);
    expect(first.pid, second.pid);

    put("g/a/b/cgroup.procs", "0\n");
    put("g/cgroup.procs", "\n");
    expect_problem("outside this pid namespace");
    put("g/cgroup.procs", "junk\n");
    expect_problem("must have a process id on each line");
}

static int enter(void **state)
{
    (void)state;
    (void)stpcpy(scratch, "/tmp/finder-test.XXXXXX");
    return mkdtemp(scratch) ? chdir(scratch) : -1;
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static int leave(void **state)
{
    (void)state;
    daemon_finder_freep(&finder);
    mr_scanner_free(&scanner);
    for (; subject_count > 0; subject_count--) {
        close(subjects[subject_count - 1].fd);
        kill(subjects[subject_count - 1].pid, SIGKILL);
        waitpid(subjects[subject_count - 1].pid, NULL, 0);
    }
    return nftw(scratch, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, enter, leave)

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(matches_come_and_go_and_a_zombie_is_none),
        TEST(a_late_exec_or_title_is_noticed_among_many_that_run),
        TEST(a_descendant_is_a_root_only_when_it_must_be),
        TEST(an_orphan_that_the_scanner_enters_twice_is_found_once),
        TEST(a_process_without_its_main_thread_still_matches),
        TEST(the_user_is_followed_as_it_changes),
        TEST(a_pidfile_is_read_as_programs_write_it),
        TEST(a_bad_pidfile_is_reported_once),
        TEST(a_users_pidfile_names_only_that_users_process),
        TEST(a_cgroup_has_its_subgroups),
    };

    if (argc == 2 && strcmp(argv[1], "subject") == 0)
        return run_subject(argv[0]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
