#include "model/allocations.h"

const char *const mr_track_mode_names[MR_TRACK_MODE_COUNT] = {
    [MR_TRACK_OFF] = "off",
    [MR_TRACK_SUMMARY] = "summary",
    [MR_TRACK_DETAIL] = "detail",
};
