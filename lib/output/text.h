/* Results for people. Each function appends whole lines; `out->failed` tells if memory ran out. */
#pragma once

#include "analyze/report.h"
#include "model/snapshot.h"
#include "output/style.h"

/* One screen: the footprint, the categories largest first, then the warnings. */
void mr_output_report_text(struct mr_buffer *out, const struct mr_style *style,
                           const struct mr_report *report);

/* One screen: the totals, then each category with its largest parts. `note` may be NULL. */
void mr_output_snapshot_text(struct mr_buffer *out, const struct mr_style *style,
                             const struct mr_snapshot *snapshot, const char *note);

/* Every range, by address. Labels are never cut. */
void mr_output_ranges_text(struct mr_buffer *out, const struct mr_style *style,
                           const struct mr_ranges *ranges);
