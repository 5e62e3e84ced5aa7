/* The loop's side: it turns events into lines, and says when a segment begins. */
#include "daemon/archive/archive.h"

#include <errno.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "daemon/archive/folder.h"
#include "daemon/archive/writer.h"
#include "recording/segment_writer.h"

#define RETRY_AFTER MR_SECOND

struct daemon_archive {
    struct daemon_writer *writer;
    struct daemon_caps caps;
    size_t runs;
    _Atomic uint64_t dropped_events;
};

struct daemon_archive_run {
    struct daemon_archive *archive;
    struct daemon_writer_run *writing;
    struct mr_segment_writer segments;
    uint64_t size, restated; /* of the segment under way */
    bool paused;
    int64_t retry_at;
    uint64_t errors;
};

int daemon_archive_new(struct daemon_archive **archive, const char *state_dir,
                       const struct daemon_caps *caps, struct mr_error *error)
{
    struct daemon_archive *made = calloc(1, sizeof(*made));

    if (!made)
        return mr_error_set_errno(error, -ENOMEM, "cannot use %s", state_dir);
    made->caps = *caps;

    const int result = daemon_writer_new(&made->writer, state_dir, caps, error);
    if (result < 0)
        free(made);
    else
        *archive = made;
    return result;
}

void daemon_archive_freep(struct daemon_archive **archive)
{
    if (*archive)
        daemon_writer_freep(&(*archive)->writer);
    free(*archive);
    *archive = NULL;
}

void daemon_archive_set_caps(struct daemon_archive *archive, const struct daemon_caps *caps)
{
    archive->caps = *caps;
    daemon_writer_set_caps(archive->writer, caps);
}

struct daemon_archive_counts daemon_archive_counts(const struct daemon_archive *archive)
{
    return (struct daemon_archive_counts){
        .kept_bytes = daemon_writer_kept_bytes(archive->writer),
        .write_errors = daemon_writer_errors(archive->writer),
        .dropped_events = archive->dropped_events,
    };
}

int daemon_archive_run_new(struct daemon_archive_run **run, struct daemon_archive *archive,
                           const char *target)
{
    struct daemon_archive_run *made = calloc(1, sizeof(*made));

    if (made)
        made->writing = daemon_writer_begin_run(target);
    if (!made || !made->writing) {
        free(made);
        return -ENOMEM;
    }
    made->archive = archive;
    archive->runs++;
    *run = made;
    return 0;
}

static int post(void *context, const char *bytes, size_t length)
{
    struct daemon_archive_run *run = context;

    run->size += length;
    return daemon_writer_post(run->archive->writer, run->writing, run->segments.mark.number, bytes,
                              length);
}

/*
 * An open segment cannot be deleted, so all of them together get half of the cap at most. But a
 * segment that is mostly restatement would be a waste.
 */
static bool is_due(const struct daemon_archive_run *run, int64_t time)
{
    const struct daemon_caps *caps = &run->archive->caps;
    const uint64_t share = MR_MAX(caps->keep_size / 2 / run->archive->runs, DAEMON_FOLDER_BLOCK);

    return run->size >= MR_MAX(MR_MIN(caps->segment_size, share), 2 * run->restated) ||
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
    if (!daemon_writer_is_ready(run->archive->writer) ||
        mr_segment_writer_begin(&run->segments, (struct mr_outlet){post, run}) < 0) {
        pause_writing(run, time);
        return;
    }
    run->restated = run->size;
    run->paused = false;
}

static int take(void *context, const struct mr_event *event)
{
    struct daemon_archive_run *run = context;
    struct mr_segment_writer *segments = &run->segments;

    if (segments->writer && daemon_writer_has_failed(run->writing, segments->mark.number))
        pause_writing(run, event->time);
    if (mr_segment_writer_can_begin(segments, event) &&
        (segments->writer ? is_due(run, event->time) : event->time >= run->retry_at))
        begin_segment(run, event->time);
    if (mr_segment_writer_take(segments, event) < 0)
        pause_writing(run, event->time);
    if (run->paused)
        run->archive->dropped_events++;
    return 0;
}

struct mr_sink daemon_archive_run_sink(struct daemon_archive_run *run)
{
    return (struct mr_sink){take, run};
}

uint64_t daemon_archive_run_take_errors(struct daemon_archive_run *run)
{
    const uint64_t errors = run->errors;

    run->errors = 0;
    return errors;
}

void daemon_archive_run_freep(struct daemon_archive_run **run)
{
    if (!*run)
        return;
    mr_segment_writer_free(&(*run)->segments);
    daemon_writer_end_run((*run)->archive->writer, (*run)->writing);
    (*run)->archive->runs--;
    free(*run);
    *run = NULL;
}
