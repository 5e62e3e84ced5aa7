/*
 * The result of `doctor`.
 * The first two functions append to `out`; the second returns 0 or -ENOMEM.
 */
#pragma once

#include "base/json.h"
#include "doctor/checks.h"
#include "output/style.h"

void mr_output_doctor_text(struct mr_buffer *out, const struct mr_checks *doctor,
                           const struct mr_style *style);
int mr_output_doctor_json(struct mr_buffer *out, const struct mr_checks *doctor);

/* Adds the member `swap`, which the result of `cold` has too. */
void mr_output_swap_json(cJSON *root, const struct mr_swap_survey *survey);
