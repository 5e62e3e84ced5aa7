/* What a comparison says about its runs, apart from their figures. */
#pragma once

#include "analyze/runs.h"

/* Warns of failed, single and unlike runs. False if a run failed or was cut off. */
bool mr_sides_check(const struct mr_runs *base, const struct mr_runs *new,
                    struct mr_warnings *warnings);

/* Adds each warning of the runs once, under its own code, and says which runs gave it. */
void mr_sides_repeat_warnings(const struct mr_runs *base, const struct mr_runs *new,
                              struct mr_warnings *warnings);
