/* The thread that owns the store, and the queue through which the loop hands it lines. */
#pragma once

#include "archive.h"

struct mr_scribe;
struct mr_scribe_run;

/* As mr_archive_new() and its neighbours. */
int mr_scribe_new(struct mr_scribe **scribe, const char *state_dir, const struct daemon_caps *caps,
                  struct mr_error *error);
void mr_scribe_freep(struct mr_scribe **scribe);
void mr_scribe_set_caps(struct mr_scribe *scribe, const struct daemon_caps *caps);

uint64_t mr_scribe_kept_bytes(const struct mr_scribe *scribe);
uint64_t mr_scribe_errors(const struct mr_scribe *scribe);

/* False while the disk is full or far behind: a new segment would only fail. */
bool mr_scribe_is_ready(const struct mr_scribe *scribe);

/* NULL when memory is out. */
struct mr_scribe_run *mr_scribe_begin_run(const char *target);

/* Queues whole lines for a segment. -ENOBUFS if the queue is full, or -ENOMEM. */
int mr_scribe_post(struct mr_scribe *scribe, struct mr_scribe_run *run, uint32_t segment,
                   const char *bytes, size_t length);

/* True once a write to that segment has failed. The rest of it is dropped. */
bool mr_scribe_has_failed(const struct mr_scribe_run *run, uint32_t segment);

/* The run is the scribe's from here on. */
void mr_scribe_end_run(struct mr_scribe *scribe, struct mr_scribe_run *run);
