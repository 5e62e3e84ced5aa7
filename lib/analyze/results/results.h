/* Reads the stored results of runs: reports, recordings, bench files, and folders of them. */
#pragma once

#include "analyze/compare/runs.h"
#include "base/error.h"
#include "base/json.h"

/* A report or a bench file is parsed whole, in about ten times its size. */
#define MR_RESULT_BYTES_MAX (64 << 20)

/*
 * Appends the runs in `path`, at least one; "-" is standard input. In a folder, files that are
 * something else are passed over, and so is a second file of the same run. A folder of the
 * daemon's is one run, as in mr_segments_find().
 */
int mr_results_read(struct mr_runs *runs, const char *path, struct mr_error *error);

/*
 * Replaces `report` by a memrecorder.report/1: its target, outcome, figures, phases, score, rounds,
 * allocations, budgets and warnings. JSON has no timelines, and counters and growth are left out.
 * Returns -EBADMSG with the field that is wrong, or -ENOMEM.
 */
int mr_results_parse_report(struct mr_report *report, const cJSON *root, struct mr_error *error);

/* Adds the findings of a report's list, which may be NULL. Returns 0, -EBADMSG or -ENOMEM. */
int mr_results_parse_findings(struct mr_findings *findings, const cJSON *list,
                              struct mr_error *error);
