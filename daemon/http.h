/* Serves /metrics from a thread of its own, which needs nothing of the loop. */
#pragma once

#include <sys/socket.h>

#include "base/error.h"
#include "meter.h"

struct mr_http;

/* Binds, and logs the address, with the port that the kernel chose if it was 0. */
int mr_http_new(struct mr_http **http, const struct sockaddr *address, socklen_t length,
                struct mr_meters *meters, struct mr_error *error);
void mr_http_freep(struct mr_http **http);
