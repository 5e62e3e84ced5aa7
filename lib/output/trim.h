/* The result of `trim`. */
#pragma once

#include "output/style.h"
#include "trim/trim.h"

/* Leaves out why it failed, which is the caller's error message. */
void mr_output_trim_text(struct mr_buffer *out, const struct mr_trim_result *result,
                         const struct mr_style *style);
int mr_output_trim_json(struct mr_buffer *out, const struct mr_trim_result *result);
