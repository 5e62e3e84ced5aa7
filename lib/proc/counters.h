#pragma once

#include "proc/process.h"

#define mr_counters mr_status
#define mr_counters_parse mr_status_parse
#define mr_counters_read mr_status_reread
#define mr_counters_peek mr_status_peek
#define mr_counters_are_exact mr_kernel_totals_are_exact
