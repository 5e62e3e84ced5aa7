/* The warning that most of the memory has no category. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "model/warning.h"

#define MR_LARGE_UNKNOWN "large_unknown"

/*
 * Adds the warning if `unknown` is half of `whole` or more. `whole_name` is a figure such as "mean
 * RSS". What it says to try depends on the other warnings, so add those first.
 */
void mr_unknown_warn(struct mr_warnings *warnings, uint64_t unknown, uint64_t whole,
                     const char *whole_name, bool from_saved_file);

/*
 * What people read has that warning before any figure, and then those that name a cause of it. Adds
 * these to `first`, and the others to `rest`.
 */
void mr_unknown_split_warnings(const struct mr_warnings *all, struct mr_warnings *first,
                               struct mr_warnings *rest);
