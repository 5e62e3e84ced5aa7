/* The result of `cold`. Each function appends to `out`; the second returns 0 or -ENOMEM. */
#pragma once

#include "disclaim/cold.h"
#include "output/style.h"

void mr_output_cold_text(struct mr_buffer *out, const struct mr_cold_result *result,
                         const struct mr_style *style);
int mr_output_cold_json(struct mr_buffer *out, const struct mr_cold_result *result);
