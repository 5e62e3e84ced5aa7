/* The lines that name origins and carry their accounts, written and read. */
#pragma once

#include "base/json.h"
#include "model/origins.h"

struct mr_decoder;

/* What a file has said so far. Zero it to start. */
struct mr_recorded_allocations {
    struct mr_origins *origins;  /* a reader keeps only frames here */
    uint32_t origin_count;       /* a reader's */
    struct mr_allocations state; /* without accounts */
    struct {
        const struct mr_frame **items;
        size_t count, capacity;
    } frames; /* a reader's, by their number in the file */
    struct {
        struct mr_account *items;
        size_t count, capacity;
    } accounts; /* a reader's, of one line */
    struct {
        uint32_t *items;
        size_t count, capacity;
    } numbers;           /* a writer's: each kept frame's number in the file, plus 1; or 0 */
    uint32_t frames_out; /* a writer's */
};

/* Adds to a line that has its type and time. 0, -ENOMEM, or 1 if no line may be written. */
int mr_recording_describe_origin(struct mr_recorded_allocations *told, cJSON *line,
                                 const struct mr_origin *origin);

/* Appends the rest of a line that has its type and time. */
void mr_recording_put_allocations(struct mr_recorded_allocations *told, struct mr_buffer *out,
                                  const struct mr_allocations *allocations);

int mr_decoder_take_origin(struct mr_decoder *decoder, const cJSON *line);
int mr_decoder_take_allocations(struct mr_decoder *decoder, const cJSON *line);

void mr_recorded_allocations_free(struct mr_recorded_allocations *told);
