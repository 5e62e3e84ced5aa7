/* Results as JSON. Functions that return an int append a whole document: 0 or -ENOMEM. */
#pragma once

#include "base/json.h"
#include "model/figure.h"
#include "model/snapshot.h"

struct mr_report;

int mr_output_report_json(struct mr_buffer *out, const struct mr_report *report);
/* `tracked` has the process's allocations and nothing else; it may be NULL. */
int mr_output_snapshot_json(struct mr_buffer *out, const struct mr_snapshot *snapshot,
                            const struct mr_report *tracked);

/* What every result shares. Begin with a schema such as "memrecorder.report/1". */
cJSON *mr_output_json_begin(const char *schema);
void mr_output_json_target(cJSON *root, const struct mr_target *target);

/* A figure in any unit. Bytes are rounded to an integer, and NaN gives null. */
void mr_output_json_amount(cJSON *parent, const char *key, enum mr_unit unit, double value);

/* An object, or null if nothing was classified: an empty one would say that nothing has memory. */
cJSON *mr_output_json_categories(cJSON *parent, bool classified);

/* Adds the warnings, prints `root` and frees it. */
int mr_output_json_finish(struct mr_buffer *out, cJSON *root, const struct mr_warnings *warnings);
