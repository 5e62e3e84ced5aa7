#include "track/preload/state.h"

struct mr_image mr_image;
struct mr_tracker mr_tracker;
_Thread_local struct mr_thread mr_thread = {
    .gates = {MR_GATE_CLOSED, MR_GATE_CLOSED},
    .key = MR_GATE_CLOSED,
};
