/* The result of `tune`. Each function appends to `out`. */
#pragma once

#include "analyze/tune/tuning.h"
#include "output/style.h"

void mr_output_tune_text(struct mr_buffer *out, const struct mr_style *style,
                         const struct mr_tuning *tuning);
int mr_output_tune_json(struct mr_buffer *out, const struct mr_tuning *tuning); /* 0 or -ENOMEM */

/* Appends sentences on what the recommended candidate gives, and where that holds. */
void mr_tune_put_advice(struct mr_buffer *text, const struct mr_tuning *tuning,
                        const struct mr_candidate *candidate);
