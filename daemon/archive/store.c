#include "daemon/archive/store.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/containers.h"
#include "base/io.h"
#include "base/units.h"
#include "daemon/log.h"

#define NEVER INT64_MAX
#define RUN_NUMBER_MAX 999999999 /* the most that fits in a folder's name */
#define ROOM_BYTES (256 * MR_KIB)
#define ROOM_FILES 8

int daemon_store_open(struct daemon_store *store, const char *path, struct mr_error *error)
{
    const int made = daemon_folder_make(AT_FDCWD, path);

    if (made < 0)
        return mr_error_set_errno(error, made, "cannot make the state_dir %s", path);
    store->fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (store->fd < 0 || faccessat(store->fd, ".", W_OK | X_OK, AT_EACCESS) < 0)
        return mr_error_set_errno(error, -errno, "cannot use the state_dir %s", path);

    /* The folder itself is locked, as a full disk has no room for a lock file. */
    if (flock(store->fd, LOCK_EX | LOCK_NB) < 0)
        return errno == EWOULDBLOCK
                   ? mr_error_set(error, -EBUSY,
                                  "another memrecorderd uses the state_dir %s; give each its own",
                                  path)
                   : mr_error_set_errno(error, -errno, "cannot lock the state_dir %s", path);
    store->path = strdup(path);
    return store->path ? 0 : mr_error_set_errno(error, -ENOMEM, "cannot use %s", path);
}

void daemon_store_close(struct daemon_store *store)
{
    MR_FOR_EACH(dir, &store->dirs)
        free(*dir);
    free((void *)store->dirs.items);
    free(store->path);
    mr_closep(&store->fd);
}

/* Returns NULL when memory is out. */
static struct daemon_target_dir *find_or_add_dir(struct daemon_store *store, const char *name)
{
    MR_FOR_EACH(known, &store->dirs) {
        if (strcmp((*known)->name, name) == 0)
            return *known;
    }

    struct daemon_target_dir *dir =
        MR_RESERVE(&store->dirs, store->dirs.count + 1) ? calloc(1, sizeof(*dir)) : NULL;
    if (!dir)
        return NULL;
    (void)snprintf(dir->name, sizeof(dir->name), "%.*s", DAEMON_NAME_MAX, name);
    dir->has_unreported = true;
    store->dirs.items[store->dirs.count++] = dir;
    return dir;
}

static void add_bytes(struct daemon_store *store, struct daemon_target_dir *dir, uint64_t bytes)
{
    dir->bytes += bytes;
    store->bytes += bytes;
}

static void subtract_bytes(struct daemon_store *store, struct daemon_target_dir *dir,
                           uint64_t bytes)
{
    bytes = MR_MIN(bytes, dir->bytes);
    dir->bytes -= bytes;
    store->bytes -= bytes;
}

static void recount_target(struct daemon_store *store, const char *name)
{
    MR_CLEANUP(mr_closep) int target = daemon_folder_open(store->fd, name);
    uint32_t last_run = 0;
    const uint64_t bytes = target < 0 ? 0 : daemon_folder_measure(target, &last_run);
    struct daemon_target_dir *dir = last_run > 0 ? find_or_add_dir(store, name) : NULL;

    if (!dir)
        return;
    add_bytes(store, dir, bytes);
    dir->last_run = MR_MAX(dir->last_run, last_run);
    dir->oldest.count = 0;
    dir->evicted = 0;
    dir->written_at = 0;
}

static bool is_in_use(const struct daemon_store *store, const struct daemon_target_dir *dir)
{
    for (size_t i = 0; i < store->request_count; i++)
        if (store->requests[i].dir == dir)
            return true;
    return dir->bytes > 0 || dir->failing || !LIST_EMPTY(&dir->running) || dir == store->reporting;
}

/* Containers come and go, and each leaves a target. */
static void forget_deleted_targets(struct daemon_store *store)
{
    size_t kept = 0;

    MR_FOR_EACH(dir, &store->dirs) {
        if (is_in_use(store, *dir))
            store->dirs.items[kept++] = *dir;
        else
            free(*dir);
    }
    store->dirs.count = kept;
}

void daemon_store_recount(struct daemon_store *store)
{
    MR_CLEANUP(daemon_folder_closep) DIR *listing = daemon_folder_list(store->fd);

    if (!listing)
        return;
    MR_FOR_EACH(dir, &store->dirs)
        subtract_bytes(store, *dir, (*dir)->bytes);
    for (const char *name; (name = daemon_folder_next(listing));)
        if (name[0] != '.' && strlen(name) <= DAEMON_NAME_MAX)
            recount_target(store, name);
    forget_deleted_targets(store);
}

static const struct daemon_stored_run *find_running(const struct daemon_target_dir *dir,
                                                    uint32_t number)
{
    const struct daemon_stored_run *run = LIST_FIRST(&dir->running);

    while (run && run->folder.number != number)
        run = LIST_NEXT(run, link);
    return run;
}

static void skip_oldest_run(struct daemon_target_dir *dir)
{
    struct daemon_run_batch *oldest = &dir->oldest;

    dir->evicted = oldest->items[0].number;
    memmove(oldest->items, oldest->items + 1, --oldest->count * sizeof(*oldest->items));
}

/* A folder stays if someone has put a file of their own in it. */
static void remove_oldest_run(struct daemon_store *store, struct daemon_target_dir *dir, int target,
                              int run)
{
    uint64_t freed = DAEMON_FOLDER_BLOCK;

    (void)daemon_folder_remove_file(run, DAEMON_REPORT_NAME, &freed);
    (void)daemon_folder_remove_file(run, DAEMON_REPORT_DRAFT_NAME, &freed);
    (void)unlinkat(target, dir->oldest.items[0].name.text, AT_REMOVEDIR);
    subtract_bytes(store, dir, freed);
    skip_oldest_run(dir);
    if (dir->oldest.count == 0)
        (void)unlinkat(store->fd, dir->name, AT_REMOVEDIR);
}

static bool remove_segment(struct daemon_store *store, struct daemon_target_dir *dir, int run,
                           uint32_t number)
{
    const struct mr_segment_name name = mr_segment_file_name(number);
    uint64_t freed = 0;
    const int result = daemon_folder_remove_file(run, name.text, &freed);

    if (result < 0)
        daemon_log(DAEMON_LOG_ERROR, "cannot delete %s/%s/%s/%s: %s", store->path, dir->name,
                   dir->oldest.items[0].name.text, name.text, strerror(-result));
    subtract_bytes(store, dir, freed);
    return result == 0;
}

/* Each call deletes or skips something, or else raises `written_at` above `limit`. */
static void evict_from_run(struct daemon_store *store, struct daemon_target_dir *dir, int target,
                           int64_t limit)
{
    const struct daemon_run_folder *folder = &dir->oldest.items[0];
    const struct daemon_stored_run *running = find_running(dir, folder->number);
    MR_CLEANUP(mr_closep) int run = daemon_folder_open(target, folder->name.text);
    struct stat status = {0};
    bool has_more = false;
    const uint32_t first = run < 0 ? 0 : daemon_folder_first_segment(run, &status, &has_more);

    if (running && (first == 0 || first == running->segment))
        dir->written_at = NEVER;
    else if (first > 0 && mr_clock_from_timespec(status.st_mtim) > limit)
        dir->written_at = mr_clock_from_timespec(status.st_mtim);
    else if (run < 0 || (first > 0 && !remove_segment(store, dir, run, first)))
        skip_oldest_run(dir);
    else if (!running && (first == 0 || !has_more))
        remove_oldest_run(store, dir, target, run);
}

/* Deletes the oldest segment unless it was written after `limit`, and a run with its last one. */
static void evict(struct daemon_store *store, struct daemon_target_dir *dir, int64_t limit)
{
    MR_CLEANUP(mr_closep) int target = daemon_folder_open(store->fd, dir->name);

    if (target >= 0 && dir->oldest.count == 0)
        daemon_folder_list_runs(target, dir->evicted, NULL, &dir->oldest);
    if (target >= 0 && dir->oldest.count > 0)
        evict_from_run(store, dir, target, limit);
    else
        dir->written_at = NEVER;
}

/* Deletes from the target that holds the most, so a noisy one does not evict the quiet ones. */
static void make_room(struct daemon_store *store, uint64_t bytes)
{
    while (store->bytes + bytes > store->caps.keep_size) {
        struct daemon_target_dir *largest = NULL;

        MR_FOR_EACH(dir, &store->dirs) {
            if ((*dir)->written_at != NEVER && (!largest || (*dir)->bytes > largest->bytes))
                largest = *dir;
        }
        if (!largest)
            return;
        evict(store, largest, NEVER);
    }
}

void daemon_store_prune(struct daemon_store *store)
{
    const int64_t limit = mr_clock_wall() - store->caps.keep_age;

    MR_FOR_EACH(dir, &store->dirs) {
        while ((*dir)->written_at <= limit)
            evict(store, *dir, limit);
    }
    make_room(store, 0);
}

static void close_segment(struct daemon_stored_run *run)
{
    mr_closep(&run->fd);
    run->segment = 0;
    run->size = 0;
    if (run->dir && run->dir->written_at == NEVER)
        run->dir->written_at = 0;
}

static int begin_run(struct daemon_store *store, struct daemon_stored_run *run)
{
    struct daemon_target_dir *dir = find_or_add_dir(store, run->target);

    if (!dir || dir->last_run == RUN_NUMBER_MAX)
        return dir ? -EOVERFLOW : -ENOMEM;
    run->dir = dir;
    run->folder.number = ++dir->last_run;
    run->folder.name = mr_segment_folder_name(run->folder.number, run->unix_seconds);
    LIST_INSERT_HEAD(&dir->running, run, link);
    return 0;
}

static int open_run(const struct daemon_store *store, const struct daemon_target_dir *dir,
                    const struct daemon_run_folder *folder)
{
    MR_CLEANUP(mr_closep) int target = daemon_folder_open(store->fd, dir->name);

    return target < 0 ? target : daemon_folder_open(target, folder->name.text);
}

/* This runs for each segment, since anyone may have deleted the folders meanwhile. */
static int make_folders(struct daemon_store *store, const struct daemon_stored_run *run)
{
    int result = daemon_folder_make(store->fd, run->target);
    MR_CLEANUP(mr_closep)
    int target = result < 0 ? result : daemon_folder_open(store->fd, run->target);

    result = target < 0 ? target : daemon_folder_make(target, run->folder.name.text);
    if (result > 0)
        add_bytes(store, run->dir, DAEMON_FOLDER_BLOCK);
    return result < 0 ? result : daemon_folder_open(target, run->folder.name.text);
}

static int open_segment(struct daemon_store *store, struct daemon_stored_run *run, uint32_t segment)
{
    close_segment(run);
    make_room(store, DAEMON_FOLDER_BLOCK);

    const int result = run->dir ? 0 : begin_run(store, run);
    MR_CLEANUP(mr_closep) int folder = result < 0 ? result : make_folders(store, run);
    const int fd =
        folder < 0 ? folder : daemon_folder_create_file(folder, mr_segment_file_name(segment).text);

    if (fd < 0)
        return fd;
    run->fd = fd;
    run->segment = segment;
    return 0;
}

/* Removes what a failed write left, so that the file has whole lines and its counted size. */
static void abandon_segment(const struct daemon_store *store, struct daemon_stored_run *run)
{
    MR_CLEANUP(mr_closep) int folder = open_run(store, run->dir, &run->folder);

    if (run->size == 0 && folder >= 0)
        (void)unlinkat(folder, mr_segment_file_name(run->segment).text, 0);
    else
        (void)!ftruncate(run->fd, (off_t)run->size);
    close_segment(run);
}

int daemon_store_append(struct daemon_store *store, struct daemon_stored_run *run, uint32_t segment,
                        const char *bytes, size_t length)
{
    int result = segment == run->segment ? 0 : open_segment(store, run, segment);

    if (result < 0)
        return result;

    const uint64_t more =
        daemon_folder_round_size(run->size + length) - daemon_folder_round_size(run->size);
    make_room(store, more);
    result = mr_io_write_all(run->fd, bytes, length);
    if (result < 0) {
        abandon_segment(store, run);
        return result;
    }
    run->size += length;
    add_bytes(store, run->dir, more);
    return 0;
}

static void postpone_report(struct daemon_target_dir *dir, const struct daemon_run_folder *folder)
{
    dir->has_unreported = true;
    dir->reported = MR_MIN(dir->reported, folder->number - 1);
}

static void request_report(struct daemon_store *store, struct daemon_target_dir *dir,
                           const struct daemon_run_folder *folder)
{
    if (store->request_count < MR_COUNT_OF(store->requests))
        store->requests[store->request_count++] = (struct daemon_report_request){dir, *folder};
    else
        postpone_report(dir, folder);
}

void daemon_store_end_run(struct daemon_store *store, struct daemon_stored_run *run)
{
    close_segment(run);
    if (!run->dir)
        return;
    LIST_REMOVE(run, link);
    request_report(store, run->dir, &run->folder);
}

static int write_report(int run, const struct mr_buffer *report)
{
    MR_CLEANUP(mr_closep) int fd = daemon_folder_create_file(run, DAEMON_REPORT_DRAFT_NAME);

    if (fd < 0)
        return fd;

    int result = mr_io_write_all(fd, report->data, report->length);
    if (result == 0 && renameat(run, DAEMON_REPORT_DRAFT_NAME, run, DAEMON_REPORT_NAME) < 0)
        result = -errno;
    if (result < 0)
        (void)unlinkat(run, DAEMON_REPORT_DRAFT_NAME, 0);
    return result;
}

int daemon_store_write_report(struct daemon_store *store,
                              const struct daemon_report_request *request,
                              const struct mr_buffer *report)
{
    struct daemon_target_dir *dir = request->dir;
    const struct daemon_run_folder *folder = &request->folder;
    uint64_t freed = 0;

    make_room(store, daemon_folder_round_size(report->length));

    MR_CLEANUP(mr_closep) int run = open_run(store, dir, folder);
    if (run < 0 || folder->number <= dir->evicted)
        return run < 0 ? run : -ENOENT;
    (void)daemon_folder_remove_file(run, DAEMON_REPORT_DRAFT_NAME, &freed);
    subtract_bytes(store, dir, freed);

    const int result = write_report(run, report);
    if (result == 0)
        add_bytes(store, dir, daemon_folder_round_size(report->length));
    else if (result == -ENOSPC)
        postpone_report(dir, folder);
    return result;
}

/* A machine that lost power may have kept a report's name and not its bytes. */
static bool lacks_report(int target, const char *name)
{
    MR_CLEANUP(mr_closep) int run = daemon_folder_open(target, name);
    struct stat status;
    bool has_more = false;

    return run >= 0 &&
           (!daemon_folder_has_file(run, DAEMON_REPORT_NAME, &status) || status.st_size == 0) &&
           daemon_folder_first_segment(run, &status, &has_more) > 0;
}

static void request_missing_reports(struct daemon_store *store, struct daemon_target_dir *dir)
{
    MR_CLEANUP(mr_closep) int target = daemon_folder_open(store->fd, dir->name);
    struct daemon_run_batch batch;

    daemon_folder_list_runs(target, dir->reported, lacks_report, &batch);
    dir->has_unreported = batch.count == DAEMON_RUN_BATCH;
    dir->reported = dir->has_unreported ? batch.items[DAEMON_RUN_BATCH - 1].number : dir->last_run;
    for (size_t i = 0; i < batch.count; i++)
        if (!find_running(dir, batch.items[i].number))
            request_report(store, dir, &batch.items[i]);
}

bool daemon_store_next_report(struct daemon_store *store, struct daemon_report_request *request)
{
    MR_FOR_EACH(dir, &store->dirs) {
        while (store->request_count == 0 && (*dir)->has_unreported)
            request_missing_reports(store, *dir);
    }
    if (store->request_count == 0)
        return false;
    *request = store->requests[0];
    store->reporting = request->dir;
    memmove(store->requests, store->requests + 1, --store->request_count * sizeof(*request));
    return true;
}

bool daemon_store_has_room(const struct daemon_store *store)
{
    struct statvfs disk;

    if (fstatvfs(store->fd, &disk) < 0)
        return true;

    const uint64_t wanted = MR_MIN(ROOM_BYTES, (uint64_t)disk.f_blocks * disk.f_frsize / 8);
    return (uint64_t)disk.f_bavail * disk.f_frsize >= wanted &&
           (disk.f_files == 0 || disk.f_favail >= ROOM_FILES);
}
