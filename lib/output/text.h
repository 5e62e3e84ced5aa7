/* Results for people. Each function appends whole lines; `out->failed` tells if memory ran out. */
#pragma once

#include "analyze/report.h"
#include "model/snapshot.h"
#include "output/style.h"

/*
 * One screen: the footprint, the categories largest first, then the warnings. A tree's processes,
 * what disclaim and trims did, and tracked allocations take lines beyond that.
 */
void mr_output_report_text(struct mr_buffer *out, const struct mr_style *style,
                           const struct mr_report *report);

/* Parts of that. Each begins with an empty line, and is nothing if the run has none to show. */

/* The metrics, the categories and the counters. Small categories share a row to fit in `lines`. */
void mr_output_sizes_text(struct mr_buffer *out, const struct mr_style *style,
                          const struct mr_report *report, int lines);

/* With the first response and the score. */
void mr_output_phases_text(struct mr_buffer *out, const struct mr_style *style,
                           const struct mr_report *report);

/* The largest processes of a tree. */
void mr_output_processes_text(struct mr_buffer *out, const struct mr_style *style,
                              const struct mr_report *report);

void mr_output_budgets_text(struct mr_buffer *out, const struct mr_style *style,
                            const struct mr_report *report);

/* The totals, then each category with its largest parts and counters. The last two may be NULL. */
void mr_output_snapshot_text(struct mr_buffer *out, const struct mr_style *style,
                             const struct mr_snapshot *snapshot, const struct mr_report *tracked,
                             const char *note);

/* The largest processes of a tree. */
void mr_output_snapshot_processes_text(struct mr_buffer *out, const struct mr_style *style,
                                       const struct mr_snapshot *snapshot);

/* The allocator's figures, and whether it or the program holds the memory. Nothing without one. */
void mr_output_malloc_text(struct mr_buffer *out, const struct mr_style *style,
                           const struct mr_layout *layout);

/* Every range, by address; neighbours that are alike share a line. Labels are never cut. */
void mr_output_ranges_text(struct mr_buffer *out, const struct mr_style *style,
                           const struct mr_ranges *ranges);
