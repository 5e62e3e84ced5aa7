/* A recording that the user named: a file, or the segments of one of the daemon's runs. */
#pragma once

#include "cli/output.h"
#include "recording/segments.h"

/* Zero it to start. */
struct cli_recording {
    const char *path;            /* the first that was given; borrowed */
    struct mr_segments segments; /* empty for a single file */
};

/* `paths` ends with NULL. It refuses a file that an output would replace. An exit status. */
int cli_recording_find(struct cli_recording *recording, char *const paths[]);

/* As mr_recording_read(): 0 or a negative errno. */
int cli_recording_read(const struct cli_recording *recording, struct mr_sink sink,
                       struct mr_error *error);

void cli_recording_free(struct cli_recording *recording);

/* As mr_results_read(), and refuses a file that an output would replace. An exit status. */
int cli_runs_read(struct mr_runs *runs, const char *path);
