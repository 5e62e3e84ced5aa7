/* The result of `doctor`. */
#pragma once

#include "doctor/checkup.h"
#include "output/style.h"

void mr_output_checkup_text(struct mr_buffer *out, const struct mr_checkup *checkup,
                            const struct mr_style *style);
int mr_output_checkup_json(struct mr_buffer *out, const struct mr_checkup *checkup);
