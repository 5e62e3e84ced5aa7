#include "daemon/archive/jobs.h"

#include <errno.h>
#include <string.h>

#include "analyze/analysis.h"
#include "daemon/log.h"
#include "output/format.h"
#include "recording/reader.h"

#define RECOUNT_PERIOD (900 * MR_SECOND) /* finds files that other programs deleted */

/* The replay job */

static int make_report(struct daemon_replay *replay)
{
    MR_CLEANUP(mr_segments_free) struct mr_segments segments = {0};
    MR_CLEANUP(mr_analysis_freep) struct mr_analysis *analysis = NULL;
    MR_CLEANUP(mr_report_free) struct mr_report report = {0};
    char *const paths[] = {replay->path.data, NULL};

    if (!replay->path.failed && mr_analysis_new(&analysis) == 0) {
        int result = mr_segments_find(&segments, paths, &replay->error);

        if (result == 0)
            result = mr_segments_read(&segments, mr_analysis_sink(analysis), &replay->error);
        if (result < 0 || (mr_analysis_report(analysis, &report) == 0 &&
                           mr_output_report_json(&replay->json, &report) == 0))
            return result;
    }
    return mr_error_set(&replay->error, -ENOMEM, "out of memory");
}

static void run_replay(void *context)
{
    struct daemon_replay *replay = context;

    replay->result = make_report(replay);
}

static void free_replay(void *context)
{
    struct daemon_replay *replay = context;

    mr_buffer_free(&replay->path);
    mr_buffer_free(&replay->json);
    free(replay);
}

struct mr_job daemon_replay_job(void)
{
    return (struct mr_job){run_replay, free_replay, calloc(1, sizeof(struct daemon_replay))};
}

/* The disk job */

static void count_failure(struct daemon_disk *disk, int result)
{
    disk->errors++;
    if (result != -ENOSPC)
        return;
    disk->is_full = true;
    if (!disk->has_logged_full)
        daemon_log(DAEMON_LOG_ERROR, "the disk of %s is full: recordings pause until it has room",
                   disk->store.path);
    disk->has_logged_full = true;
}

static void write_message(struct daemon_disk *disk, const struct daemon_message *message)
{
    struct daemon_stored_run *run = &message->run->stored;
    const bool is_first = message->segment != run->segment;
    const int result = daemon_store_append(&disk->store, run, message->segment, message->lines.data,
                                           message->lines.length);

    if (result < 0) {
        count_failure(disk, result);
        message->run->failed_segment = message->segment;
    } else if (is_first && disk->has_logged_full && !disk->is_full) {
        daemon_log(DAEMON_LOG_INFO, "the disk of %s has room again: recordings resume",
                   disk->store.path);
        disk->has_logged_full = false;
    }
    if (result == -ENOSPC)
        return;
    if (result < 0 && !(run->dir && run->dir->failing))
        daemon_log(DAEMON_LOG_ERROR,
                   "cannot write in %s/%s: %s; its recording pauses until that is fixed",
                   disk->store.path, run->target, strerror(-result));
    if (run->dir)
        run->dir->failing = result < 0;
}

void daemon_message_free(struct daemon_store *store, struct daemon_message *message)
{
    struct daemon_archive_run *run = message->run;

    if (message->segment > 0) {
        mr_buffer_free(&message->lines);
        free(message);
        return;
    }
    daemon_store_end_run(store, &run->stored);
    free(run);
}

static void store_report(struct daemon_disk *disk)
{
    struct daemon_replay *replay = disk->replay;
    const int result =
        replay->result ?: daemon_store_write_report(&disk->store, &disk->report, &replay->json);

    /* -ENOENT means that the run was pruned meanwhile. After -ENOSPC the store asks again. */
    if (result < 0 && result != -ENOENT)
        count_failure(disk, result);
    if (result < 0 && result != -ENOENT && result != -ENOSPC)
        daemon_log(DAEMON_LOG_ERROR, "cannot write the report of %s: %s",
                   mr_buffer_text(&replay->path),
                   replay->result < 0 ? replay->error.message : strerror(-result));
    mr_buffer_free(&replay->path);
    mr_buffer_free(&replay->json);
}

bool daemon_replay_has_path(const struct daemon_replay *replay)
{
    return replay && (replay->path.length > 0 || replay->path.failed);
}

void daemon_disk_run_job(struct daemon_disk *disk)
{
    struct daemon_store *store = &disk->store;

    if (mr_clock_now() >= disk->next_recount) {
        daemon_store_recount(store);
        disk->next_recount = mr_clock_now() + RECOUNT_PERIOD;
    }
    if (disk->is_full && daemon_store_has_room(store))
        disk->is_full = false;
    for (struct daemon_message *message; (message = STAILQ_FIRST(&disk->batch));) {
        STAILQ_REMOVE_HEAD(&disk->batch, link);
        if (message->segment > 0 && message->segment != message->run->failed_segment)
            write_message(disk, message);
        daemon_message_free(store, message);
    }
    daemon_store_prune(store);

    if (daemon_replay_has_path(disk->replay))
        store_report(disk);
    if (disk->replay && !disk->is_full && daemon_store_next_report(store, &disk->report))
        mr_buffer_printf(&disk->replay->path, "%s/%s/%s", store->path, disk->report.dir->name,
                         disk->report.folder.name.text);
}
