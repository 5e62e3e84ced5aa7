#pragma once

#include "output/format.h"

/* Checks and clears what a format wrote. */
void fuzz_check_format(enum mr_format_id id, struct mr_buffer *out);

/* Writes the runs in each format that needs no samples. */
void fuzz_write_runs(struct mr_runs *runs, const struct mr_style *style);
