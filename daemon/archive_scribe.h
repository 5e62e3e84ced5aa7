/* The thread that owns the store, and the queue through which the loop hands it lines. */
#pragma once

#include "archive.h"

struct daemon_scribe;
struct daemon_scribe_run;

/* As daemon_archive_new() and its neighbours. */
int daemon_scribe_new(struct daemon_scribe **scribe, const char *state_dir,
                      const struct daemon_caps *caps, struct mr_error *error);
void daemon_scribe_freep(struct daemon_scribe **scribe);
void daemon_scribe_set_caps(struct daemon_scribe *scribe, const struct daemon_caps *caps);

uint64_t daemon_scribe_kept_bytes(const struct daemon_scribe *scribe);
uint64_t daemon_scribe_errors(const struct daemon_scribe *scribe);

/* False while the disk is full or far behind: a new segment would only fail. */
bool daemon_scribe_is_ready(const struct daemon_scribe *scribe);

/* NULL when memory is out. */
struct daemon_scribe_run *daemon_scribe_begin_run(const char *target);

/* Queues whole lines for a segment. -ENOBUFS if the queue is full, or -ENOMEM. */
int daemon_scribe_post(struct daemon_scribe *scribe, struct daemon_scribe_run *run,
                       uint32_t segment, const char *bytes, size_t length);

/* True once a write to that segment has failed. The rest of it is dropped. */
bool daemon_scribe_has_failed(const struct daemon_scribe_run *run, uint32_t segment);

/* The run is the scribe's from here on. */
void daemon_scribe_end_run(struct daemon_scribe *scribe, struct daemon_scribe_run *run);
