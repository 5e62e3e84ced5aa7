/*
 * Keeps the recordings: state_dir/TARGET/RUN/NNNNNN.jsonl, and RUN/report.json when a run has
 * ended. Workers do all that touches the disk, so only opening and closing can wait.
 * What the disk cannot take is logged, counted and dropped, and writing resumes by itself.
 * An archive is for one thread at a time.
 */
#pragma once

#include "base/error.h"
#include "daemon/config/config.h"
#include "model/event.h"

struct daemon_archive;
struct daemon_archive_run;

/* Makes the folder if its parent exists, and locks it: -EBUSY if another daemon has it. */
int daemon_archive_new(struct daemon_archive **archive, const char *state_dir,
                       const struct daemon_caps *caps, struct mr_error *error);

/*
 * Free its runs first. It waits for the last writes and reports, five seconds at most. The next
 * daemon writes the reports that are missing then.
 */
void daemon_archive_freep(struct daemon_archive **archive);

/* Starts the jobs that are due. Call it again at the time returned, or when the fd is readable. */
int64_t daemon_archive_tick(struct daemon_archive *archive, int64_t now);
int daemon_archive_fd(const struct daemon_archive *archive);

void daemon_archive_set_caps(struct daemon_archive *archive, const struct daemon_caps *caps);

/* Totals since the archive was opened, as of the last tick. */
struct daemon_archive_counts {
    uint64_t kept_bytes;     /* now, as the cap counts them; MR_ABSENT until they are known */
    uint64_t write_errors;   /* segments and reports that could not be written in full */
    uint64_t dropped_events; /* that came while no segment could be written */
};

struct daemon_archive_counts daemon_archive_counts(const struct daemon_archive *archive);

/* Begins the recording of one run. The target's name is copied. Returns 0 or -ENOMEM. */
int daemon_archive_run_new(struct daemon_archive_run **run, struct daemon_archive *archive,
                           const char *target);

/* Returns the sink for the run's events, from its start to its end. The sink never fails. */
struct mr_sink daemon_archive_run_sink(struct daemon_archive_run *run);

/* Returns how often the run's recording was interrupted since the last call. */
uint64_t daemon_archive_run_take_errors(struct daemon_archive_run *run);

/* Closes the recording, and has its report written. */
void daemon_archive_run_freep(struct daemon_archive_run **run);
