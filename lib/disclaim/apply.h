/* The third step, and the only one that changes the target. */
#pragma once

#include "disclaim/plan.h"

/*
 * Pages out the next few MiB of the plan. Between calls the target has its mmap lock back, and the
 * caller may pause or stop. A step that the kernel refuses is marked, and the rest go on.
 * 1 if more is left, 0 if not; -ESRCH after an exit or an exec.
 */
int mr_apply_batch(struct mr_plan *plan, const struct mr_process *process,
                   const struct mr_pagemap *pagemap);
