#include "daemon/archive/reporter.h"

#include <errno.h>
#include <string.h>

#include "analyze/analysis.h"
#include "base/array.h"
#include "daemon/log.h"
#include "output/json.h"
#include "recording/segments.h"
#include "watch/worker.h"

#define QUEUE_MAX (2 * DAEMON_RUN_BATCH)

struct request {
    struct daemon_target_dir *dir;
    struct daemon_run_folder folder;
};

/* The worker's. It points at nothing of the store, which it may outlive. */
struct replay {
    struct mr_buffer path, json;
    int result;
    struct mr_error error;
};

struct daemon_reporter {
    struct daemon_store *store;
    struct mr_worker *worker;
    struct replay *replay;
    struct request current, queue[QUEUE_MAX];
    size_t queued;
};

static int make_report(struct replay *replay)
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
    struct replay *replay = context;

    replay->result = make_report(replay);
}

static void free_replay(void *context)
{
    struct replay *replay = context;

    mr_buffer_free(&replay->path);
    mr_buffer_free(&replay->json);
    free(replay);
}

int daemon_reporter_new(struct daemon_reporter **reporter, struct daemon_store *store)
{
    MR_CLEANUP(daemon_reporter_freep) struct daemon_reporter *made = calloc(1, sizeof(*made));

    if (!made)
        return -ENOMEM;
    made->store = store;
    made->replay = calloc(1, sizeof(*made->replay));
    if (!made->replay)
        return -ENOMEM;

    const int result =
        mr_worker_new(&made->worker, (struct mr_job){run_replay, free_replay, made->replay});
    if (result < 0)
        return result;
    *reporter = made;
    made = NULL;
    return 0;
}

void daemon_reporter_freep(struct daemon_reporter **reporter)
{
    if (*reporter)
        mr_worker_freep(&(*reporter)->worker);
    free(*reporter);
    *reporter = NULL;
}

static void postpone(struct daemon_target_dir *dir, const struct daemon_run_folder *folder)
{
    dir->has_unreported = true;
    dir->reported = MR_MIN(dir->reported, folder->number - 1);
}

void daemon_reporter_ask(struct daemon_reporter *reporter, struct daemon_target_dir *dir,
                         const struct daemon_run_folder *folder)
{
    if (reporter->queued < MR_COUNT_OF(reporter->queue))
        reporter->queue[reporter->queued++] = (struct request){dir, *folder};
    else
        postpone(dir, folder);
}

static void refill(struct daemon_reporter *reporter)
{
    MR_FOR_EACH(dir, &reporter->store->dirs) {
        while (reporter->queued == 0 && (*dir)->has_unreported) {
            struct daemon_run_batch batch;

            daemon_store_find_unreported(reporter->store, *dir, &batch);
            for (size_t i = 0; i < batch.count; i++)
                daemon_reporter_ask(reporter, *dir, &batch.items[i]);
        }
    }
}

void daemon_reporter_start(struct daemon_reporter *reporter)
{
    if (daemon_reporter_is_busy(reporter))
        return;
    refill(reporter);
    if (reporter->queued == 0)
        return;
    reporter->current = reporter->queue[0];
    memmove(reporter->queue, reporter->queue + 1, --reporter->queued * sizeof(*reporter->queue));
    mr_buffer_printf(&reporter->replay->path, "%s/%s/%s", reporter->store->path,
                     reporter->current.dir->name, reporter->current.folder.name.text);
    mr_worker_start(reporter->worker);
}

bool daemon_reporter_is_busy(const struct daemon_reporter *reporter)
{
    return mr_worker_is_busy(reporter->worker);
}

int daemon_reporter_fd(const struct daemon_reporter *reporter)
{
    return mr_worker_fd(reporter->worker);
}

int daemon_reporter_finish(struct daemon_reporter *reporter)
{
    const struct request *request = &reporter->current;
    struct replay *replay = reporter->replay;

    if (!mr_worker_collect(reporter->worker))
        return 0;

    int result = replay->result;
    if (result == 0)
        result =
            daemon_store_put_report(reporter->store, request->dir, &request->folder, &replay->json);
    if (result == -ENOENT)
        result = 0; /* the caps came first */
    else if (result == -ENOSPC)
        postpone(request->dir, &request->folder);
    else if (result < 0)
        daemon_log(DAEMON_LOG_ERROR, "cannot write the report of %s: %s",
                   mr_buffer_text(&replay->path),
                   replay->result < 0 ? replay->error.message : strerror(-result));
    mr_buffer_free(&replay->path);
    mr_buffer_free(&replay->json);
    return result;
}
