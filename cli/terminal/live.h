/* The report so far, drawn again and again in one place on standard error. Zero it to start. */
#pragma once

#include "analyze/analysis.h"

struct cli_live {
    int lines; /* on the screen now */
    int64_t drawn_at;
};

/* Skips a frame rather than hold up the samples, or scribble from the background. */
void cli_live_draw(struct cli_live *live, const struct mr_analysis *analysis);
void cli_live_show(struct cli_live *live, const char *text); /* any lines, in the same way */
void cli_live_erase(struct cli_live *live);
