/* Periodic disclaim of a tree: a policy for each process, one rate for all, one event a round. */
#pragma once

#include "watch/action.h"

extern const struct mr_action mr_action_disclaim;
