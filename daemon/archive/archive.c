/*
 * The loop turns events into lines, and queues them for the jobs of jobs.h. It starts and collects
 * both jobs, so they need no lock.
 */
#include "daemon/archive/archive.h"

#include <errno.h>
#include <stdio.h>
#include <sys/epoll.h>

#include "base/units.h"
#include "daemon/archive/jobs.h"
#include "daemon/log.h"

#define QUEUE_BYTES_MAX (4 * MR_MIB)

/* Lines wait this long for others, so that a hundred targets cost one disk job, not a hundred. */
#define BATCH_DELAY (100 * MR_MILLISECOND)
#define BATCH_BYTES (256 * MR_KIB)

#define PRUNE_PERIOD MR_SECOND
#define RETRY_AFTER MR_SECOND
#define CLOSING_TIMEOUT (5 * MR_SECOND)

struct daemon_archive {
    struct daemon_disk disk;
    struct mr_worker *disk_worker; /* owns the archive, which a stuck job may still use */
    struct mr_worker *replay_worker;
    int epoll_fd;
    struct daemon_messages queue;
    size_t queue_bytes, batch_bytes;
    int64_t due; /* when the next disk job starts */
    struct daemon_caps caps;
    struct daemon_archive_counts counts;
    size_t runs;
    bool is_full, has_logged_slow;
};

static void run_disk_job(void *context)
{
    daemon_disk_run_job(&((struct daemon_archive *)context)->disk);
}

static void free_archive(void *context)
{
    struct daemon_archive *archive = context;

    for (struct daemon_message *message; (message = STAILQ_FIRST(&archive->queue));) {
        STAILQ_REMOVE_HEAD(&archive->queue, link);
        daemon_message_free(&archive->disk.store, message);
    }
    mr_worker_freep(&archive->replay_worker);
    daemon_store_close(&archive->disk.store);
    mr_closep(&archive->epoll_fd);
    free(archive);
}

static int set_up_workers(struct daemon_archive *archive)
{
    archive->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (archive->epoll_fd < 0)
        return -errno;
    return mr_worker_new(&archive->replay_worker, daemon_replay_job())
               ?: mr_worker_add_to_epoll(archive->replay_worker, archive->epoll_fd, NULL)
               ?: mr_worker_add_to_epoll(archive->disk_worker, archive->epoll_fd, NULL);
}

int daemon_archive_new(struct daemon_archive **archive, const char *state_dir,
                       const struct daemon_caps *caps, struct mr_error *error)
{
    MR_CLEANUP(mr_worker_freep) struct mr_worker *owner = NULL;
    struct daemon_archive *made = malloc(sizeof(*made));

    if (!made)
        return mr_error_set_errno(error, -ENOMEM, "cannot use %s", state_dir);
    *made = (struct daemon_archive){
        .disk = {.store.fd = -1, .batch = STAILQ_HEAD_INITIALIZER(made->disk.batch)},
        .epoll_fd = -1,
        .queue = STAILQ_HEAD_INITIALIZER(made->queue),
        .caps = *caps,
        .counts.kept_bytes = MR_ABSENT,
    };
    int result = mr_worker_new(&owner, (struct mr_job){run_disk_job, free_archive, made});
    if (result == 0) {
        made->disk_worker = owner;
        result = set_up_workers(made);
    }
    if (result < 0)
        return mr_error_set_errno(error, result, "cannot start the thread that writes recordings");
    result = daemon_store_open(&made->disk.store, state_dir, error);
    if (result < 0)
        return result;
    *archive = made;
    owner = NULL;
    return 0;
}

static void start_disk_job(struct daemon_archive *archive, int64_t now)
{
    struct daemon_disk *disk = &archive->disk;

    for (struct daemon_message *message = STAILQ_FIRST(&archive->queue); message;
         message = STAILQ_NEXT(message, link))
        message->run->queued = NULL;
    STAILQ_CONCAT(&disk->batch, &archive->queue);
    archive->batch_bytes = archive->queue_bytes;
    archive->queue_bytes = 0;
    archive->due = now + PRUNE_PERIOD;
    disk->store.caps = archive->caps;
    disk->replay = mr_worker_is_busy(archive->replay_worker)
                       ? NULL
                       : mr_worker_context(archive->replay_worker);
    mr_worker_start(archive->disk_worker);
}

/* Waits until `limit` for a disk job that is under way. Returns false on a timeout. */
static bool finish_disk_job(struct daemon_archive *archive, int64_t limit)
{
    struct daemon_disk *disk = &archive->disk;

    if (!mr_worker_await(archive->disk_worker, limit))
        return !mr_worker_is_busy(archive->disk_worker);
    archive->batch_bytes = 0;
    archive->is_full = disk->is_full;
    archive->counts.kept_bytes = disk->store.bytes;
    archive->counts.write_errors += disk->errors;
    disk->errors = 0;
    if (daemon_replay_has_path(disk->replay))
        mr_worker_start(archive->replay_worker);
    return true;
}

int64_t daemon_archive_tick(struct daemon_archive *archive, int64_t now)
{
    if (mr_worker_collect(archive->replay_worker))
        archive->due = now;
    if (!finish_disk_job(archive, 0))
        return INT64_MAX;
    if (now < archive->due)
        return archive->due;
    start_disk_job(archive, now);
    return INT64_MAX;
}

int daemon_archive_fd(const struct daemon_archive *archive)
{
    return archive->epoll_fd;
}

/* Returns false if the queue has not been written by `limit`. */
static bool flush_queue(struct daemon_archive *archive, int64_t limit)
{
    if (!finish_disk_job(archive, limit))
        return false;
    start_disk_job(archive, mr_clock_now());
    return finish_disk_job(archive, limit);
}

void daemon_archive_freep(struct daemon_archive **archive)
{
    struct daemon_archive *freed = *archive;
    const int64_t limit = mr_clock_now() + CLOSING_TIMEOUT, last_report = limit - MR_SECOND;
    bool is_flushed;

    *archive = NULL;
    if (!freed)
        return;
    do {
        is_flushed = flush_queue(freed, limit);
    } while (is_flushed && mr_clock_now() < last_report &&
             mr_worker_await(freed->replay_worker, last_report));
    if (!is_flushed)
        daemon_log(DAEMON_LOG_ERROR,
                   "the disk of %s does not answer: recordings may lack their end",
                   freed->disk.store.path);

    struct mr_worker *owner = freed->disk_worker;
    mr_worker_freep(&owner);
}

void daemon_archive_set_caps(struct daemon_archive *archive, const struct daemon_caps *caps)
{
    archive->caps = *caps;
    archive->due = 0;
}

struct daemon_archive_counts daemon_archive_counts(const struct daemon_archive *archive)
{
    return archive->counts;
}

/* Runs */

int daemon_archive_run_new(struct daemon_archive_run **run, struct daemon_archive *archive,
                           const char *target)
{
    struct daemon_archive_run *made = malloc(sizeof(*made));

    if (!made)
        return -ENOMEM;
    *made = (struct daemon_archive_run){
        .archive = archive, .end.run = made, .stored = {.unix_seconds = time(NULL), .fd = -1}};
    (void)snprintf(made->stored.target, sizeof(made->stored.target), "%s", target);
    archive->runs++;
    *run = made;
    return 0;
}

static size_t unwritten_bytes(const struct daemon_archive *archive)
{
    return archive->queue_bytes + archive->batch_bytes;
}

/* A run's lines share a message, so that a disk job writes them with one call. */
static struct daemon_message *open_message(struct daemon_archive_run *run)
{
    if (run->queued && run->queued->segment == run->segments.mark.number)
        return run->queued;
    run->queued = malloc(sizeof(*run->queued));
    if (!run->queued)
        return NULL;
    *run->queued = (struct daemon_message){.run = run, .segment = run->segments.mark.number};
    STAILQ_INSERT_TAIL(&run->archive->queue, run->queued, link);
    run->archive->queue_bytes += sizeof(*run->queued);
    return run->queued;
}

static int queue_lines(void *context, const char *bytes, size_t length)
{
    struct daemon_archive_run *run = context;
    struct daemon_archive *archive = run->archive;
    const size_t unwritten = unwritten_bytes(archive);
    const bool fits = unwritten < QUEUE_BYTES_MAX;
    struct daemon_message *message = fits ? open_message(run) : NULL;

    if (!fits && !archive->has_logged_slow)
        daemon_log(DAEMON_LOG_ERROR,
                   "the disk of %s is %s behind: recordings pause until it catches up",
                   archive->disk.store.path, mr_units_size(unwritten).text);
    archive->has_logged_slow = !fits || (archive->has_logged_slow && unwritten > 0);
    if (message)
        mr_buffer_append(&message->lines, bytes, length);
    if (!message || message->lines.failed) {
        archive->counts.write_errors++;
        return fits ? -ENOMEM : -ENOBUFS;
    }
    run->size += length;
    archive->queue_bytes += length;

    const int64_t due = archive->queue_bytes >= BATCH_BYTES ? 0 : mr_clock_now() + BATCH_DELAY;
    archive->due = MR_MIN(archive->due, due);
    return 0;
}

/*
 * An open segment cannot be deleted, so all of them together get half of the cap at most. But a
 * segment starts by restating the run's state, and that should fill half of it at most.
 */
static bool is_new_segment_due(const struct daemon_archive_run *run, int64_t time)
{
    const struct daemon_caps *caps = &run->archive->caps;
    const uint64_t share = MR_MAX(caps->keep_size / 2 / run->archive->runs, DAEMON_FOLDER_BLOCK);

    return run->size >= MR_MAX(MR_MIN(caps->segment_size, share), 2 * run->preamble_size) ||
           time - run->segments.mark.from > MR_MIN(caps->segment_age, caps->keep_age);
}

static void pause_writing(struct daemon_archive_run *run, int64_t time)
{
    mr_segment_writer_end(&run->segments);
    run->errors += !run->paused;
    run->paused = true;
    run->retry_at = time + RETRY_AFTER;
}

static void begin_segment(struct daemon_archive_run *run, int64_t time)
{
    mr_segment_writer_end(&run->segments);
    run->size = 0;
    /* While the disk is full or far behind, a new segment would only fail. */
    if (run->archive->is_full || unwritten_bytes(run->archive) >= QUEUE_BYTES_MAX / 2 ||
        mr_segment_writer_begin(&run->segments, (struct mr_outlet){queue_lines, run}) < 0) {
        pause_writing(run, time);
        return;
    }
    run->preamble_size = run->size;
    run->paused = false;
}

static int record_event(void *context, const struct mr_event *event)
{
    struct daemon_archive_run *run = context;
    struct mr_segment_writer *segments = &run->segments;

    if (segments->in_segment && run->failed_segment == segments->mark.number)
        pause_writing(run, event->time);
    if (mr_segment_writer_can_begin(segments, event) &&
        (segments->in_segment ? is_new_segment_due(run, event->time)
                              : event->time >= run->retry_at))
        begin_segment(run, event->time);
    if (mr_segment_writer_take(segments, event) < 0)
        pause_writing(run, event->time);
    if (run->paused)
        run->archive->counts.dropped_events++;
    return 0;
}

struct mr_sink daemon_archive_run_sink(struct daemon_archive_run *run)
{
    return (struct mr_sink){record_event, run};
}

uint64_t daemon_archive_run_take_errors(struct daemon_archive_run *run)
{
    const uint64_t errors = run->errors;

    run->errors = 0;
    return errors;
}

void daemon_archive_run_freep(struct daemon_archive_run **run)
{
    struct daemon_archive_run *ended = *run;

    *run = NULL;
    if (!ended)
        return;
    mr_segment_writer_free(&ended->segments);
    STAILQ_INSERT_TAIL(&ended->archive->queue, &ended->end, link);
    ended->archive->due = 0;
    ended->archive->runs--;
}
