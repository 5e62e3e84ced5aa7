/* The parts that the JSON of several results shares. */
#pragma once

#include "base/json.h"
#include "output/format.h"

/* Begins a document. `schema` is such as "memrecorder.report/1". */
cJSON *mr_output_json_begin(const char *schema);

/* Adds the warnings, appends the document and frees `root`. Returns 0 or -ENOMEM. */
int mr_output_json_finish(struct mr_buffer *out, cJSON *root, const struct mr_warnings *warnings);

void mr_output_json_target(cJSON *root, const struct mr_target *target);

/* Adds a figure in any unit. Bytes are rounded to an integer, and NaN gives null. */
void mr_output_json_amount(cJSON *parent, const char *key, enum mr_unit unit, double value);

/*
 * These add a value if it is `known`, and null if not. They then return NULL, to which the adders
 * of base/json.h add nothing. An empty object or array would claim that there was nothing to find.
 */
cJSON *mr_json_object_if(cJSON *parent, const char *key, bool known);
cJSON *mr_json_array_if(cJSON *parent, const char *key, bool known);
void mr_json_integer_if(cJSON *parent, const char *key, bool known, int64_t value);
void mr_json_nonempty(cJSON *parent, const char *key, const char *text); /* "" gives null */

void mr_output_stats_json(cJSON *parent, const char *key, const struct mr_stats *stats);

/* These add null if there is no cgroup. `phase` is NULL for the whole run. */
void mr_output_cgroup_json(cJSON *parent, const struct mr_cgroup_snapshot *cgroup);
void mr_output_report_cgroup_json(cJSON *parent, const struct mr_report *report,
                                  const struct mr_phase *phase);

void mr_output_findings_json(cJSON *root, const struct mr_findings *findings);
void mr_output_finding_json(cJSON *object, const struct mr_finding *finding);

void mr_output_skipped_json(cJSON *object, const uint64_t skipped[MR_SKIP_COUNT]);
void mr_output_reach_json(cJSON *object, struct mr_owner_reach reach);
void mr_output_origin_json(cJSON *object, const struct mr_kept_origin *origin);
void mr_output_stack_json(cJSON *object, const struct mr_kept_origin *origin);

/* Adds nothing for a run that was not tracked. */
void mr_output_allocations_json(cJSON *parent, const struct mr_report *report);

/* Adds a counter's object to `all`, and returns it for the caller to add the figures. */
cJSON *mr_output_json_counter(cJSON *all, const char *name, enum mr_category category,
                              enum mr_basis basis);
