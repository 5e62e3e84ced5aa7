/* The result of `leaks`. */
#pragma once

#include "leaks/leaks.h"
#include "output/style.h"

void mr_output_leaks_text(struct mr_buffer *out, const struct mr_leaks *leaks,
                          const struct mr_style *style);
int mr_output_leaks_json(struct mr_buffer *out, const struct mr_leaks *leaks);
