/* Gives the meters to Prometheus, from threads that need nothing of the daemon's loop. */
#pragma once

#include <sys/socket.h>

#include "base/buffer.h"
#include "base/error.h"
#include "daemon/metrics/meter.h"

/* Appends the meters and the daemon's own cost in Prometheus's text format. 0 or -ENOMEM. */
int daemon_exposition_write(struct mr_buffer *out, struct daemon_meters *meters);

struct daemon_http;

/* Serves /metrics. It logs the address, with the port that the kernel chose if it was 0. */
int daemon_http_new(struct daemon_http **http, const struct sockaddr *address, socklen_t length,
                    struct daemon_meters *meters, struct mr_error *error);
void daemon_http_freep(struct daemon_http **http);

struct daemon_textfile;

/* Replaces a file for node_exporter now and once a period. A failed write is logged and counted. */
int daemon_textfile_new(struct daemon_textfile **textfile, const char *path, int64_t period,
                        struct daemon_meters *meters, struct mr_error *error);

/* Removes the file, or node_exporter would serve its last figures for ever. */
void daemon_textfile_freep(struct daemon_textfile **textfile);
