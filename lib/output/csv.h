/* A run as a time series: a row a sample, with an empty cell for what it did not measure. */
#pragma once

#include "output/format.h"

extern const struct mr_stream_format mr_csv_format;
