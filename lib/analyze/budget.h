/* Budgets: the limits that --max sets on a run's figures. */
#pragma once

#include "analyze/report.h"

/* Adds a budget such as "load:heap.peak=512M". 0, -ENOMEM or -EINVAL. The caller frees `items`. */
int mr_budgets_add(struct mr_budgets *limits, const char *text, struct mr_error *error);

/*
 * Replaces the report's budgets by `limits`, each with its value and verdict. A sound run's outcome
 * becomes ok or over_budget. Returns how many did not pass, or -ENOMEM.
 */
int mr_budgets_judge(const struct mr_budgets *limits, struct mr_report *report);
