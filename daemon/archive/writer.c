#include "daemon/archive/writer.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <time.h>

#include "base/clock.h"
#include "base/units.h"
#include "daemon/archive/reporter.h"
#include "daemon/log.h"
#include "watch/worker.h"

#define QUEUE_BYTES_MAX (4 * MR_MIB)

/* Lines wait this long for others, so that a hundred targets cost one wakeup, not a hundred. */
#define LINGER_MS 100
#define LINGER_BYTES (64 * MR_KIB)

#define TICK_MS 1000
#define SURVEY_PERIOD (900 * MR_SECOND) /* to notice what others have deleted */
#define CLOSING_TIMEOUT (5 * MR_SECOND)

struct message {
    STAILQ_ENTRY(message) link;
    struct daemon_writer_run *run;
    uint32_t segment; /* 0 for the run's end */
    size_t length;    /* of the bytes that follow */
};

STAILQ_HEAD(messages, message);

struct daemon_writer_run {
    struct daemon_stored_run stored; /* the thread's, once something was posted */
    bool posted;                     /* the loop's */
    _Atomic uint32_t failed_segment;
    struct message end; /* so that ending needs no memory */
};

struct daemon_writer {
    /* The thread's. */
    struct daemon_store store;
    struct daemon_reporter *reporter;
    int64_t surveyed_at;
    bool said_full;

    /* The loop's. */
    struct mr_worker *worker; /* it owns the writer, as its one job may outlast us */
    bool said_slow;

    /* The lock is never held across a system call. */
    pthread_mutex_t lock;
    struct messages messages;
    struct daemon_caps caps;

    int wake_fd;
    _Atomic size_t queued_bytes;
    _Atomic int64_t close_by; /* 0 until the closing */
    _Atomic bool full, hurry;
    _Atomic uint64_t kept_bytes, errors;
};

static void count_failure(struct daemon_writer *writer, int result)
{
    writer->errors++;
    if (result != -ENOSPC)
        return;
    writer->full = true;
    if (!writer->said_full)
        daemon_log(DAEMON_LOG_ERROR, "the disk of %s is full: recordings pause until it has room",
                   writer->store.path);
    writer->said_full = true;
}

static void write_message(struct daemon_writer *writer, const struct message *message)
{
    struct daemon_stored_run *run = &message->run->stored;
    const bool is_first = message->segment != run->segment;
    const int result = daemon_store_append(&writer->store, run, message->segment,
                                           (const char *)(message + 1), message->length);

    if (result < 0) {
        count_failure(writer, result);
        message->run->failed_segment = message->segment;
    } else if (is_first && writer->said_full && !writer->full) {
        daemon_log(DAEMON_LOG_INFO, "the disk of %s has room again: recordings resume",
                   writer->store.path);
        writer->said_full = false;
    }
    if (result == -ENOSPC)
        return;
    if (result < 0 && !(run->dir && run->dir->failing))
        daemon_log(DAEMON_LOG_ERROR,
                   "cannot write in %s/%s: %s; its recording pauses until that is fixed",
                   writer->store.path, run->target, strerror(-result));
    if (run->dir)
        run->dir->failing = result < 0;
}

static void take_message(struct daemon_writer *writer, struct message *message)
{
    struct daemon_writer_run *run = message->run;

    if (message == &run->end) {
        daemon_store_end_run(&run->stored);
        if (run->stored.dir)
            daemon_reporter_ask(writer->reporter, run->stored.dir, &run->stored.folder);
        free(run);
        return;
    }
    if (!daemon_writer_has_failed(run, message->segment))
        write_message(writer, message);
    writer->queued_bytes -= sizeof(*message) + message->length;
    free(message);
}

static void take_messages(struct daemon_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    struct message *message = STAILQ_FIRST(&writer->messages);
    STAILQ_INIT(&writer->messages);
    writer->store.caps = writer->caps;
    writer->hurry = false;
    pthread_mutex_unlock(&writer->lock);

    while (message) {
        struct message *next = STAILQ_NEXT(message, link);

        take_message(writer, message);
        message = next;
    }
}

static void do_work(struct daemon_writer *writer)
{
    if (writer->kept_bytes == MR_ABSENT || mr_clock_now() - writer->surveyed_at > SURVEY_PERIOD) {
        daemon_store_survey(&writer->store);
        writer->surveyed_at = mr_clock_now();
    }
    if (writer->full && daemon_store_has_room(&writer->store))
        writer->full = false;
    take_messages(writer);
    daemon_store_prune(&writer->store);

    const int result = daemon_reporter_finish(writer->reporter);
    if (result < 0)
        count_failure(writer, result);
    if (!writer->full)
        daemon_reporter_start(writer->reporter);
    writer->kept_bytes = writer->store.bytes;
}

static void await_work(struct daemon_writer *writer)
{
    struct pollfd fds[] = {{.fd = writer->wake_fd, .events = POLLIN},
                           {.fd = daemon_reporter_fd(writer->reporter), .events = POLLIN}};
    eventfd_t count;

    (void)poll(fds, MR_COUNT_OF(fds), writer->close_by ? LINGER_MS : TICK_MS);
    if (eventfd_read(writer->wake_fd, &count) == 0 && !writer->hurry &&
        poll(fds, MR_COUNT_OF(fds), LINGER_MS) > 0)
        (void)eventfd_read(writer->wake_fd, &count);
}

static void work(void *context)
{
    struct daemon_writer *writer = context;

    for (;;) {
        const int64_t close_by = writer->close_by; /* read first: no message follows it */

        do_work(writer);
        if (close_by && (!daemon_reporter_is_busy(writer->reporter) || mr_clock_now() > close_by))
            return;
        await_work(writer);
    }
}

static void destroy(void *context)
{
    struct daemon_writer *writer = context;

    daemon_reporter_freep(&writer->reporter);
    daemon_store_close(&writer->store);
    mr_closep(&writer->wake_fd);
    free(writer);
}

/* It frees the writer if it fails. */
static int start_threads(struct daemon_writer *writer)
{
    writer->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    int result =
        writer->wake_fd < 0 ? -errno : daemon_reporter_new(&writer->reporter, &writer->store);
    if (result < 0) {
        destroy(writer);
        return result;
    }
    result = mr_worker_new(&writer->worker, (struct mr_job){work, destroy, writer});
    if (result == 0)
        mr_worker_start(writer->worker);
    return result;
}

int daemon_writer_new(struct daemon_writer **writer, const char *state_dir,
                      const struct daemon_caps *caps, struct mr_error *error)
{
    struct daemon_writer *made = malloc(sizeof(*made));

    if (!made)
        return mr_error_set_errno(error, -ENOMEM, "cannot use %s", state_dir);
    *made = (struct daemon_writer){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .messages = STAILQ_HEAD_INITIALIZER(made->messages),
        .caps = *caps,
        .wake_fd = -1,
        .kept_bytes = MR_ABSENT,
    };

    int result = daemon_store_open(&made->store, state_dir, error);
    if (result < 0) {
        destroy(made);
        return result;
    }
    result = start_threads(made);
    if (result < 0)
        return mr_error_set_errno(error, result, "cannot start the thread that writes recordings");
    *writer = made;
    return 0;
}

static void wake(struct daemon_writer *writer, bool hurry)
{
    if (hurry)
        writer->hurry = true;
    (void)eventfd_write(writer->wake_fd, 1);
}

void daemon_writer_freep(struct daemon_writer **writer)
{
    struct daemon_writer *freed = *writer;

    *writer = NULL;
    if (!freed)
        return;

    struct mr_worker *worker = freed->worker;
    const int64_t limit = mr_clock_now() + CLOSING_TIMEOUT;

    freed->close_by = limit - MR_SECOND;
    wake(freed, true);
    if (!mr_worker_await(worker, limit))
        daemon_log(DAEMON_LOG_ERROR,
                   "the disk of %s does not answer: recordings may lack their end",
                   freed->store.path);
    mr_worker_freep(&worker);
}

void daemon_writer_set_caps(struct daemon_writer *writer, const struct daemon_caps *caps)
{
    pthread_mutex_lock(&writer->lock);
    writer->caps = *caps;
    pthread_mutex_unlock(&writer->lock);
    wake(writer, true);
}

uint64_t daemon_writer_kept_bytes(const struct daemon_writer *writer)
{
    return writer->kept_bytes;
}

uint64_t daemon_writer_errors(const struct daemon_writer *writer)
{
    return writer->errors;
}

bool daemon_writer_is_ready(const struct daemon_writer *writer)
{
    return !writer->full && writer->queued_bytes < QUEUE_BYTES_MAX / 2;
}

struct daemon_writer_run *daemon_writer_begin_run(const char *target)
{
    struct daemon_writer_run *run = calloc(1, sizeof(*run));

    if (!run)
        return NULL;
    (void)snprintf(run->stored.target, sizeof(run->stored.target), "%s", target);
    run->stored.unix_seconds = time(NULL);
    run->stored.fd = -1;
    run->end.run = run;
    return run;
}

static void enqueue(struct daemon_writer *writer, struct message *message, bool hurry)
{
    pthread_mutex_lock(&writer->lock);
    const bool was_empty = STAILQ_EMPTY(&writer->messages);
    STAILQ_INSERT_TAIL(&writer->messages, message, link);
    pthread_mutex_unlock(&writer->lock);

    if (was_empty || (hurry && !writer->hurry))
        wake(writer, hurry);
}

int daemon_writer_post(struct daemon_writer *writer, struct daemon_writer_run *run,
                       uint32_t segment, const char *bytes, size_t length)
{
    const size_t queued = writer->queued_bytes;
    const bool fits = queued < QUEUE_BYTES_MAX;
    struct message *message = fits ? malloc(sizeof(*message) + length) : NULL;

    if (!fits && !writer->said_slow)
        daemon_log(DAEMON_LOG_ERROR,
                   "the disk of %s is %s behind: recordings pause until it catches up",
                   writer->store.path, mr_units_size(queued).text);
    writer->said_slow = !fits || (writer->said_slow && queued > 0);
    if (!message) {
        writer->errors++;
        return fits ? -ENOMEM : -ENOBUFS;
    }
    *message = (struct message){.run = run, .segment = segment, .length = length};
    memcpy(message + 1, bytes, length);
    run->posted = true;
    writer->queued_bytes += sizeof(*message) + length;
    enqueue(writer, message, queued + length >= LINGER_BYTES);
    return 0;
}

bool daemon_writer_has_failed(const struct daemon_writer_run *run, uint32_t segment)
{
    return run->failed_segment == segment;
}

void daemon_writer_end_run(struct daemon_writer *writer, struct daemon_writer_run *run)
{
    if (run->posted)
        enqueue(writer, &run->end, true);
    else
        free(run);
}
