/* --trim-every: trims each process of the tree that has a way in, and sends MR_EVENT_TRIM. */
#pragma once

#include "watch/action.h"

extern const struct mr_action mr_action_trim;
