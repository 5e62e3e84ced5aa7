/* Keeps the metrics in a file for node_exporter, from a thread that needs nothing of the loop. */
#pragma once

#include "base/error.h"
#include "meter.h"

struct mr_textfile;

/* Replaces the file now and then once a period. Failed writes are logged, counted and retried. */
int mr_textfile_new(struct mr_textfile **textfile, const char *path, int64_t period,
                    struct mr_meters *meters, struct mr_error *error);

/* Removes the file, or node_exporter would serve its last figures for ever. */
void mr_textfile_freep(struct mr_textfile **textfile);
