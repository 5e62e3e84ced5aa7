#pragma once

#include "classify/classify.h"

/* Classifies a saved smaps. It checks that the ranges tile it and add up, and the outputs. */
void fuzz_classify_saved(const struct mr_space *space, const struct mr_classify_options *options);

/* Checks that the text and the JSON of a snapshot are well formed. */
void fuzz_check_snapshot(const struct mr_space *space, const struct mr_layout *layout);
