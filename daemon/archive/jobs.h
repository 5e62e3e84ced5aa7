/*
 * The archive's work that can block. A disk job takes the whole queue, writes it and prunes. A
 * replay job makes the report of a run that has ended, and the next disk job stores it.
 */
#pragma once

#include "base/worker.h"
#include "daemon/archive/store.h"
#include "recording/segment.h"

struct daemon_message {
    STAILQ_ENTRY(daemon_message) link;
    struct daemon_archive_run *run;
    uint32_t segment; /* 0 for the run's end */
    struct mr_buffer lines;
};

STAILQ_HEAD(daemon_messages, daemon_message);

/* The replay job's context. It may outlive the store, so it has no pointer into that. */
struct daemon_replay {
    struct mr_buffer path; /* of the run; empty while there is no report to make or to store */
    struct mr_buffer json;
    int result;
    struct mr_error error;
};

/* Only the disk job may use this while it is busy. */
struct daemon_disk {
    struct daemon_store store;
    struct daemon_messages batch;
    struct daemon_replay *replay; /* NULL while the replay job has it */
    struct daemon_report_request report;
    int64_t next_recount;
    uint64_t errors;
    bool is_full, has_logged_full;
};

struct daemon_archive_run {
    struct daemon_archive *archive;
    struct mr_segment_writer segments;
    uint64_t size, preamble_size; /* of the open segment, and of the state that starts it */
    bool paused;
    int64_t retry_at;
    uint64_t errors;
    struct daemon_message *queued; /* its last message, until a disk job takes that */
    struct daemon_message end; /* so that ending needs no memory; the disk job then frees the run */

    /* The disk job writes these. */
    struct daemon_stored_run stored;
    _Atomic uint32_t failed_segment; /* the rest of that segment is dropped */
};

/* The job's context is a new struct daemon_replay. */
struct mr_job daemon_replay_job(void);

/* True if there is a report to make or to store. `replay` may be NULL. */
bool daemon_replay_has_path(const struct daemon_replay *replay);

void daemon_disk_run_job(struct daemon_disk *disk);

/* The message for a run's end also ends and frees the run. */
void daemon_message_free(struct daemon_store *store, struct daemon_message *message);
