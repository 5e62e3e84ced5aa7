/* Says why memory is big, and what to change. docs/findings.md has the rules. */
#pragma once

#include "analyze/report.h"
#include "model/snapshot.h"

/* These fill in the result's `findings` from its other members. They return 0 or -ENOMEM. */
int mr_snapshot_add_findings(struct mr_snapshot *snapshot);
int mr_report_add_findings(struct mr_report *report);
