/* The two sides of a comparison: whether their runs are sound and alike. */
#pragma once

#include "analyze/compare/runs.h"

/* Warns of failed, single and unlike runs. False if a run failed or was cut off. */
bool mr_sides_check(const struct mr_runs *base, const struct mr_runs *new,
                    struct mr_warnings *warnings);

/* Adds each warning of the runs once, under its own code, and says which runs gave it. */
void mr_sides_repeat_warnings(const struct mr_runs *base, const struct mr_runs *new,
                              struct mr_warnings *warnings);

/*
 * For charts. A category that is null in a run has its memory in `unknown` there, so this moves it
 * to `unknown` in `sizes` too. Otherwise one side would seem to have lost it.
 */
void mr_sides_fold_null_categories(const struct mr_runs *base, const struct mr_runs *new,
                                   double sizes[MR_CATEGORY_COUNT]);
