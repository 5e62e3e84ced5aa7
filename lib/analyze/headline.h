/* Which figures lead what people read. JSON, budgets and gates do not depend on this. */
#pragma once

#include "analyze/compare/runs.h"

/* MR_PSS for a tree whose PSS was measured, as its RSS counts shared pages in each process. */
enum mr_metric mr_headline_metric(const struct mr_report *report);

/* MR_PSS if one of the runs leads with it, and all have it. */
enum mr_metric mr_headline_metric_of_runs(const struct mr_runs *runs);
enum mr_metric mr_headline_metric_of_sides(const struct mr_runs *base, const struct mr_runs *new);

/* "PSS", "RSS", or for a tree's RSS "summed RSS". */
const char *mr_headline_name(const struct mr_report *report);

/* A category's figures in `metric`, which is MR_RSS or MR_PSS. */
const struct mr_stats *mr_category_stats(const struct mr_category_report *category,
                                         enum mr_metric metric);
const struct mr_timeline *mr_category_timeline(const struct mr_category_report *category,
                                               enum mr_metric metric);

/* Its mean; 0 if it had no memory or was not measured. */
uint64_t mr_category_mean(const struct mr_category_report *category, enum mr_metric metric);

/* Whether the category's size is not known, as its runtime's layout was not recognised. */
bool mr_category_is_null(const struct mr_category_report *category);

/* How fast the leading metric was rising steadily at the end, in bytes a second; else NaN. */
double mr_headline_growth(const struct mr_report *report);

/* Adds the warning of model/unknown.h, if it applies. Call it when the report is otherwise whole.
 */
void mr_headline_warn_of_unknown(struct mr_report *report);
