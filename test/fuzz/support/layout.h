#pragma once

#include "classify/classify.h"

/* Classifies a saved smaps. The ranges must tile it, the figures add up, the outputs be sound. */
void fuzz_classify_saved(const struct mr_space *space, const struct mr_classify_options *options);

/* Only the last of those. */
void fuzz_check_snapshot(const struct mr_space *space, const struct mr_layout *layout);
