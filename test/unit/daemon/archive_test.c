#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <poll.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/units.h"
#include "daemon/archive/archive.h"
#include "daemon/archive/store.h"

#define DAY (86400 * MR_SECOND)
#define PATIENCE (60 * MR_SECOND)
#define AWAIT(condition)                                      \
    for (const int64_t since = mr_clock_now(); !(condition);) \
    run_loop_once(since)

/* Each test works in a folder of its own, with the state_dir "state". */
static char scratch[40];
static struct daemon_caps caps;
static struct daemon_archive *archive;
static _Atomic bool disk_hangs;

/* The archive calls this for each new file, so it stands for a disk that does not answer. */
int fchmod(int fd, mode_t mode)
{
    while (disk_hangs)
        usleep(1000);
    return (int)syscall(SYS_fchmod, fd, mode);
}

static void run_loop_once(int64_t waiting_since)
{
    assert_true(mr_clock_now() - waiting_since < PATIENCE);
    daemon_archive_tick(archive, mr_clock_now());
    (void)poll(&(struct pollfd){.fd = daemon_archive_fd(archive), .events = POLLIN}, 1, 2);
}

static void open_archive(void)
{
    assert_int_equal(daemon_archive_new(&archive, "state", &caps, NULL), 0);
}

static int set_up(void **state)
{
    (void)state;
    strcpy(scratch, "/tmp/memrecorder-archive-XXXXXX");
    caps = (struct daemon_caps){8 * MR_KIB, DAY, 64 * MR_MIB, DAY};
    return mkdtemp(scratch) ? chdir(scratch) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *where)
{
    (void)status, (void)kind, (void)where;
    return remove(path);
}

static int tear_down(void **state)
{
    (void)state;
    disk_hangs = false;
    daemon_archive_freep(&archive);
    return chdir("/") < 0 ? -1 : nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static size_t count(const char *pattern)
{
    glob_t found;
    const size_t paths = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0;

    globfree(&found);
    return paths;
}

static void for_each(const char *pattern, void (*act)(const char *path))
{
    glob_t found;

    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++)
        act(found.gl_pathv[i]);
    globfree(&found);
}

static uint64_t measured;

static void measure(const char *path)
{
    struct stat status;

    if (lstat(path, &status) == 0)
        measured += daemon_folder_round_size((uint64_t)status.st_size);
}

static uint64_t bytes_on_disk(void)
{
    measured = count("state/*/*") * DAEMON_FOLDER_BLOCK;
    for_each("state/*/*/*", measure);
    return measured;
}

static void send_event(struct daemon_archive_run *run, struct mr_event event)
{
    const struct mr_sink sink = daemon_archive_run_sink(run);

    assert_int_equal(sink.take(sink.context, &event), 0);
    daemon_archive_tick(archive, mr_clock_now());
}

static struct daemon_archive_run *begin_run(const char *target)
{
    const struct mr_start start = {.pid = 7, .interval = MR_SECOND};
    struct daemon_archive_run *run = NULL;

    assert_int_equal(daemon_archive_run_new(&run, archive, target), 0);
    send_event(run, (struct mr_event){.kind = MR_EVENT_START, .start = &start});
    send_event(run, (struct mr_event){.kind = MR_EVENT_JOIN, .join = {0, 7, "app"}});
    return run;
}

static void sample(struct daemon_archive_run *run, int64_t second)
{
    const struct mr_reading reading = {0, 64 * MR_MIB, 0};

    send_event(run, (struct mr_event){MR_EVENT_LIGHT, second * MR_SECOND, .light = {&reading, 1}});
}

static void end_run(struct daemon_archive_run *run, int64_t second)
{
    send_event(run, (struct mr_event){MR_EVENT_END, second * MR_SECOND, .end = {.exit_code = -1}});
    daemon_archive_run_freep(&run);
}

/* About 50 bytes a second. */
static void record(const char *target, int seconds)
{
    struct daemon_archive_run *run = begin_run(target);

    for (int second = 0; second < seconds; second++)
        sample(run, second);
    end_run(run, seconds);
}

static void await_report(const char *target, int run_number)
{
    char pattern[64];

    (void)snprintf(pattern, sizeof(pattern), "state/%s/%06d-*/report.json", target, run_number);
    AWAIT(count(pattern) == 1);
}

static void assert_private(const char *path)
{
    struct stat status;

    assert_int_equal(lstat(path, &status), 0);
    assert_int_equal(status.st_mode & ALLPERMS, S_ISDIR(status.st_mode) ? 0700 : 0600);
}

static void all_is_private_whatever_the_umask(void **state)
{
    (void)state;
    const mode_t before = umask(0777);

    open_archive();
    record("strict", 1000);
    await_report("strict", 1);
    umask(0);
    record("lax", 1000);
    daemon_archive_freep(&archive);
    umask(before);

    assert_in_range(count("state/lax/000001-*/*.jsonl"), 5, 10);
    assert_private("state");
    for_each("state/*", assert_private);
    for_each("state/*/*", assert_private);
    for_each("state/*/*/*", assert_private);
}

static void segments_end_by_age_too(void **state)
{
    (void)state;
    caps.segment_age = 10 * MR_SECOND;
    open_archive();
    record("api", 95);
    daemon_archive_freep(&archive);
    assert_int_equal(count("state/api/*/*.jsonl"), 10);
}

static void a_state_dir_has_one_daemon(void **state)
{
    struct daemon_archive *second = NULL;
    struct mr_error error;

    (void)state;
    open_archive();
    assert_int_equal(daemon_archive_new(&second, "state", &caps, &error), -EBUSY);
    assert_non_null(strstr(error.message, "another memrecorderd"));
    assert_int_equal(daemon_archive_new(&second, "no/parent", &caps, &error), -ENOENT);
    daemon_archive_freep(&archive);
    open_archive();
}

static void noisy_targets_evict_only_themselves(void **state)
{
    (void)state;
    caps.keep_size = 512 * MR_KIB;
    open_archive();
    record("quiet", 1000);
    await_report("quiet", 1);
    daemon_archive_freep(&archive);

    const size_t quiet = count("state/quiet/*/*");
    open_archive();
    record("chatty", 20000);
    await_report("chatty", 1);
    for (int number = 1; number <= 2000; number++) {
        record("crashing", 1);
        /* The archive drops events while the disk is far behind. */
        if (number % 500 == 0)
            await_report("crashing", number);
    }
    assert_int_equal(daemon_archive_counts(archive).dropped_events, 0);
    daemon_archive_freep(&archive);

    assert_in_range(bytes_on_disk(), caps.keep_size * 3 / 4, caps.keep_size);
    assert_int_equal(count("state/quiet/*/*"), quiet);
    assert_int_equal(count("state/chatty/*/000001.jsonl"), 0);
    assert_in_range(count("state/chatty/*/*.jsonl"), 10, 32);
}

static void the_count_of_bytes_is_true(void **state)
{
    (void)state;
    caps.keep_size = 256 * MR_KIB;
    open_archive();
    for (int i = 0; i < 20; i++)
        record(i % 2 ? "a" : "b", 500);
    await_report("a", 10);
    AWAIT(daemon_archive_counts(archive).kept_bytes == bytes_on_disk());
    daemon_archive_freep(&archive);

    /* A later daemon, which has neither target, and a reload. */
    open_archive();
    AWAIT(daemon_archive_counts(archive).kept_bytes == bytes_on_disk());
    caps.keep_size /= 2;
    daemon_archive_set_caps(archive, &caps);
    AWAIT(daemon_archive_counts(archive).kept_bytes <= caps.keep_size);
    assert_int_equal(daemon_archive_counts(archive).kept_bytes, bytes_on_disk());
}

static void make_old(const char *path)
{
    const struct timespec times[2] = {{.tv_sec = 1}, {.tv_sec = 1}};

    assert_int_equal(utimensat(AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW), 0);
}

static void delete_file(const char *path)
{
    assert_int_equal(unlink(path), 0);
}

static void what_is_old_goes(void **state)
{
    (void)state;
    open_archive();
    record("retired", 10);
    record("api", 10);
    record("api", 1000);
    daemon_archive_freep(&archive);
    for_each("state/*/000001-*/*", make_old);
    for_each("state/api/000002-*/00000[12].jsonl", make_old);

    open_archive();
    daemon_archive_freep(&archive);
    assert_int_equal(count("state/*"), 1);
    assert_int_equal(count("state/api/*"), 1);
    assert_int_equal(count("state/api/*/00000[12].jsonl"), 0);
    assert_int_equal(count("state/api/*/000003.jsonl"), 1);
}

static void touch(const char *path)
{
    assert_int_equal(close(creat(path, 0600)), 0);
    make_old(path);
}

static void it_deletes_only_its_own_and_follows_no_link(void **state)
{
    static const char *const folders[] = {
        "state",           "state/api", "state/api/000001-20200101T000000Z",
        "state/api/saved", "other",     "other/000001-20200101T000000Z"};
    static const char *const files[] = {
        "state/api/000001-20200101T000000Z/notes.txt", "state/api/saved/000001.jsonl",
        "state/000001.jsonl", "other/000001.jsonl", "other/000001-20200101T000000Z/000001.jsonl"};

    (void)state;
    for (size_t i = 0; i < MR_COUNT_OF(folders); i++)
        assert_int_equal(mkdir(folders[i], 0700), 0);
    for (size_t i = 0; i < MR_COUNT_OF(files); i++)
        touch(files[i]);
    touch("state/api/000001-20200101T000000Z/000001.jsonl");
    assert_int_equal(symlink("../other", "state/linked"), 0);
    assert_int_equal(symlink("../../other", "state/api/000002-20200101T000000Z"), 0);
    assert_int_equal(symlink("notes.txt", "state/api/000001-20200101T000000Z/000002.jsonl"), 0);

    open_archive();
    record("linked", 10);
    AWAIT(daemon_archive_counts(archive).write_errors == 1);
    daemon_archive_freep(&archive);
    for (size_t i = 0; i < MR_COUNT_OF(files); i++)
        assert_int_equal(count(files[i]), 1);
    assert_int_equal(count("other/*") + count("other/*/*"), 3);
    assert_int_equal(count("state/api/000001-*/000001.jsonl"), 0);
    assert_int_equal(count("state/api/000001-*/000002.jsonl"), 1);
}

static void every_run_gets_its_report(void **state)
{
    (void)state;
    open_archive();
    disk_hangs = true; /* so that more runs end at once than the queue of reports holds */
    for (int i = 0; i < 150; i++)
        record("api", 2);
    disk_hangs = false;
    AWAIT(count("state/api/*/report.json") == 150);
    daemon_archive_freep(&archive);

    for_each("state/api/*/report.json", delete_file);
    open_archive();
    AWAIT(count("state/api/*/report.json") == 150);
}

static void assert_reports_a_gap(const char *path)
{
    char text[16384];

    assert_true(mr_io_read_file(AT_FDCWD, path, text, sizeof(text)) > 0);
    assert_non_null(strstr(text, "segments_gap"));
    assert_null(strstr(text, "cut_off"));
}

static bool is_taken(struct daemon_archive_run *run, int64_t second)
{
    const uint64_t dropped = daemon_archive_counts(archive).dropped_events;

    sample(run, second);
    return daemon_archive_counts(archive).dropped_events == dropped;
}

static void a_stuck_disk_costs_events_and_no_wait(void **state)
{
    int64_t second = 0;

    (void)state;
    caps.segment_size = MR_MIB;
    open_archive();
    disk_hangs = true;

    struct daemon_archive_run *run = begin_run("api");
    while (daemon_archive_counts(archive).dropped_events < 100 && second < 200000)
        sample(run, second++);
    assert_int_equal(daemon_archive_counts(archive).dropped_events, 100);
    assert_int_equal(daemon_archive_run_take_errors(run), 1);

    disk_hangs = false;
    AWAIT(is_taken(run, second++));
    end_run(run, second);
    AWAIT(count("state/api/*/report.json") == 1);
    for_each("state/api/*/report.json", assert_reports_a_gap);
}

static void a_stuck_disk_does_not_prevent_closing_and_the_next_archive_reports(void **state)
{
    (void)state;
    open_archive();
    disk_hangs = true;
    record("api", 2);
    daemon_archive_freep(&archive);

    /* The abandoned job holds the lock until it has written its batch. */
    assert_int_equal(daemon_archive_new(&archive, "state", &caps, NULL), -EBUSY);
    disk_hangs = false;
    for (const int64_t since = mr_clock_now();
         daemon_archive_new(&archive, "state", &caps, NULL) < 0; usleep(1000))
        assert_true(mr_clock_now() - since < PATIENCE);
    AWAIT(count("state/api/*/report.json") == 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(all_is_private_whatever_the_umask),
        TEST(segments_end_by_age_too),
        TEST(a_state_dir_has_one_daemon),
        TEST(noisy_targets_evict_only_themselves),
        TEST(the_count_of_bytes_is_true),
        TEST(what_is_old_goes),
        TEST(it_deletes_only_its_own_and_follows_no_link),
        TEST(every_run_gets_its_report),
        TEST(a_stuck_disk_costs_events_and_no_wait),
        TEST(a_stuck_disk_does_not_prevent_closing_and_the_next_archive_reports),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
