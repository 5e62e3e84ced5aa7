/* Goes through the picked pages in address order, and decides for each whether it goes. */
#pragma once

#include "disclaim/periodic/round.h"

/*
 * Adds to `round->paged_out`. The first slice does not wait for the limits, so await them before
 * the walk. Returns -ESRCH after an exit or an exec.
 */
int mr_sweep(struct mr_sweep *sweep, const struct mr_picks *picks, struct mr_round *round);
