/* Checks the JSON objects of a recording, and turns them into events. */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "model/allocations.h"
#include "recording/format.h"

/* These categories were added by a later version, and count as unknown. Any more are ignored. */
#define MR_LATER_CATEGORIES_MAX 32
struct mr_later_categories {
    size_t count;
    struct mr_later_category {
        char name[64];
        struct mr_usage usage;
    } items[MR_LATER_CATEGORIES_MAX];
};

struct mr_decoded_allocations {
    struct mr_origins *store; /* of frames only */
    uint32_t origin_count;
    struct mr_allocations state; /* without accounts */
    struct {
        const struct mr_frame **items;
        size_t count, capacity;
    } frames; /* by their number in the file */
    struct {
        struct mr_account *items;
        size_t count, capacity;
    } accounts; /* of one line */
};

/* Zero it and set `sink` to start. */
struct mr_decoder {
    struct mr_sink sink;
    bool ended;
    bool invalid; /* if so, `cause` says what is wrong with the line */
    struct mr_error cause;
    int64_t now;
    struct mr_recorded_slots slots;
    struct mr_heavy heavy;
    struct mr_later_categories later;
    struct mr_recorded_regions regions;
    struct mr_decoded_allocations allocations;
    struct {
        struct mr_reading *items;
        size_t count, capacity;
    } readings;
};

/* These return 0, -EBADMSG with `invalid` set, -ENOMEM, or the sink's error. */
int mr_decoder_take_header(struct mr_decoder *decoder, const cJSON *line);
int mr_decoder_take(struct mr_decoder *decoder, const cJSON *line);

/* Reads a header's segment fields, and sends no event. */
int mr_decoder_get_mark(struct mr_decoder *decoder, const cJSON *line,
                        struct mr_segment_mark *mark);

void mr_decoder_free(struct mr_decoder *decoder);

/*
 * The rest is for the decoder's own files. A getter that meets a bad value records the cause and
 * returns a harmless value. No event reaches the sink after that, so callers need not check.
 */
void mr_decoder_reject(struct mr_decoder *decoder, const char *key, const char *expected);
int mr_decoder_emit(struct mr_decoder *decoder, struct mr_event event);

int64_t mr_decoder_integer(struct mr_decoder *decoder, const cJSON *item, const char *key,
                           int64_t min, int64_t max);
const char *mr_decoder_text(struct mr_decoder *decoder, const cJSON *line, const char *key);

/* Gets a size that is given as KiB more than `before`, or as null. */
uint64_t mr_decoder_size(struct mr_decoder *decoder, const cJSON *item, const char *key,
                         uint64_t before);

/* Fills `record`, which starts zeroed. Its strings point into `line`. */
void mr_decoder_read_fields(struct mr_decoder *decoder, const cJSON *line,
                            const struct mr_line_field *fields, void *record);

int mr_decoder_take_heavy(struct mr_decoder *decoder, const cJSON *line, bool reused);
int mr_decoder_take_shifts(struct mr_decoder *decoder, const cJSON *line);
int mr_decoder_take_origin(struct mr_decoder *decoder, const cJSON *line);
int mr_decoder_take_allocations(struct mr_decoder *decoder, const cJSON *line);
