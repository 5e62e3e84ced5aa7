#include "analyze/compare/extras.h"

#include <math.h>

#include "base/units.h"

const char *const mr_extra_names[MR_EXTRA_COUNT] = {
    [MR_EXTRA_PAGED_OUT] = "disclaim.paged_out",
    [MR_EXTRA_REFAULTED] = "disclaim.refaulted",
    [MR_EXTRA_REALLY_FREE] = "disclaim.really_free",
    [MR_EXTRA_RELEASED] = "trim.released",
    [MR_EXTRA_LIVE] = "allocations.live",
    [MR_EXTRA_ALLOCATED] = "allocations.allocated",
};

static double value_of(const struct mr_report *report, const void *extra)
{
    const struct mr_disclaim_report *disclaim = &report->disclaim;
    const uint64_t *held = report->allocations.held;
    const bool is_tracked = report->allocations.mode != MR_TRACK_OFF;
    const uint64_t values[MR_EXTRA_COUNT] = {
        [MR_EXTRA_PAGED_OUT] = disclaim->seen ? disclaim->total.paged_out : MR_ABSENT,
        [MR_EXTRA_REFAULTED] = disclaim->seen ? disclaim->total.refaulted : MR_ABSENT,
        [MR_EXTRA_REALLY_FREE] = disclaim->seen ? disclaim->mean[MR_REALLY_FREE] : MR_ABSENT,
        [MR_EXTRA_RELEASED] = report->trim.count > 0 ? report->trim.released : MR_ABSENT,
        [MR_EXTRA_LIVE] = is_tracked ? held[MR_HELD_LIVE] : MR_ABSENT,
        [MR_EXTRA_ALLOCATED] = is_tracked ? held[MR_HELD_ALLOCATED] : MR_ABSENT,
    };
    const uint64_t value = values[*(const enum mr_extra *)extra];

    return value == MR_ABSENT ? (double)NAN : (double)value;
}

struct mr_spread mr_extra_spread(const struct mr_runs *runs, enum mr_extra extra)
{
    return mr_runs_spread_of(runs, value_of, &extra);
}
