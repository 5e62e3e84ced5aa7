/* A run as a time series: a row a sample, and an empty cell for what that sample did not measure.
 */
#pragma once

#include "output/format.h"

extern const struct mr_stream_format mr_csv_format;
