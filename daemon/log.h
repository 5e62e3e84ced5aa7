/*
 * The daemon's messages, a line each on standard error. Any thread may call these, and none waits
 * for a reader that is slow. Text is escaped here, so pass names and paths as they are.
 */
#pragma once

#include "base/macros.h"

/* As syslog numbers them. The journal gets one as a prefix: "<3>". */
enum daemon_log_priority {
    DAEMON_LOG_ERROR = 3,
    DAEMON_LOG_WARNING = 4,
    DAEMON_LOG_INFO = 6,
};

/* Call it before there are other threads. Without it, messages are written as for a terminal. */
void daemon_log_open(void);

/*
 * Messages that differ only in their numbers count as one, which is written ten times a minute at
 * most. The next that is written says how many were left out.
 */
void daemon_log(enum daemon_log_priority priority, const char *format, ...) MR_PRINTF(2, 3);

/* Sends the service manager a state such as "READY=1", as sd_notify(3) does, if there is one. */
void daemon_notify(const char *state);
