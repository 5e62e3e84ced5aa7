/*
 * What the decoder's files share.
 *
 * A getter that meets a bad value notes the cause and returns a harmless one. Nothing reaches the
 * sink after that, so each line's code can read straight through.
 */
#pragma once

#include "recording/decoder.h"

/* 128 TiB: a sum over all slots does not overflow. */
#define MR_RECORDING_KIB_MAX (INT64_C(1) << 37)

void mr_decoder_reject(struct mr_decoder *decoder, const char *key, const char *expected);
int mr_decoder_emit(struct mr_decoder *decoder, struct mr_event event);

int64_t mr_decoder_integer(struct mr_decoder *decoder, const cJSON *item, const char *key,
                           int64_t min, int64_t max);
const char *mr_decoder_text(struct mr_decoder *decoder, const cJSON *line, const char *key);

/* A size that is given as KiB more than `before`, or null. */
uint64_t mr_decoder_size(struct mr_decoder *decoder, const cJSON *item, const char *key,
                         uint64_t before);

int mr_decoder_take_heavy(struct mr_decoder *decoder, const cJSON *line);
int mr_decoder_take_reused(struct mr_decoder *decoder, const cJSON *line);
int mr_decoder_take_shifts(struct mr_decoder *decoder, const cJSON *line);
int mr_decoder_take_round(struct mr_decoder *decoder, const cJSON *line);
int mr_decoder_take_trim(struct mr_decoder *decoder, const cJSON *line);
int mr_decoder_take_origin(struct mr_decoder *decoder, const cJSON *line);
int mr_decoder_take_allocations(struct mr_decoder *decoder, const cJSON *line);
