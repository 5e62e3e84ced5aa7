/* The lines that rounds of periodic disclaim and trims leave, written and read. */
#pragma once

#include "record/recording_decoder.h"

/* These add to a line that has its type and time. */
void mr_recording_describe_round(cJSON *line, const struct mr_round *round);
void mr_recording_describe_trim(cJSON *line, const struct mr_trim *trim);

int mr_decoder_take_round(struct mr_decoder *decoder, const cJSON *line);
int mr_decoder_take_trim(struct mr_decoder *decoder, const cJSON *line);
