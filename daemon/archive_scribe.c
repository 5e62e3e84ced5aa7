#include "archive_scribe.h"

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
    struct daemon_scribe_run *run;
    uint32_t segment; /* 0 for the run's end */
    size_t length;    /* of the bytes that follow */
};

STAILQ_HEAD(notes, note);

struct daemon_scribe_run {
    struct daemon_stored_run stored; /* the thread's, once something was posted */
    bool posted;                     /* the loop's */
    _Atomic uint32_t failed_segment;
    struct note end; /* so that ending needs no memory */
};

struct daemon_scribe {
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

static void note_failure(struct daemon_scribe *scribe, int result)
{
    scribe->errors++;
    if (result != -ENOSPC)
        return;
    scribe->full = true;
    if (!scribe->said_full)
        daemon_log(DAEMON_LOG_ERROR, "the disk of %s is full: recordings pause until it has room",
                   scribe->store.path);
    scribe->said_full = true;
}

static void write_note(struct daemon_scribe *scribe, const struct note *note)
{
    struct daemon_stored_run *run = &note->run->stored;
    const bool is_first = note->segment != run->segment;
    const int result = daemon_store_append(&scribe->store, run, note->segment,
                                           (const char *)(note + 1), note->length);

    if (result < 0) {
        note_failure(scribe, result);
        note->run->failed_segment = note->segment;
    } else if (is_first && scribe->said_full && !scribe->full) {
        daemon_log(DAEMON_LOG_INFO, "the disk of %s has room again: recordings go on",
                   scribe->store.path);
        scribe->said_full = false;
    }
    if (result == -ENOSPC)
        return;
    if (result < 0 && !(run->shelf && run->shelf->failing))
        daemon_log(DAEMON_LOG_ERROR,
                   "cannot write in %s/%s: %s; its recording pauses until that is mended",
                   scribe->store.path, run->target, strerror(-result));
    if (run->shelf)
        run->shelf->failing = result < 0;
}

static void take_note(struct daemon_scribe *scribe, struct note *note)
{
    struct daemon_scribe_run *run = note->run;

    if (note == &run->end) {
        daemon_store_end_run(&run->stored);
        if (run->stored.shelf)
            daemon_reporter_ask(scribe->reporter, run->stored.shelf, &run->stored.folder);
        free(run);
        return;
    }
    if (!daemon_scribe_has_failed(run, note->segment))
        write_note(scribe, note);
    scribe->queued_bytes -= sizeof(*note) + note->length;
    free(note);
}

static void take_notes(struct daemon_scribe *scribe)
{
    pthread_mutex_lock(&scribe->lock);
    struct note *note = STAILQ_FIRST(&scribe->notes);
    STAILQ_INIT(&scribe->notes);
    scribe->store.caps = scribe->caps;
    scribe->hurry = false;
    pthread_mutex_unlock(&scribe->lock);

    while (note) {
        struct note *next = STAILQ_NEXT(note, link);

        take_note(scribe, note);
        note = next;
    }
}

static void tend(struct daemon_scribe *scribe)
{
    if (scribe->kept_bytes == MR_ABSENT || mr_clock_now() - scribe->surveyed_at > SURVEY_PERIOD) {
        daemon_store_survey(&scribe->store);
        scribe->surveyed_at = mr_clock_now();
    }
    if (scribe->full && daemon_store_has_room(&scribe->store))
        scribe->full = false;
    take_notes(scribe);
    daemon_store_prune(&scribe->store);

    const int result = daemon_reporter_finish(scribe->reporter);
    if (result < 0)
        note_failure(scribe, result);
    if (!scribe->full)
        daemon_reporter_start(scribe->reporter);
    scribe->kept_bytes = scribe->store.bytes;
}

static void await_work(struct daemon_scribe *scribe)
{
    struct pollfd fds[] = {{.fd = scribe->wake_fd, .events = POLLIN},
                           {.fd = daemon_reporter_fd(scribe->reporter), .events = POLLIN}};
    eventfd_t count;

    (void)poll(fds, MR_COUNT_OF(fds), scribe->close_by ? LINGER_MS : TICK_MS);
    if (eventfd_read(scribe->wake_fd, &count) == 0 && !scribe->hurry &&
        poll(fds, MR_COUNT_OF(fds), LINGER_MS) > 0)
        (void)eventfd_read(scribe->wake_fd, &count);
}

static void *work(void *context)
{
    struct daemon_scribe *scribe = context;

    for (;;) {
        const int64_t close_by = scribe->close_by; /* read first: no note follows it */

        tend(scribe);
        if (close_by && (!daemon_reporter_is_busy(scribe->reporter) || mr_clock_now() > close_by))
            return NULL;
        await_work(scribe);
    }
}

static void destroy(struct daemon_scribe *scribe)
{
    daemon_reporter_freep(&scribe->reporter);
    daemon_store_close(&scribe->store);
    mr_closep(&scribe->wake_fd);
    free(scribe);
}

/* Signals are the loop's, and new threads inherit the mask. */
static int start_threads(struct daemon_scribe *scribe)
{
    sigset_t all, before;

    scribe->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (scribe->wake_fd < 0)
        return -errno;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);

    int result = daemon_reporter_new(&scribe->reporter, &scribe->store);
    if (result == 0)
        result = -pthread_create(&scribe->thread, NULL, work, scribe);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return result;
}

int daemon_scribe_new(struct daemon_scribe **scribe, const char *state_dir,
                      const struct daemon_caps *caps, struct mr_error *error)
{
    struct daemon_scribe *made = malloc(sizeof(*made));

    if (!made)
        return mr_error_set_errno(error, -ENOMEM, "cannot use %s", state_dir);
    *made = (struct daemon_scribe){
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
        *scribe = made;
    return result;
}

static void wake(struct daemon_scribe *scribe, bool hurry)
{
    if (hurry)
        scribe->hurry = true;
    (void)eventfd_write(scribe->wake_fd, 1);
}

void daemon_scribe_freep(struct daemon_scribe **scribe)
{
    struct daemon_scribe *freed = *scribe;
    struct timespec limit;

    *scribe = NULL;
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

void daemon_scribe_set_caps(struct daemon_scribe *scribe, const struct daemon_caps *caps)
{
    pthread_mutex_lock(&scribe->lock);
    scribe->caps = *caps;
    pthread_mutex_unlock(&scribe->lock);
    wake(scribe, true);
}

uint64_t daemon_scribe_kept_bytes(const struct daemon_scribe *scribe)
{
    return scribe->kept_bytes;
}

uint64_t daemon_scribe_errors(const struct daemon_scribe *scribe)
{
    return scribe->errors;
}

bool daemon_scribe_is_ready(const struct daemon_scribe *scribe)
{
    return !scribe->full && scribe->queued_bytes < QUEUE_BYTES_MAX / 2;
}

struct daemon_scribe_run *daemon_scribe_begin_run(const char *target)
{
    struct daemon_scribe_run *run = calloc(1, sizeof(*run));

    if (!run)
        return NULL;
    (void)snprintf(run->stored.target, sizeof(run->stored.target), "%s", target);
    run->stored.unix_seconds = time(NULL);
    run->stored.fd = -1;
    run->end.run = run;
    return run;
}

static void enqueue(struct daemon_scribe *scribe, struct note *note, bool hurry)
{
    pthread_mutex_lock(&scribe->lock);
    const bool was_empty = STAILQ_EMPTY(&scribe->notes);
    STAILQ_INSERT_TAIL(&scribe->notes, note, link);
    pthread_mutex_unlock(&scribe->lock);

    if (was_empty || (hurry && !scribe->hurry))
        wake(scribe, hurry);
}

int daemon_scribe_post(struct daemon_scribe *scribe, struct daemon_scribe_run *run,
                       uint32_t segment, const char *bytes, size_t length)
{
    const size_t queued = scribe->queued_bytes;
    const bool fits = queued < QUEUE_BYTES_MAX;
    struct note *note = fits ? malloc(sizeof(*note) + length) : NULL;

    if (!fits && !scribe->said_slow)
        daemon_log(DAEMON_LOG_ERROR,
                   "the disk of %s is %s behind: recordings pause until it catches up",
                   scribe->store.path, mr_units_size(queued).text);
    scribe->said_slow = !fits || (scribe->said_slow && queued > 0);
    if (!note) {
        scribe->errors++;
        return fits ? -ENOMEM : -ENOBUFS;
    }
    *note = (struct note){.run = run, .segment = segment, .length = length};
    memcpy(note + 1, bytes, length);
    run->posted = true;
    scribe->queued_bytes += sizeof(*note) + length;
    enqueue(scribe, note, queued + length >= LINGER_BYTES);
    return 0;
}

bool daemon_scribe_has_failed(const struct daemon_scribe_run *run, uint32_t segment)
{
    return run->failed_segment == segment;
}

void daemon_scribe_end_run(struct daemon_scribe *scribe, struct daemon_scribe_run *run)
{
    if (run->posted)
        enqueue(scribe, &run->end, true);
    else
        free(run);
}
