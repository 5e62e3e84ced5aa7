/* Serves /metrics from a thread of its own, which needs nothing of the loop. */
#pragma once

#include <sys/socket.h>

#include "base/error.h"
#include "daemon/metrics/meter.h"

struct daemon_http;

/* Binds, and logs the address, with the port that the kernel chose if it was 0. */
int daemon_http_new(struct daemon_http **http, const struct sockaddr *address, socklen_t length,
                    struct daemon_meters *meters, struct mr_error *error);
void daemon_http_freep(struct daemon_http **http);
