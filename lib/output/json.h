/* Results as JSON. Functions that return an int append a whole document: 0 or -ENOMEM. */
#pragma once

#include "base/json.h"
#include "model/snapshot.h"

struct mr_report;

int mr_output_report_json(struct mr_buffer *out, const struct mr_report *report);
int mr_output_snapshot_json(struct mr_buffer *out, const struct mr_snapshot *snapshot);

/* What every result shares. Begin with a schema such as "memrecorder.report/1". */
cJSON *mr_output_json_begin(const char *schema);
void mr_output_json_target(cJSON *root, const struct mr_target *target);

/* Adds the warnings, prints `root` and frees it. */
int mr_output_json_finish(struct mr_buffer *out, cJSON *root, const struct mr_warnings *warnings);
