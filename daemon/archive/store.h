/*
 * What is under state_dir, and its caps. It knows a few numbers of each target and nothing of each
 * run, so its memory does not grow with restarts. It is for one thread, which may block.
 */
#pragma once

#include <sys/queue.h>

#include "daemon/archive/folder.h"
#include "daemon/config/config.h"

/* A target's folder. The target need not be configured any more. */
struct daemon_target_dir {
    char name[DAEMON_NAME_MAX + 1];
    uint64_t bytes;
    uint32_t last_run;

    struct daemon_run_batch oldest; /* the next runs to go */
    uint32_t passed;                /* runs up to this one are gone, or cannot be deleted */
    int64_t written_at; /* no segment that can go is older; INT64_MAX if there is none */

    bool has_unreported; /* a run may lack its report, */
    uint32_t reported;   /* but none up to this one */
    bool failing;        /* and the log says so */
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

struct daemon_store {
    char *path;
    int fd; /* it holds the lock */
    struct daemon_caps caps;
    uint64_t bytes;
    struct {
        struct daemon_target_dir **items; /* each stays until the store is closed */
        size_t count, capacity;
    } dirs;
};

int daemon_store_open(struct daemon_store *store, const char *path, struct mr_error *error);
void daemon_store_close(struct daemon_store *store); /* also after a failure to open it */

/* Weighs everything. Between two surveys the store counts what it writes and deletes. */
void daemon_store_survey(struct daemon_store *store);

/* Deletes what is past a cap. It touches the disk only if something may be. */
void daemon_store_prune(struct daemon_store *store);

/* Creates `segment` unless it is the open one. A failure closes it, and leaves whole lines. */
int daemon_store_append(struct daemon_store *store, struct daemon_stored_run *run, uint32_t segment,
                        const char *bytes, size_t length);
void daemon_store_end_run(struct daemon_stored_run *run);

/* Whole or not at all. -ENOENT if the run has been deleted. */
int daemon_store_put_report(struct daemon_store *store, struct daemon_target_dir *dir,
                            const struct daemon_run_folder *folder, const struct mr_buffer *report);

/* The next runs that have ended and lack a report; there may be more even if it finds none. */
void daemon_store_find_unreported(const struct daemon_store *store, struct daemon_target_dir *dir,
                                  struct daemon_run_batch *batch);

/* True if the disk has room for more than a few writes. */
bool daemon_store_has_room(const struct daemon_store *store);
