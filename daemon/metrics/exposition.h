/* The meters and the daemon's own cost, in Prometheus's text format. Any thread may ask. */
#pragma once

#include "base/buffer.h"
#include "daemon/metrics/meter.h"

#define DAEMON_EXPOSITION_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Appends them. 0 or -ENOMEM. */
int daemon_exposition_write(struct mr_buffer *out, struct daemon_meters *meters);
