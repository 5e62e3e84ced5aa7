#include "archive_writer.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>

#include "archive_reporter.h"
#include "base/clock.h"
#include "base/units.h"
#include "log.h"

#define QUEUE_BYTES_MAX (4 * MR_MIB)

/* Lines wait this long for others, so that a hundred targets cost one wakeup, not a hundred. */
#define LINGER_MS 100
#define LINGER_BYTES (64 * MR_KIB)

#define TICK_MS 1000
#define SURVEY_PERIOD (900 * MR_SECOND) /* to notice what others have deleted */
#define CLOSING_SECONDS 5

struct note {
    STAILQ_ENTRY(note) link;
    struct daemon_writer_run *run;
    uint32_t segment; /* 0 for the run's end */
    size_t length;    /* of the bytes that follow */
};

STAILQ_HEAD(notes, note);

struct daemon_writer_run {
    struct daemon_stored_run stored; /* the thread's, once something was posted */
    bool posted;                     /* the loop's */
    _Atomic uint32_t failed_segment;
    struct note end; /* so that ending needs no memory */
};

struct daemon_writer {
    /* The thread's. */
    struct daemon_store store;
    struct daemon_reporter *reporter;
    int64_t surveyed_at;
    bool said_full;

    /* The loop's. */
    pthread_t thread;
    bool said_slow;

    /* The lock is never held across a system call. */
    pthread_mutex_t lock;
    struct notes notes;
    struct daemon_caps caps;

    int wake_fd;
    _Atomic size_t queued_bytes;
    _Atomic int64_t close_by; /* 0 until the closing */
    _Atomic bool full, hurry;
    _Atomic uint64_t kept_bytes, errors;
};

static void note_failure(struct daemon_writer *writer, int result)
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

static void write_note(struct daemon_writer *writer, const struct note *note)
{
    struct daemon_stored_run *run = &note->run->stored;
    const bool is_first = note->segment != run->segment;
    const int result = daemon_store_append(&writer->store, run, note->segment,
                                           (const char *)(note + 1), note->length);

    if (result < 0) {
        note_failure(writer, result);
        note->run->failed_segment = note->segment;
    } else if (is_first && writer->said_full && !writer->full) {
        daemon_log(DAEMON_LOG_INFO, "the disk of %s has room again: recordings go on",
                   writer->store.path);
        writer->said_full = false;
    }
    if (result == -ENOSPC)
        return;
    if (result < 0 && !(run->dir && run->dir->failing))
        daemon_log(DAEMON_LOG_ERROR,
                   "cannot write in %s/%s: %s; its recording pauses until that is mended",
                   writer->store.path, run->target, strerror(-result));
    if (run->dir)
        run->dir->failing = result < 0;
}

static void take_note(struct daemon_writer *writer, struct note *note)
{
    struct daemon_writer_run *run = note->run;

    if (note == &run->end) {
        daemon_store_end_run(&run->stored);
        if (run->stored.dir)
            daemon_reporter_ask(writer->reporter, run->stored.dir, &run->stored.folder);
        free(run);
        return;
    }
    if (!daemon_writer_has_failed(run, note->segment))
        write_note(writer, note);
    writer->queued_bytes -= sizeof(*note) + note->length;
    free(note);
}

static void take_notes(struct daemon_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    struct note *note = STAILQ_FIRST(&writer->notes);
    STAILQ_INIT(&writer->notes);
    writer->store.caps = writer->caps;
    writer->hurry = false;
    pthread_mutex_unlock(&writer->lock);

    while (note) {
        struct note *next = STAILQ_NEXT(note, link);

        take_note(writer, note);
        note = next;
    }
}

static void tend(struct daemon_writer *writer)
{
    if (writer->kept_bytes == MR_ABSENT || mr_clock_now() - writer->surveyed_at > SURVEY_PERIOD) {
        daemon_store_survey(&writer->store);
        writer->surveyed_at = mr_clock_now();
    }
    if (writer->full && daemon_store_has_room(&writer->store))
        writer->full = false;
    take_notes(writer);
    daemon_store_prune(&writer->store);

    const int result = daemon_reporter_finish(writer->reporter);
    if (result < 0)
        note_failure(writer, result);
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

static void *work(void *context)
{
    struct daemon_writer *writer = context;

    for (;;) {
        const int64_t close_by = writer->close_by; /* read first: no note follows it */

        tend(writer);
        if (close_by && (!daemon_reporter_is_busy(writer->reporter) || mr_clock_now() > close_by))
            return NULL;
        await_work(writer);
    }
}

static void destroy(struct daemon_writer *writer)
{
    daemon_reporter_freep(&writer->reporter);
    daemon_store_close(&writer->store);
    mr_closep(&writer->wake_fd);
    free(writer);
}

/* Signals are the loop's, and new threads inherit the mask. */
static int start_threads(struct daemon_writer *writer)
{
    sigset_t all, before;

    writer->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (writer->wake_fd < 0)
        return -errno;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);

    int result = daemon_reporter_new(&writer->reporter, &writer->store);
    if (result == 0)
        result = -pthread_create(&writer->thread, NULL, work, writer);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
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
        .notes = STAILQ_HEAD_INITIALIZER(made->notes),
        .caps = *caps,
        .wake_fd = -1,
        .kept_bytes = MR_ABSENT,
    };

    int result = daemon_store_open(&made->store, state_dir, error);
    if (result == 0) {
        result = start_threads(made);
        if (result < 0)
            mr_error_set_errno(error, result, "cannot start the thread that writes recordings");
    }
    if (result < 0)
        destroy(made);
    else
        *writer = made;
    return result;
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
    struct timespec limit;

    *writer = NULL;
    if (!freed)
        return;
    freed->close_by = mr_clock_now() + (CLOSING_SECONDS - 1) * MR_SECOND;
    wake(freed, true);
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec += CLOSING_SECONDS;
    if (pthread_timedjoin_np(freed->thread, NULL, &limit) == 0) {
        destroy(freed);
        return;
    }

    /* All that it uses is left to it. */
    daemon_log(DAEMON_LOG_ERROR, "the disk of %s does not answer: recordings may lack their end",
               freed->store.path);
    pthread_detach(freed->thread);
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

static void enqueue(struct daemon_writer *writer, struct note *note, bool hurry)
{
    pthread_mutex_lock(&writer->lock);
    const bool was_empty = STAILQ_EMPTY(&writer->notes);
    STAILQ_INSERT_TAIL(&writer->notes, note, link);
    pthread_mutex_unlock(&writer->lock);

    if (was_empty || (hurry && !writer->hurry))
        wake(writer, hurry);
}

int daemon_writer_post(struct daemon_writer *writer, struct daemon_writer_run *run,
                       uint32_t segment, const char *bytes, size_t length)
{
    const size_t queued = writer->queued_bytes;
    const bool fits = queued < QUEUE_BYTES_MAX;
    struct note *note = fits ? malloc(sizeof(*note) + length) : NULL;

    if (!fits && !writer->said_slow)
        daemon_log(DAEMON_LOG_ERROR,
                   "the disk of %s is %s behind: recordings pause until it catches up",
                   writer->store.path, mr_units_size(queued).text);
    writer->said_slow = !fits || (writer->said_slow && queued > 0);
    if (!note) {
        writer->errors++;
        return fits ? -ENOMEM : -ENOBUFS;
    }
    *note = (struct note){.run = run, .segment = segment, .length = length};
    memcpy(note + 1, bytes, length);
    run->posted = true;
    writer->queued_bytes += sizeof(*note) + length;
    enqueue(writer, note, queued + length >= LINGER_BYTES);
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
