#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "base/containers.h"
#include "base/text.h"
#include "base/units.h"
#include "base/worker.h"
#include "daemon/find/scan.h"
#include "proc/command.h"
#include "proc/files.h"
#include "proc/process.h"

#define PIDFILE_HEAD_BYTES 64
#define PIDFILE_BYTES_MAX 4096
#define PIDFILE_SLACK (2 * MR_SECOND) /* some file systems keep times no finer */

/* A hand-over between threads costs as much as one read, or a time slice on a loaded machine. */
#define BATCH_SIZE 32

/* The kernel reads a command line from the process's stack, and would fault that in. */
static bool may_be_swapped(const struct mr_process *process, const struct mr_stat *stat)
{
    struct mr_status status;

    if (stat->arguments_start)
        return mr_command_is_swapped(process);
    return mr_status_peek(process->pid, &status) == 0 && status.swap != MR_ABSENT &&
           status.swap > 0;
}

static int read_command(struct daemon_query *query)
{
    MR_CLEANUP(mr_process_close) struct mr_process process = MR_PROCESS_NONE;
    struct daemon_image *image = &query->image;
    struct mr_stat stat;
    int result = mr_process_open(&process, query->pid, NULL);

    if (result == 0)
        result = mr_stat_read(&process, &stat);
    if (result != 0)
        return result;
    if (image->start_ticks == stat.start_ticks && image->arguments_start == stat.arguments_start &&
        may_be_swapped(&process, &stat))
        return 0;

    result = mr_command_read_line(&process, &query->text);
    if (result < 0)
        return result;
    *image = (struct daemon_image){stat.start_ticks, stat.arguments_start};
    return 1;
}

void daemon_query_command(struct daemon_query *query)
{
    query->result = read_command(query);
}

static int64_t wall_time_of(uint64_t ticks_since_boot)
{
    struct timespec up;

    clock_gettime(CLOCK_BOOTTIME, &up);
    return mr_clock_wall() - mr_clock_from_timespec(up) +
           (int64_t)ticks_since_boot * (MR_SECOND / sysconf(_SC_CLK_TCK));
}

/* Only the first line counts, since PostgreSQL writes more. Returns 0 for an empty file. */
static pid_t parse_pid(char *text, size_t length)
{
    uint64_t pid;

    if (strlen(text) != length)
        return -EBADMSG;
    text += mr_text_starts_with(text, "\xef\xbb\xbf") ? 3 : 0;
    text += strspn(text, " \t\r\n");
    if (!*text)
        return 0;

    char *end = text + strspn(text, "0123456789");
    if (!strchr("\r\n", end[strspn(end, " \t")]))
        return -EBADMSG;
    *end = '\0';
    return mr_units_parse_count(text, &pid) == 0 && pid > 0 && pid <= INT32_MAX ? (pid_t)pid
                                                                                : -EBADMSG;
}

/* Returns the pid, 0 or -errno. For a link that is not root's, `file` gets the link's owner. */
static pid_t read_pid(const char *path, struct stat *file)
{
    char text[PIDFILE_HEAD_BYTES + 1];
    struct stat name;

    if (lstat(path, &name) < 0)
        return -errno;
    MR_CLEANUP(mr_closep) int fd = mr_files_open_at(AT_FDCWD, path, MR_ANY_INODE);
    if (fd < 0)
        return fd == -EINVAL ? -EBADFD : fd;
    if (fstat(fd, file) < 0)
        return -errno;
    if (file->st_size > PIDFILE_BYTES_MAX)
        return -EFBIG;
    if (name.st_uid != 0)
        file->st_uid = name.st_uid;

    const ssize_t length = pread(fd, text, PIDFILE_HEAD_BYTES, 0);
    if (length < 0)
        return -errno;
    text[length] = '\0';
    return parse_pid(text, (size_t)length);
}

/* No message quotes the file, which may be a link to a secret. */
static int refuse_file(struct daemon_query *query, int code)
{
    const char *cause = code == -EBADFD    ? "it is not a regular file"
                        : code == -EBADMSG ? "its first line is not a pid"
                                           : strerror(-code);

    mr_buffer_printf(&query->text, "cannot use the pidfile %s: %s", query->path, cause);
    return code;
}

static int read_pidfile(struct daemon_query *query, struct daemon_pidfile before)
{
    MR_CLEANUP(mr_process_close) struct mr_process process = MR_PROCESS_NONE;
    struct stat file = {0}, folder;
    struct mr_stat stat;
    struct mr_error cause;
    const pid_t pid = read_pid(query->path, &file);

    if (pid <= 0)
        return pid == 0 || pid == -ENOENT ? 0 : refuse_file(query, pid);
    const bool is_as_before =
        pid == before.pid && mr_clock_from_timespec(file.st_mtim) == before.written;
    if (is_as_before && query->is_same_process) {
        query->pidfile = before;
        return 0;
    }

    const int result = mr_process_open(&process, pid, &cause);
    if (result < 0 && result != -ESRCH) {
        mr_buffer_printf(&query->text, "the pidfile %s: %s", query->path, cause.message);
        return result;
    }
    if (result < 0 || mr_stat_read(&process, &stat) < 0 || fstat(process.dir_fd, &folder) < 0)
        return 0;

    const struct daemon_pidfile pidfile = {
        .pid = pid,
        .scan = query->scan,
        .start_ticks = stat.start_ticks,
        .written = mr_clock_from_timespec(file.st_mtim),
    };

    /* An accepted pidfile is not compared with the wall clock again, since that may jump. */
    if (is_as_before ? pidfile.start_ticks != before.start_ticks
                     : wall_time_of(pidfile.start_ticks) > pidfile.written + PIDFILE_SLACK) {
        mr_buffer_printf(&query->text, "the pidfile %s is stale: process %d is younger than it",
                         query->path, pid);
        return -ESTALE;
    }
    if (!query->any_owner && file.st_uid != 0 && file.st_uid != geteuid() &&
        file.st_uid != folder.st_uid) {
        mr_buffer_printf(&query->text,
                         "the pidfile %s belongs to uid %u, but process %d to uid %u: "
                         "set user = %u if that is meant",
                         query->path, file.st_uid, pid, folder.st_uid, folder.st_uid);
        return -EPERM;
    }
    query->pidfile = pidfile;
    return 0;
}

void daemon_query_pidfile(struct daemon_query *query)
{
    const struct daemon_pidfile before = query->pidfile;

    query->pidfile = (struct daemon_pidfile){0};
    query->result = read_pidfile(query, before);
    if (query->result == -ESTALE)
        query->pidfile = before;
}

struct daemon_batch {
    struct mr_worker *worker; /* it owns the batch */
    struct daemon_query queries[BATCH_SIZE], answers[BATCH_SIZE];
    size_t count;
    size_t stalled_at;
    atomic_size_t done;
    atomic_bool given_up;
};

static void run_batch(void *context)
{
    struct daemon_batch *batch = context;

    for (size_t i = 0; i < batch->count && !batch->given_up; i++) {
        batch->answers[i] = batch->queries[i];
        batch->queries[i].run(&batch->answers[i]);
        batch->done = i + 1;
    }
}

static void free_batch(void *context)
{
    struct daemon_batch *batch = context;

    for (size_t i = 0; i < BATCH_SIZE; i++)
        mr_buffer_free(&batch->answers[i].text);
    free(batch);
}

static void free_worker(struct daemon_batch *batch)
{
    struct mr_worker *worker = batch ? batch->worker : NULL;

    mr_worker_freep(&worker);
}

static int open_batch(struct daemon_query_runner *runner)
{
    if (runner->batch)
        return 0;
    if (runner->stalled.count >= DAEMON_QUERY_STALLED_MAX)
        return -EAGAIN;

    struct daemon_batch *batch = calloc(1, sizeof(*batch));
    if (!batch || !MR_RESERVE(&runner->stalled, runner->stalled.count + 1)) {
        free(batch);
        return -ENOMEM;
    }
    const int result = mr_worker_new(&batch->worker, (struct mr_job){run_batch, free_batch, batch});
    if (result == 0)
        runner->batch = batch;
    return result;
}

/* Returns how many queries were done when the batch ended or stalled. */
static size_t await_batch(struct daemon_batch *batch)
{
    size_t done = 0;

    batch->done = 0;
    mr_worker_start(batch->worker);
    while (!mr_worker_await(batch->worker, mr_clock_now() + DAEMON_QUERY_TIMEOUT)) {
        const size_t before = done;

        done = batch->done;
        if (done == before && done < batch->count)
            return done;
    }
    return batch->count;
}

int daemon_query_runner_finish(struct daemon_query_runner *runner)
{
    for (struct daemon_batch *batch; (batch = runner->batch) && batch->count > 0;) {
        const size_t done = await_batch(batch);

        batch->given_up = done < batch->count;
        for (size_t i = 0; i < done; i++) {
            runner->answer(runner->context, &batch->answers[i]);
            mr_buffer_free(&batch->answers[i].text);
        }
        if (!batch->given_up) {
            batch->count = 0;
            break;
        }
        batch->stalled_at = done;
        runner->stalled.items[runner->stalled.count++] = batch;
        runner->batch = NULL;

        const int result = open_batch(runner);
        if (result < 0)
            return result;
        for (size_t i = done + 1; i < batch->count; i++)
            runner->batch->queries[runner->batch->count++] = batch->queries[i];
    }
    return 0;
}

int daemon_query_runner_submit(struct daemon_query_runner *runner, const struct daemon_query *query)
{
    MR_FOR_EACH(batch, &runner->stalled) {
        const struct daemon_query *stalled = &(*batch)->queries[(*batch)->stalled_at];

        if (stalled->pid == query->pid && stalled->target == query->target)
            return -EBUSY;
    }
    const int result = open_batch(runner);
    if (result < 0)
        return result;
    runner->batch->queries[runner->batch->count++] = *query;
    return runner->batch->count == BATCH_SIZE ? daemon_query_runner_finish(runner) : 0;
}

void daemon_query_runner_collect(struct daemon_query_runner *runner)
{
    for (size_t i = runner->stalled.count; i-- > 0;) {
        struct daemon_batch *batch = runner->stalled.items[i];

        if (!mr_worker_collect(batch->worker))
            continue;
        if (batch->done > batch->stalled_at)
            runner->answer(runner->context, &batch->answers[batch->stalled_at]);
        runner->stalled.items[i] = runner->stalled.items[--runner->stalled.count];
        free_worker(batch);
    }
}

void daemon_query_runner_free(struct daemon_query_runner *runner)
{
    free_worker(runner->batch);
    MR_FOR_EACH(batch, &runner->stalled)
        free_worker(*batch);
    free(runner->stalled.items);
    *runner = (struct daemon_query_runner){0};
}
