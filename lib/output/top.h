/* The result of `top`. */
#pragma once

#include "model/host.h"
#include "output/style.h"

void mr_output_top_text(struct mr_buffer *out, const struct mr_style *style,
                        const struct mr_host_table *table);
int mr_output_top_json(struct mr_buffer *out, const struct mr_host_table *table);
