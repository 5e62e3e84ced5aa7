/* Replays the runs that have ended, one at a time, on a thread of its own. */
#pragma once

#include "daemon/archive/store.h"

struct daemon_reporter;

int daemon_reporter_new(struct daemon_reporter **reporter, struct daemon_store *store);
void daemon_reporter_freep(struct daemon_reporter **reporter); /* does not wait */

/* A run that does not fit in the queue is found again on the disk. */
void daemon_reporter_ask(struct daemon_reporter *reporter, struct daemon_target_dir *dir,
                         const struct daemon_run_folder *folder);

/* Starts a replay if one is due and none is under way. */
void daemon_reporter_start(struct daemon_reporter *reporter);
bool daemon_reporter_is_busy(const struct daemon_reporter *reporter);

/* Polls readable when a replay is done. */
int daemon_reporter_fd(const struct daemon_reporter *reporter);

/* Stores the report, if a replay is done. After -ENOSPC it is retried; other errors are logged. */
int daemon_reporter_finish(struct daemon_reporter *reporter);
