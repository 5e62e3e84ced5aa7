/* What the user is told when a process's allocations are missing, or some of them. */
#pragma once

#include "sample/stream.h"
#include "track/region.h"

/* `failure` is mr_region_read()'s. */
void mr_track_warn_unreadable(struct mr_stream *stream, pid_t pid,
                              const struct mr_region_file *file, int failure);

/* Of a malloc of the program's own, and of tables that were full. */
void mr_track_warn_of_state(struct mr_stream *stream, pid_t pid,
                            const struct mr_region_state *state);
