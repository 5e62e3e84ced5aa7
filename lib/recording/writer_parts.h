/*
 * What the writer's files share. Each function gives the rest of a line that has its type and
 * time. Samples are put straight into the buffer: they hold only numbers and fixed names, and
 * allocate nothing. All else is described in cJSON. `told` is what the file has said so far.
 */
#pragma once

#include "base/json.h"
#include "model/allocations.h"
#include "recording/format.h"

/* A size, as KiB more than `before`, or null. */
void mr_writer_put_size(struct mr_buffer *out, const char *prefix, uint64_t bytes, uint64_t before);

void mr_writer_put_heavy(struct mr_buffer *out, const struct mr_heavy *heavy,
                         struct mr_heavy *told);

/* 0 or -ENOMEM. */
int mr_writer_describe_shifts(cJSON *line, const struct mr_shifts *shifts,
                              struct mr_recorded_places *told);

void mr_writer_describe_round(cJSON *line, const struct mr_round *round);
void mr_writer_describe_trim(cJSON *line, const struct mr_trim *trim);

/* Zero it to start. */
struct mr_written_allocations {
    struct mr_origins *origins;
    struct mr_allocations state; /* without accounts */
    struct {
        uint32_t *items;
        size_t count, capacity;
    } numbers; /* each kept frame's number in the file, plus 1; or 0 */
    uint32_t frame_count;
};

/* The origin must be the next that `told` expects. 0 or -ENOMEM. */
int mr_writer_describe_origin(cJSON *line, const struct mr_origin *origin,
                              struct mr_written_allocations *told);
void mr_writer_put_allocations(struct mr_buffer *out, const struct mr_allocations *allocations,
                               struct mr_written_allocations *told);
void mr_written_allocations_free(struct mr_written_allocations *told);
