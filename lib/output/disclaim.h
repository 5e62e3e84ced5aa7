/* The result of `disclaim`. */
#pragma once

#include "disclaim/once.h"
#include "output/style.h"

void mr_output_disclaim_text(struct mr_buffer *out, const struct mr_disclaim_result *result,
                             const struct mr_style *style);
int mr_output_disclaim_json(struct mr_buffer *out, const struct mr_disclaim_result *result);
