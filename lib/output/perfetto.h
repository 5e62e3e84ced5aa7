/* A recording as a trace in Chrome's JSON format, which Perfetto opens. */
#pragma once

#include "output/format.h"

extern const struct mr_stream_format mr_perfetto_format;
