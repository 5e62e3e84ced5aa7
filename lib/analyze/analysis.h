/* Turns a run's events into its report, in memory that does not grow with the run's length. */
#pragma once

#include "analyze/report.h"
#include "model/event.h"

struct mr_analysis;

int mr_analysis_new(struct mr_analysis **analysis); /* 0 or -ENOMEM */

/* The sink fails only with -ENOMEM. It passes over events for a slot that no process joined. */
struct mr_sink mr_analysis_sink(struct mr_analysis *analysis);

/*
 * Both replace `report` by the figures up to the last event, change nothing in the analysis, and
 * return 0 or -ENOMEM. The first is for a run under way. The second is for when no more events
 * will come: if the end was not among them, the outcome is an error, with the warning `cut_off`.
 */
int mr_analysis_progress(const struct mr_analysis *analysis, struct mr_report *report);
int mr_analysis_report(const struct mr_analysis *analysis, struct mr_report *report);

void mr_analysis_freep(struct mr_analysis **analysis);
