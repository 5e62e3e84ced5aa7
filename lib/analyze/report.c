#include "analyze/report.h"

#include <string.h>

void mr_report_free(struct mr_report *report)
{
    mr_target_free(&report->target);
    free(report->gauges.items);
    free(report->growing.items);
    free(report->processes.items);
    mr_warnings_free(&report->warnings);
    memset(report, 0, sizeof(*report));
}
