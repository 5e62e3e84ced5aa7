/* How far a benchmark has come: a bar on a terminal, and elsewhere a line a run. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "cli/terminal/live.h"

struct cli_progress {
    bool on_screen;
    size_t done, total;
    int64_t started_at, last_done_at;
    char doing[64];
    struct cli_live live;
};

/* There is no bar if others write to the terminal too. */
void cli_progress_start(struct cli_progress *progress, size_t total, bool shares_screen);
void cli_progress_draw(struct cli_progress *progress);

/* `doing` is over, with this result. */
void cli_progress_step(struct cli_progress *progress, const char *result);
void cli_progress_erase(struct cli_progress *progress);
