/* Replays the runs that have ended, one at a time, on a thread of its own. */
#pragma once

#include "archive_store.h"

struct mr_reporter;

int mr_reporter_new(struct mr_reporter **reporter, struct mr_store *store);
void mr_reporter_freep(struct mr_reporter **reporter); /* does not wait */

/* A run that does not fit in the queue is found again on the disk. */
void mr_reporter_ask(struct mr_reporter *reporter, struct mr_shelf *shelf,
                     const struct mr_run_folder *folder);

/* Starts a replay if one is due and none is under way. */
void mr_reporter_start(struct mr_reporter *reporter);
bool mr_reporter_is_busy(const struct mr_reporter *reporter);
int mr_reporter_fd(const struct mr_reporter *reporter); /* readable when there is one to finish */

/* Stores the report, if a replay is done. After -ENOSPC it is due again; other errors are logged.
 */
int mr_reporter_finish(struct mr_reporter *reporter);
