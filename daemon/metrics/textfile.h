/* Keeps the metrics in a file for node_exporter, from a thread that needs nothing of the loop. */
#pragma once

#include "base/error.h"
#include "daemon/metrics/meter.h"

struct daemon_textfile;

/* Replaces the file now and then once a period. Failed writes are logged, counted and retried. */
int daemon_textfile_new(struct daemon_textfile **textfile, const char *path, int64_t period,
                        struct daemon_meters *meters, struct mr_error *error);

/* Removes the file, or node_exporter would serve its last figures for ever. */
void daemon_textfile_freep(struct daemon_textfile **textfile);
