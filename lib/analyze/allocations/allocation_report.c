#include "analyze/allocations/allocation_report.h"

#include <string.h>

#include "base/macros.h"

const char *const mr_holding_keys[MR_HOLDING_COUNT] = {
    [MR_HELD_LIVE] = "live_bytes",
    [MR_HELD_BLOCKS] = "live_blocks",
    [MR_HELD_ALLOCATED] = "allocated_bytes",
    [MR_HELD_MAPPED] = "mapped_bytes",
};

const char *const mr_trend_names[MR_TREND_COUNT] = {
    [MR_TREND_NONE] = "none",
    [MR_TREND_RISING_FLOOR] = "rising_floor",
    [MR_TREND_ONLY_GROWS] = "only_grows",
};

const uint64_t *mr_account_held(const struct mr_account_report *account, size_t phase)
{
    for (size_t i = 0; phase != MR_RUN_END && i < account->milestone_count; i++)
        if (phase < account->milestones[i].until)
            return account->milestones[i].held;
    return account->held_at_end ?: account->held;
}

void mr_allocation_report_free(struct mr_allocation_report *report)
{
    free(report->libraries.items);
    free(report->sites.items);
    free(report->suspects.items);
    free(report->milestones);
    mr_origins_releasep(&report->origins);
    memset(report, 0, sizeof(*report));
}
