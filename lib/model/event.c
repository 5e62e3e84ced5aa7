#include "model/event.h"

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
