#include "model/event.h"

#include "base/units.h"

const char *const mr_detail_names[MR_DETAIL_COUNT] = {
    [MR_DETAIL_AUTO] = "auto",
    [MR_DETAIL_FULL] = "full",
    [MR_DETAIL_ROLLUP] = "rollup",
    [MR_DETAIL_LIGHT] = "light",
};

const char *const mr_outcome_names[MR_OUTCOME_COUNT] = {
    [MR_OUTCOME_OK] = "ok",
    [MR_OUTCOME_COMMAND_FAILED] = "command_failed",
    [MR_OUTCOME_OVER_BUDGET] = "over_budget",
    [MR_OUTCOME_ERROR] = "error",
};

struct mr_heavy mr_heavy_absent(void)
{
    struct mr_heavy heavy = {0};

    for (int i = 0; i < MR_METRIC_COUNT; i++)
        heavy.metrics[i] = MR_ABSENT;
    return heavy;
}

void mr_heavy_drop_lists(struct mr_heavy *heavy)
{
    heavy->gauges = (struct mr_gauges){0};
    heavy->processes = (struct mr_process_pss_list){0};
}
