/*
 * The store manages the files under state_dir and enforces their caps. It keeps a few numbers for
 * each target and nothing for each run, so its memory does not grow with restarts. It is for one
 * thread, which may block.
 */
#pragma once

#include <dirent.h>
#include <sys/queue.h>
#include <sys/stat.h>

#include "daemon/config/config.h"
#include "recording/format.h"

/*
 * folder.c reaches files and folders by descriptor. It follows no symbolic link, and sees only the
 * entries that our user owns and whose names the archive would choose.
 */

#define DAEMON_REPORT_NAME "report.json"
#define DAEMON_REPORT_DRAFT_NAME "report.json.part"

/* For the cap, a folder counts as one block, and a file's size is rounded up to whole blocks. */
#define DAEMON_FOLDER_BLOCK UINT64_C(4096)

uint64_t daemon_folder_round_size(uint64_t size);

/* These return a descriptor or -errno. A new file has mode 0600, whatever the umask. */
int daemon_folder_open(int parent, const char *name);
int daemon_folder_create_file(int folder, const char *name);

/* Makes a folder with mode 0700. Returns 1 if it is new, 0 if it was there, or -errno. */
int daemon_folder_make(int parent, const char *name);

bool daemon_folder_has_file(int folder, const char *name, struct stat *status);

/* Adds the file's rounded size to `freed`. A missing file is no error. */
int daemon_folder_remove_file(int folder, const char *name, uint64_t *freed);

/* Returns NULL if it cannot be listed. `folder` stays the caller's. */
DIR *daemon_folder_list(int folder);
const char *daemon_folder_next(DIR *listing); /* NULL at the end, and for NULL */
void daemon_folder_closep(DIR **listing);

struct daemon_run_folder {
    uint32_t number;
    struct mr_segment_name name;
};

/* A target may have any number of runs, so they are taken a few at a time. */
#define DAEMON_RUN_BATCH 32
struct daemon_run_batch {
    struct daemon_run_folder items[DAEMON_RUN_BATCH]; /* the oldest first */
    size_t count;
};

/* Lists the first runs whose numbers are above `after`, and that pass `filter` if there is one. */
void daemon_folder_list_runs(int target, uint32_t after,
                             bool (*filter)(int target, const char *name),
                             struct daemon_run_batch *batch);

/* Returns the number of a run's first segment, or 0 if it has none. */
uint32_t daemon_folder_first_segment(int run, struct stat *status, bool *has_more);

/* Returns the rounded size of a target's runs, and raises `last_run` to their highest number. */
uint64_t daemon_folder_measure(int target, uint32_t *last_run);

/* store.c */

/* A target's folder. The target need not be configured any more. */
struct daemon_target_dir {
    char name[DAEMON_NAME_MAX + 1];
    uint64_t bytes;
    uint32_t last_run;

    struct daemon_run_batch oldest; /* the next runs to delete */
    uint32_t evicted;               /* runs up to this one are gone, or cannot be deleted */
    int64_t written_at;             /* no deletable segment is older; INT64_MAX if there is none */

    bool has_unreported; /* a run after `reported` may lack its report */
    uint32_t reported;
    bool failing; /* the last write failed, and that has been logged */
    LIST_HEAD(, daemon_stored_run) running;
};

/* A run that is being written. Fill in the first two, and set `fd` to -1. */
struct daemon_stored_run {
    char target[DAEMON_NAME_MAX + 1];
    int64_t unix_seconds;
    struct daemon_target_dir *dir; /* NULL before the first write */
    struct daemon_run_folder folder;
    uint32_t segment; /* the open one, or 0 */
    int fd;
    uint64_t size;
    LIST_ENTRY(daemon_stored_run) link;
};

struct daemon_report_request {
    struct daemon_target_dir *dir;
    struct daemon_run_folder folder;
};

/* Zero it and set `fd` to -1 to start. */
struct daemon_store {
    char *path;
    int fd; /* it holds the lock */
    struct daemon_caps caps;
    uint64_t bytes;
    struct {
        struct daemon_target_dir **items; /* each keeps its address */
        size_t count, capacity;
    } dirs;

    /* The runs that wait for a report. One that does not fit is found again on the disk. */
    struct daemon_report_request requests[2 * DAEMON_RUN_BATCH];
    size_t request_count;
    const struct daemon_target_dir *reporting; /* of the request that was given out last */
};

int daemon_store_open(struct daemon_store *store, const char *path, struct mr_error *error);
void daemon_store_close(struct daemon_store *store); /* also after a failure to open it */

/* Adds up the sizes on the disk. Between two calls the store counts what it writes and deletes. */
void daemon_store_recount(struct daemon_store *store);

/* Deletes what is past a cap. It touches the disk only if something may be. */
void daemon_store_prune(struct daemon_store *store);

/* Creates `segment` unless it is the open one. A failure closes it, and leaves whole lines. */
int daemon_store_append(struct daemon_store *store, struct daemon_stored_run *run, uint32_t segment,
                        const char *bytes, size_t length);
void daemon_store_end_run(struct daemon_store *store, struct daemon_stored_run *run);

/* Gives the next run that has ended and lacks its report. False if there is none. */
bool daemon_store_next_report(struct daemon_store *store, struct daemon_report_request *request);

/* Writes atomically. -ENOENT means that the run was deleted. After -ENOSPC it is retried. */
int daemon_store_write_report(struct daemon_store *store,
                              const struct daemon_report_request *request,
                              const struct mr_buffer *report);

/* True if the disk has room for more than a few writes. */
bool daemon_store_has_room(const struct daemon_store *store);
