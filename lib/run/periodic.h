/* Periodic disclaim of a tree: a policy for each process, one rate for all, one event a round. */
#pragma once

#include "run/chore.h"

extern const struct mr_chore mr_periodic_disclaim;
