/* The figures that only some runs have, for summaries over runs. All are bytes. */
#pragma once

#include "analyze/compare/runs.h"

enum mr_extra {
    MR_EXTRA_PAGED_OUT,
    MR_EXTRA_REFAULTED,
    MR_EXTRA_REALLY_FREE, /* its mean */
    MR_EXTRA_RELEASED,
    MR_EXTRA_LIVE,
    MR_EXTRA_ALLOCATED,
    MR_EXTRA_COUNT
};

extern const char *const mr_extra_names[MR_EXTRA_COUNT];

struct mr_spread mr_extra_spread(const struct mr_runs *runs, enum mr_extra extra);
