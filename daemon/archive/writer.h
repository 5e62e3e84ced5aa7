/* The thread that owns the store, and the queue through which the loop hands it lines. */
#pragma once

#include "daemon/archive/archive.h"

struct daemon_writer;
struct daemon_writer_run;

/* As daemon_archive_new() and its neighbours. */
int daemon_writer_new(struct daemon_writer **writer, const char *state_dir,
                      const struct daemon_caps *caps, struct mr_error *error);
void daemon_writer_freep(struct daemon_writer **writer);
void daemon_writer_set_caps(struct daemon_writer *writer, const struct daemon_caps *caps);

uint64_t daemon_writer_kept_bytes(const struct daemon_writer *writer);
uint64_t daemon_writer_errors(const struct daemon_writer *writer);

/* False while the disk is full or far behind: a new segment would only fail. */
bool daemon_writer_is_ready(const struct daemon_writer *writer);

/* NULL when memory is out. */
struct daemon_writer_run *daemon_writer_begin_run(const char *target);

/* Queues whole lines for a segment. -ENOBUFS if the queue is full, or -ENOMEM. */
int daemon_writer_post(struct daemon_writer *writer, struct daemon_writer_run *run,
                       uint32_t segment, const char *bytes, size_t length);

/* True once a write to that segment has failed. The rest of it is dropped. */
bool daemon_writer_has_failed(const struct daemon_writer_run *run, uint32_t segment);

/* The run is the writer's from here on. */
void daemon_writer_end_run(struct daemon_writer *writer, struct daemon_writer_run *run);
