/* --trim-every: trims each process of the tree that has a way in, and sends MR_EVENT_TRIM. */
#pragma once

#include "run/chore.h"

extern const struct mr_chore mr_trimming;
